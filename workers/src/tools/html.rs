//! HTML as Markdown.

use std::cell::Cell;
use std::time::{Duration, Instant};

use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, Options};
use html5ever::interface::Tracer;
use html5ever::tendril::TendrilSink;
use html5ever::{Attribute, ParseOpts};
use markup5ever_rcdom::{Handle, NodeData, RcDom};
use muster_config::Url;
use muster_proto::limits::MAX_VALUE_BYTES;

pub(crate) const MAX_NESTING: usize = 256;
const MAX_NODES: usize = 1_000_000;
const MAX_PARSE_TIME: Duration = Duration::from_secs(20);
const STEP_BYTES: usize = 1024;
const UNREAD: [&str; 8] = ["head", "script", "style", "template", "noscript", "svg", "iframe", "select"];

pub(crate) fn to_markdown(html: &str) -> Result<String, String> {
    read_page(html, None).map(|page| page.markdown)
}

pub(super) struct Page {
    pub(super) title: String,
    pub(super) markdown: String,
}

/// With the page's `url`, its links are made absolute.
pub(super) fn read_page(html: &str, url: Option<&Url>) -> Result<Page, String> {
    let document = parse(html)?;
    let in_head = |name| {
        let heads = children(&document, "html").into_iter().flat_map(|html| children(&html, "head"));
        heads.flat_map(|head| children(&head, name)).next()
    };
    let title = in_head("title").and_then(|title| match &title.children.borrow().first()?.data {
        NodeData::Text { contents } => Some(contents.borrow().split_whitespace().collect::<Vec<_>>().join(" ")),
        _ => None,
    });
    let base = in_head("base").and_then(|base| match &base.data {
        NodeData::Element { attrs, .. } => url?.join(&attrs.borrow().iter().find(|found| is_link(found))?.value).ok(),
        _ => None,
    });
    Tidier { base: base.as_ref().or(url), added_bytes: 0 }.tidy(&document, 0, 0)?;
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ..Options::default()
    };
    let markdown = HtmlToMarkdown::builder().options(options).build().convert(&document);
    Ok(Page { title: title.unwrap_or_default(), markdown: markdown.map_err(|error| error.to_string())? })
}

/// The parser's work for a tag grows with the elements that are open, and it copies those that were left unclosed.
/// So it is fed in steps, and stopped as soon as the page is past a limit.
fn parse(html: &str) -> Result<Handle, String> {
    let mut parser = html5ever::parse_document(RcDom::default(), ParseOpts::default());
    let (mut rest, mut uncounted, started) = (html, 0, Instant::now());
    while !rest.is_empty() {
        let step;
        (step, rest) = rest.split_at(rest.floor_char_boundary(STEP_BYTES));
        parser.process(step.into());
        let (open, tags) = (OpenElements::default(), step.matches('<').count());
        parser.tokenizer.sink.trace_handles(&open);
        // An element such as `b` is on two of the parser's lists.
        if open.0.get() > 2 * MAX_NESTING {
            return Err(too_deep());
        } else if started.elapsed() > MAX_PARSE_TIME {
            return Err(format!("its HTML takes more than {MAX_PARSE_TIME:?} to read"));
        }
        uncounted += tags * (tags + open.0.get());
        if uncounted > MAX_NODES {
            uncounted = 0;
            if count_nodes(&parser.tokenizer.sink.sink.document) > MAX_NODES {
                return Err(format!("its HTML has more than {MAX_NODES} elements and texts"));
            }
        }
    }
    Ok(parser.finish().document)
}

#[derive(Default)]
struct OpenElements(Cell<usize>);

impl Tracer for OpenElements {
    type Handle = Handle;

    fn trace_handle(&self, _: &Handle) {
        self.0.update(|count| count + 1);
    }
}

fn count_nodes(root: &Handle) -> usize {
    let (mut count, mut left) = (0, vec![root.clone()]);
    while let Some(node) = left.pop() {
        count += 1;
        left.extend(node.children.borrow().iter().cloned());
        if let NodeData::Element { template_contents, .. } = &node.data {
            left.extend(template_contents.borrow().clone());
        }
    }
    count
}

struct Tidier<'a> {
    base: Option<&'a Url>,
    /// About what indents, empty cells and absolute links will add to the text.
    added_bytes: usize,
}

impl Tidier<'_> {
    fn tidy(&mut self, node: &Handle, depth: usize, indent: usize) -> Result<(), String> {
        self.added_bytes += match &node.data {
            NodeData::Text { contents } => indent * contents.borrow().matches('\n').count(),
            NodeData::Element { .. } if depth > MAX_NESTING => return Err(too_deep()),
            NodeData::Element { .. } if tag(node) == "table" => 6 * cells(node),
            NodeData::Element { attrs, .. } => indent + self.resolve_links(&mut attrs.borrow_mut()),
            _ => 0,
        };
        if self.added_bytes > MAX_VALUE_BYTES / 2 {
            return Err(format!("as Markdown it would grow by more than {} MiB", MAX_VALUE_BYTES >> 21));
        }
        let indent = indent + if matches!(tag(node), "li" | "blockquote") { 4 } else { 0 };
        node.children.borrow_mut().retain(|child| !UNREAD.contains(&tag(child)));
        node.children.borrow().iter().try_for_each(|child| self.tidy(child, depth + 1, indent))
    }

    /// Drops those that hold data or code. Gives the length of the others.
    fn resolve_links(&self, attributes: &mut Vec<Attribute>) -> usize {
        let mut bytes = 0;
        attributes.retain_mut(|attribute| {
            let resolve = || Url::options().base_url(self.base).parse(&attribute.value).ok();
            let Some(url) = is_link(attribute).then(resolve).flatten() else { return true };
            bytes += url.as_str().len();
            attribute.value = url.as_str().into();
            !matches!(url.scheme(), "data" | "javascript")
        });
        bytes
    }
}

/// In Markdown every row is as wide as the widest.
fn cells(table: &Handle) -> usize {
    let rows: Vec<Handle> = table.children.borrow().iter().flat_map(|section| children(section, "tr")).collect();
    rows.len() * rows.iter().map(|row| row.children.borrow().len()).max().unwrap_or(0)
}

fn is_link(attribute: &Attribute) -> bool {
    matches!(&*attribute.name.local, "href" | "src")
}

fn tag(node: &Handle) -> &str {
    if let NodeData::Element { name, .. } = &node.data { &name.local } else { "" }
}

fn children(node: &Handle, name: &str) -> Vec<Handle> {
    node.children.borrow().iter().filter(|child| tag(child) == name).cloned().collect()
}

fn too_deep() -> String {
    format!("its HTML is nested more than {MAX_NESTING} levels deep")
}
