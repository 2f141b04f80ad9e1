//! How a call's arguments become an HTTP request. `http`, `openapi` and `search` tools all come down to this.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Debug, Default)]
pub struct Operation {
    /// In capitals.
    pub method: &'static str,
    /// The whole path, segment by segment.
    pub path: Vec<Pattern>,
    /// The items of the query that stand in the URL.
    pub query_items: Vec<Pattern>,
    pub query: Vec<Parameter>,
    pub cookies: Vec<Parameter>,
    pub headers: Vec<(String, Pattern)>,
    pub payload: Payload,
    /// Indexes into the credentials of the tool's settings.
    pub credentials: Vec<usize>,
}

/// Text with places for arguments.
#[derive(Clone, Debug, Default)]
pub struct Pattern(pub Vec<Piece>);

#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    Argument(Parameter),
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub argument: String,
    /// What the server calls it.
    pub name: String,
    pub style: Style,
    pub explode: bool,
}

/// How a list or an object is written. All but the last two are OpenAPI's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
    /// The whole value as JSON.
    Json,
    /// A list repeats the name, and an object is JSON.
    Field,
}

#[derive(Clone, Debug, Default)]
pub enum Payload {
    #[default]
    None,
    /// The arguments that have no other place.
    Rest(Carrier),
    /// The argument `body`.
    Body { media_type: String, format: BodyFormat },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Carrier {
    Json,
    Form,
    Query,
}

#[derive(Clone, Debug)]
pub enum BodyFormat {
    Json,
    /// With the fields that have a style of their own.
    Form(Vec<Parameter>),
    /// A text, or a file's bytes.
    Raw,
}

impl Operation {
    /// `target` is a path and a query. `parameter` says what the name in a `{name}` stands for.
    pub(in crate::tools) fn new(
        method: &'static str,
        target: &str,
        parameter: impl Fn(&str) -> Option<Parameter>,
    ) -> Self {
        let target = target.split('#').next().unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let pattern = |text| Pattern::new(text, &parameter);
        Self {
            method,
            path: path.strip_prefix('/').unwrap_or(path).split('/').map(pattern).collect(),
            query_items: query.split('&').filter(|item| !item.is_empty()).map(pattern).collect(),
            ..Self::default()
        }
    }

    /// The arguments that the URL and the headers have places for.
    pub fn placed(&self) -> impl Iterator<Item = &str> {
        let headers = self.headers.iter().map(|(_, value)| value);
        self.path.iter().chain(&self.query_items).chain(headers).flat_map(Pattern::arguments)
    }
}

impl Pattern {
    /// Braces around a name that `parameter` does not know stay text.
    pub(in crate::tools) fn new(text: &str, parameter: impl Fn(&str) -> Option<Parameter>) -> Self {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{([^{}]+)\}").expect("the pattern is valid"));
        let (mut pieces, mut copied) = (Vec::new(), 0);
        for found in PLACE.captures_iter(text) {
            let Some(parameter) = parameter(&found[1]) else { continue };
            let place = found.get_match();
            pieces.extend([Piece::Text(text[copied..place.start()].to_owned()), Piece::Argument(parameter)]);
            copied = place.end();
        }
        pieces.push(Piece::Text(text[copied..].to_owned()));
        Self(pieces)
    }

    pub(in crate::tools) fn fixed(text: &str) -> Self {
        Self(vec![Piece::Text(text.to_owned())])
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Argument(parameter) => Some(parameter.argument.as_str()),
            Piece::Text(_) => None,
        })
    }

    pub(in crate::tools) fn has_stray_brace(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Text(text) if text.contains(['{', '}'])))
    }
}

impl Parameter {
    pub fn plain(name: &str, style: Style) -> Self {
        Self { argument: name.to_owned(), name: name.to_owned(), style, explode: false }
    }
}
