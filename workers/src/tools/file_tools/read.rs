//! `read`

use muster_proto::ToolOutput;
use muster_proto::limits::MAX_IMAGE_BYTES;
use serde::Deserialize;

use super::text::Text;
use super::{Answer, PAGE_BYTES, Place, missing, said, tidy};

#[derive(Deserialize)]
pub(super) struct Read {
    path: String,
    line: Option<usize>,
    lines: Option<usize>,
    column: Option<usize>,
}

pub(super) fn read(place: &dyn Place, asked: Read) -> Answer {
    let path = tidy(&asked.path)?;
    let content = place.read(&path)?.ok_or_else(|| missing(place, &path))?;
    let size = content.len();
    match Text::decode(&content) {
        Some(_) if size == 0 => Ok(said(format!("[`{path}` is empty.]"))),
        Some(text) => page(&text.plain(), &asked).map(said),
        None if !is_image(&content) => Err(format!("`{path}` is not text, but {size} bytes of binary data.")),
        None if size > MAX_IMAGE_BYTES => {
            Err(format!("`{path}` is an image of {size} bytes, and at most {MAX_IMAGE_BYTES} can be shown."))
        }
        None => Ok(ToolOutput { text: format!("`{path}` is an image."), ..place.show(&path, content.clone()) }),
    }
}

/// Of a kind that models take.
fn is_image(content: &[u8]) -> bool {
    use infer::image::{is_gif, is_jpeg, is_png, is_webp};
    [is_png, is_jpeg, is_gif, is_webp].iter().any(|is| is(content))
}

fn page(text: &str, asked: &Read) -> Answer<String> {
    let (first, column) = (asked.line.unwrap_or(1).max(1), asked.column.unwrap_or(1).max(1));
    let total = text.split_inclusive('\n').count();
    if first > total.max(1) {
        return Err(format!("The file ends at line {total}."));
    }
    let mut lines = text.split_inclusive('\n').skip(first - 1).take(asked.lines.unwrap_or(usize::MAX));
    let line = lines.next().unwrap_or_default();
    let rest = line.char_indices().nth(column - 1).map_or("", |(start, _)| &line[start..]);
    if rest.len() > PAGE_BYTES {
        let part = &rest[..rest.floor_char_boundary(PAGE_BYTES)];
        let next = column + part.chars().count();
        return Ok(format!("{part}\n[Part of line {first} of {total}. Go on with line {first}, column {next}.]"));
    }
    let (mut page, mut last) = (rest.to_owned(), first);
    for line in lines {
        if page.len() + line.len() > PAGE_BYTES {
            break;
        }
        page.push_str(line);
        last += 1;
    }
    if page.len() < text.len() {
        let more = if last < total { format!(" Go on with line {}.", last + 1) } else { String::new() };
        page = format!("{}\n[Lines {first} to {last} of {total}.{more}]", page.strip_suffix('\n').unwrap_or(&page));
    }
    Ok(page)
}
