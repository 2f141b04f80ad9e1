//! Puts a call's arguments into a request, where they stay text: none can change its shape.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_agent::text::excerpt;
use muster_config::{BodyFormat, Carrier, Operation, Parameter, Pattern, Payload, Piece, Scheme, Style, Url};
use muster_proto::{Attachment, FILE_HANDLE_PREFIX, Failure};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request};
use serde_json::Value;
use serde_json::value::RawValue;

use super::styles::{self, Escape, Fields, Pairs};
use crate::tools::files;

const MAX_URL_BYTES: usize = 60 << 10;

/// What every request of a tool starts from.
pub(super) struct Base {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    /// Each credential's scheme, and its value as that sends it.
    pub(super) credentials: Vec<(Scheme, String)>,
}

pub(super) fn build(base: &Base, operation: &Operation, json: &str, files: &[Attachment]) -> Result<Request, Failure> {
    let arguments: Fields<'_> = serde_json::from_str(json).map_err(|_| refuse("the arguments are not an object"))?;
    let method = Method::from_bytes(operation.method.as_bytes()).map_err(|error| refuse(&error.to_string()))?;
    let mut headers = HeaderMap::new();
    for (name, pattern) in &operation.headers {
        if let Some(value) = fill(pattern, &arguments, str::to_owned) {
            set(&mut headers, name, &value)?;
        }
    }
    let given = |parameters: &[Parameter]| -> Pairs {
        let each = parameters.iter().filter_map(|one| Some(styles::pairs(one, arguments.get(&one.argument)?)));
        each.flatten().collect()
    };
    let (mut query, mut cookies) = (given(&operation.query), given(&operation.cookies));
    let rest = || -> Fields<'_> {
        let unplaced = arguments.iter().filter(|(name, _)| operation.placed().all(|placed| placed != *name));
        unplaced.map(|(name, value)| (name.clone(), *value)).collect()
    };
    let body = match &operation.payload {
        Payload::None => None,
        Payload::Rest(Carrier::Query) => {
            query.extend(form(&rest(), &[]));
            None
        }
        Payload::Rest(Carrier::Form) => {
            Some(("application/x-www-form-urlencoded", styles::join(&form(&rest(), &[]), "&").into_bytes()))
        }
        Payload::Rest(Carrier::Json) => {
            let json = serde_json::to_string(&rest()).map_err(|error| refuse(&error.to_string()))?;
            Some(("application/json", with_files(json, files)?.into_bytes()))
        }
        Payload::Body { media_type, format } => match arguments.get("body") {
            Some(value) => Some((media_type.as_str(), body(format, value, files)?)),
            None => None,
        },
    };

    let (mut secret_query, mut secret_cookies) = (Pairs::new(), Pairs::new());
    for (scheme, value) in operation.credentials.iter().map(|index| &base.credentials[*index]) {
        match scheme {
            Scheme::Bearer | Scheme::Basic => set(&mut headers, AUTHORIZATION.as_str(), value)?,
            Scheme::Header(name) => set(&mut headers, name, value)?,
            Scheme::Query(name) => secret_query.push((styles::escape(name), styles::escape(value))),
            Scheme::Cookie(name) => secret_cookies.push((name.clone(), value.clone())),
        }
    }
    let written = operation.query_items.iter().filter_map(|item| match item.0.first()? {
        Piece::Text(text) => text.split('=').next(),
        Piece::Argument(_) => None,
    });
    refuse_repeats(&query, written.chain(secret_query.iter().map(|(name, _)| name.as_str())))?;
    refuse_repeats(&cookies, secret_cookies.iter().map(|(name, _)| name.as_str()))?;
    query.extend(secret_query);
    cookies.extend(secret_cookies);
    if !cookies.is_empty() {
        set(&mut headers, COOKIE.as_str(), &styles::join(&cookies, "; "))?;
    }
    match &body {
        Some((media_type, _)) => set(&mut headers, CONTENT_TYPE.as_str(), media_type)?,
        // Some servers answer 411 without it.
        None if matches!(operation.method, "POST" | "PUT" | "PATCH") => {
            set(&mut headers, CONTENT_LENGTH.as_str(), "0")?
        }
        None => {}
    }
    headers.extend(base.headers.clone());

    let mut request = Request::new(method, url(&base.url, operation, &arguments, &query)?);
    *request.headers_mut() = headers;
    *request.body_mut() = body.map(|(_, bytes)| bytes.into());
    Ok(request)
}

fn url(base: &Url, operation: &Operation, arguments: &Fields<'_>, query: &Pairs) -> Result<Url, Failure> {
    let mut path = String::new();
    for pattern in &operation.path {
        let segment = fill(pattern, arguments, styles::escape).unwrap_or_default();
        // Escaping is not enough: `%2E%2E` is `..` to every parser, and some proxies unescape `%2F` before they route.
        let decoded = percent_decode_str(&segment).decode_utf8_lossy();
        let moves = segment.is_empty() || decoded.split(['/', '\\']).any(|part| matches!(part, "." | ".."));
        if let Some(name) = pattern.arguments().next().filter(|_| moves) {
            return Err(refuse(&format!("`{name}` is part of a path, so it cannot be missing, empty, `.` or `..`")));
        }
        path.extend(["/", &segment]);
    }
    let written = operation.query_items.iter().filter_map(|item| fill(item, arguments, styles::escape));
    let query: Vec<String> = written.chain((!query.is_empty()).then(|| styles::join(query, "&"))).collect();
    let mut url = base.clone();
    url.set_path(&path);
    url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(refuse(&format!("its URL is over the limit of {} KiB", MAX_URL_BYTES >> 10)));
    }
    Ok(url)
}

/// Unset if an argument is missing.
fn fill(pattern: &Pattern, arguments: &Fields<'_>, escape: Escape) -> Option<String> {
    let piece = |piece: &Piece| match piece {
        Piece::Text(text) => Some(text.clone()),
        Piece::Argument(parameter) => {
            let value = arguments.get(&parameter.argument).filter(|value| !styles::is_null(value))?;
            Some(styles::inline(parameter, value, escape))
        }
    };
    pattern.0.iter().map(piece).collect()
}

fn set(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Failure> {
    let value = HeaderValue::from_bytes(value.as_bytes()).ok().filter(|_| !value.contains(char::is_control));
    let (key, mut value) = HeaderName::try_from(name)
        .ok()
        .zip(value)
        .ok_or_else(|| refuse(&format!("the header `{name}` cannot hold a line break or another control character")))?;
    value.set_sensitive(true);
    headers.insert(key, value);
    Ok(())
}

/// A server that gets a name twice may heed either value. Many ignore case, and take `a[]` for `a`.
fn refuse_repeats<'a>(given: &Pairs, own: impl Iterator<Item = &'a str>) -> Result<(), Failure> {
    let plain = |name: &str| percent_decode_str(name).decode_utf8_lossy().to_lowercase();
    let own: Vec<String> = own.map(plain).collect();
    let repeats = |name: &String| own.iter().any(|own| own == name || name.split('[').next() == Some(own));
    match given.iter().map(|(name, _)| plain(name)).find(repeats) {
        Some(name) => Err(refuse(&format!("the tool sets `{}` itself", excerpt(&name, 100)))),
        None => Ok(()),
    }
}

fn form(fields: &Fields<'_>, styled: &[Parameter]) -> Pairs {
    let pairs = fields.iter().flat_map(|(name, value)| match styled.iter().find(|field| field.name == *name) {
        Some(field) => styles::pairs(field, value),
        None => styles::pairs(&Parameter::plain(name, Style::Field), value),
    });
    pairs.collect()
}

fn body(format: &BodyFormat, value: &RawValue, files: &[Attachment]) -> Result<Vec<u8>, Failure> {
    match format {
        BodyFormat::Json => {
            // The document says that a text stands there.
            files::replace_handles(value.get().to_owned(), files, write_base64).map(String::into_bytes)
        }
        BodyFormat::Form(styled) => {
            let fields = serde_json::from_str(value.get()).map_err(|_| refuse("`body` must be an object"))?;
            Ok(styles::join(&form(&fields, styled), "&").into_bytes())
        }
        BodyFormat::Raw => {
            let text = styles::text(value);
            let file = files.iter().find(|file| text.strip_prefix(FILE_HANDLE_PREFIX) == Some(&file.name));
            Ok(file.map_or(text.into_bytes(), |file| file.content.to_vec()))
        }
    }
}

/// `json`, with each file in place of its handle.
pub(super) fn with_files(json: String, files: &[Attachment]) -> Result<String, Failure> {
    files::replace_handles(json, files, |file, json| {
        let (name, size) = (Value::from(file.name.as_str()), file.content.len());
        json.push_str(&format!(r#"{{"name":{name},"size":{size},"base64":"#));
        write_base64(file, json);
        json.push('}');
    })
}

fn write_base64(file: &Attachment, json: &mut String) {
    json.push('"');
    BASE64_STANDARD.encode_string(&file.content, json);
    json.push('"');
}

fn refuse(why: &str) -> Failure {
    Failure::permanent(format!("the request was not sent: {why}"))
}
