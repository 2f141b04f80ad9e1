//! One operation as a tool: the arguments that it takes, and the request that they make.

use indexmap::IndexMap;
use muster_agent::text::excerpt;
use muster_agent::tools::Offered;
use muster_proto::EffectClass;
use serde_json::{Map, Value, json};
use url::Url;

use super::document::{Document, Entry, fields, items, plain_name, unused};
use super::schemas::{self, References, Schemas};
use crate::secrets::{Header, OWN_HEADERS};
use crate::tools::http::{BodyFormat, Credential, Operation, Parameter, Pattern, Payload, Piece, Scheme, Style};

const LONGEST_DESCRIPTION: usize = 1000;
const LONGEST_ARGUMENT_NAME: usize = 60;
/// No argument may set these.
const RESERVED_HEADERS: [&str; 5] = ["accept", "authorization", "connection", "cookie", "host"];

pub(super) struct Importer<'a> {
    document: &'a Document,
    schemas: Schemas<'a>,
    base_path: &'a str,
    base_query: Vec<Pattern>,
    credentials: &'a IndexMap<String, Credential>,
    headers: &'a [(String, Pattern)],
    /// The place and name of each parameter that is not the model's to give.
    reserved: Vec<(&'static str, &'a str)>,
}

#[derive(Default)]
struct Arguments<'a> {
    properties: Map<String, Value>,
    required: Vec<String>,
    uses: References<'a>,
}

impl Arguments<'_> {
    /// `owner` is the parameter or the body.
    fn add(&mut self, name: &str, mut schema: Value, owner: &Value, is_required: bool) {
        if let Some(text) = owner["description"].as_str() {
            schema["description"] = schemas::description(text);
        }
        self.properties.insert(name.to_owned(), schema);
        self.required.extend((is_required || owner["required"] == true).then(|| name.to_owned()));
    }
}

impl<'a> Importer<'a> {
    pub(super) fn new(
        document: &'a Document,
        url: &'a Url,
        credentials: &'a IndexMap<String, Credential>,
        headers: &'a [(String, Pattern)],
        headers_env: &'a [Header],
    ) -> Self {
        let set = headers.iter().map(|(name, _)| name.as_str()).chain(headers_env.iter().map(|header| &*header.name));
        let set = set.chain(RESERVED_HEADERS).chain(OWN_HEADERS).map(|name| ("header", name));
        let keys = credentials.values().filter_map(|credential| match &credential.scheme {
            Scheme::Header(name) => Some(("header", name.as_str())),
            Scheme::Query(name) => Some(("query", name.as_str())),
            Scheme::Cookie(name) => Some(("cookie", name.as_str())),
            Scheme::Bearer | Scheme::Basic => None,
        });
        let fixed = || url.query().into_iter().flat_map(|query| query.split('&'));
        let in_url = fixed().map(|item| ("query", item.split('=').next().unwrap_or_default()));
        Self {
            document,
            schemas: Schemas::new(document),
            base_path: url.path().trim_end_matches('/'),
            base_query: fixed().map(Pattern::fixed).collect(),
            credentials,
            headers,
            reserved: set.chain(keys).chain(in_url).collect(),
        }
    }

    pub(super) fn import(&mut self, entry: &Entry<'a>) -> Result<(Offered, Operation), String> {
        let mut arguments = Arguments::default();
        let payload = self.body(entry, &mut arguments)?;
        let parameters = self.parameters(entry, &mut arguments)?;
        let placed = |place| parameters.iter().filter(move |(at, _)| *at == place).map(|(_, found)| found.clone());

        let target = format!("{}/{}", self.base_path, entry.path.trim_start_matches('/'));
        let mut operation = Operation::new(entry.method, &target, |name| placed("path").find(|one| one.name == name));
        if operation.path.iter().chain(&operation.query_items).any(Pattern::has_stray_brace) {
            return Err(format!("its path {} has a parameter that it does not describe", entry.path));
        }
        operation.query_items.extend(self.base_query.iter().cloned());
        let headers = placed("header").map(|header| (header.name.clone(), Pattern(vec![Piece::Argument(header)])));
        let accept =
            self.answers_in_json(entry).then(|| ("accept".to_owned(), Pattern::fixed("application/json, */*;q=0.5")));
        operation.headers = accept.into_iter().chain(headers).chain(self.headers.iter().cloned()).collect();
        (operation.query, operation.cookies) = (placed("query").collect(), placed("cookie").collect());
        (operation.payload, operation.credentials) = (payload, self.security(entry));

        let Arguments { properties, required, uses } = arguments;
        let mut parameters = json!({"type": "object", "required": required, "additionalProperties": false});
        parameters["properties"] = properties.into();
        if !uses.is_empty() {
            parameters["$defs"] = self.schemas.definitions(uses)?.into();
        }
        let effect = match entry.method {
            "POST" | "PATCH" => EffectClass::Write,
            "PUT" | "DELETE" => EffectClass::Idempotent,
            _ => EffectClass::Read,
        };
        // Responses are not checked: APIs stray from their documents, and a write that worked would seem to have failed.
        let (name, description, returns) = (entry.name.clone(), describe(entry), None);
        Ok((Offered { name, description, parameters, returns, effect: Some(effect), untrusted: true }, operation))
    }

    /// Each with its place.
    fn parameters(&mut self, entry: &Entry<'a>, all: &mut Arguments<'a>) -> Result<Vec<(&'a str, Parameter)>, String> {
        let mut declared = IndexMap::new();
        for parameter in items(&entry.item["parameters"]).iter().chain(items(&entry.operation["parameters"])) {
            let parameter = self.document.resolve(parameter)?;
            let key = parameter["in"].as_str().zip(parameter["name"].as_str());
            declared.insert(key.ok_or("a parameter lacks its `name` or its `in`")?, parameter);
        }
        let mut parameters = Vec::new();
        for ((place, name), parameter) in declared {
            if self.reserved.iter().any(|(at, reserved)| *at == place && reserved.eq_ignore_ascii_case(name)) {
                continue;
            }
            let usual = match place {
                "path" | "header" => Style::Simple,
                "query" | "cookie" => Style::Form,
                _ => return Err(format!("the parameter `{name}` is in `{place}`, which OpenAPI 3 does not have")),
            };
            let (schema, usual) = match fields(&parameter["content"]).next() {
                Some((media_type, media)) => (&media["schema"], if is_json(media_type) { Style::Json } else { usual }),
                None => (&parameter["schema"], usual),
            };
            let argument = plain_name(name, LONGEST_ARGUMENT_NAME);
            let argument = unused(argument, |name| name.is_empty() || all.properties.contains_key(name));
            let schema = self.schemas.argument(schema, &mut all.uses)?;
            all.add(&argument, schema, parameter, place == "path");
            parameters.push((place, Parameter { argument, ..styled(name, parameter, usual) }));
        }
        Ok(parameters)
    }

    fn body(&mut self, entry: &Entry<'a>, all: &mut Arguments<'a>) -> Result<Payload, String> {
        let body = self.document.resolve(&entry.operation["requestBody"])?;
        let find = |fits: fn(&str) -> bool| fields(&body["content"]).find(|(media_type, _)| fits(media_type));
        if matches!(entry.method, "GET" | "HEAD") || find(|_| true).is_none() {
            return Ok(Payload::None);
        }
        let (media_type, schema, format) = if let Some((media_type, media)) = find(is_json) {
            let media_type = if media_type.contains('*') { "application/json" } else { media_type };
            (media_type, self.schemas.argument(&media["schema"], &mut all.uses)?, BodyFormat::Json)
        } else if let Some((media_type, media)) = find(|kind| kind.starts_with("application/x-www-form-urlencoded")) {
            let has_style = |(_, how): &(&str, &Value)| how.get("style").or(how.get("explode")).is_some();
            let styles = fields(&media["encoding"]).filter(has_style).map(|(name, how)| styled(name, how, Style::Form));
            (media_type, self.schemas.argument(&media["schema"], &mut all.uses)?, BodyFormat::Form(styles.collect()))
        } else if let Some((media_type, _)) = find(|kind| !kind.starts_with("multipart/")) {
            let description = format!("{media_type}, as text or as a file's handle");
            let media_type = if media_type.contains('*') { "application/octet-stream" } else { media_type };
            (media_type, json!({"type": "string", "description": description}), BodyFormat::Raw)
        } else {
            return Err("its body is multipart, which Muster does not send".to_owned());
        };
        all.add("body", schema, body, false);
        Ok(Payload::Body { media_type: media_type.to_owned(), format })
    }

    fn answers_in_json(&self, entry: &Entry<'a>) -> bool {
        let good = fields(&entry.operation["responses"]).filter(|(status, _)| status.starts_with('2'));
        good.filter_map(|(_, response)| self.document.resolve(response).ok())
            .any(|response| response["content"].get("application/json").is_some())
    }

    /// The first of the operation's ways to sign in for which the project has all the secrets.
    fn security(&self, entry: &Entry<'a>) -> Vec<usize> {
        // Some documents define schemes, and never say where they apply.
        let Some(ways) = entry.operation.get("security").or(self.document.root.get("security")) else {
            return (0..self.credentials.len()).collect();
        };
        let secrets =
            |way| fields(way).map(|(name, _)| self.credentials.get_index_of(name)).collect::<Option<Vec<_>>>();
        items(ways).iter().filter_map(secrets).find(|secrets| !secrets.is_empty()).unwrap_or_default()
    }
}

fn is_json(media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    essence.ends_with("/json") || essence.ends_with("+json") || essence == "*/*"
}

fn styled(name: &str, how: &Value, usual: Style) -> Parameter {
    let style = match how["style"].as_str() {
        _ if usual == Style::Json => usual,
        Some("label") => Style::Label,
        Some("matrix") => Style::Matrix,
        Some("spaceDelimited") => Style::SpaceDelimited,
        Some("pipeDelimited") => Style::PipeDelimited,
        Some("deepObject") => Style::DeepObject,
        _ => usual,
    };
    Parameter { explode: how["explode"].as_bool().unwrap_or(style == Style::Form), ..Parameter::plain(name, style) }
}

fn describe(entry: &Entry<'_>) -> String {
    let texts = ["summary", "description"].into_iter().filter_map(|key| entry.operation[key].as_str());
    let mut texts: Vec<&str> = texts.map(str::trim).filter(|text| !text.is_empty()).collect();
    texts.dedup();
    let text = if texts.is_empty() { format!("{} {}", entry.method, entry.path) } else { texts.join("\n") };
    let note = if entry.operation["deprecated"] == true { "Deprecated. " } else { "" };
    excerpt(&format!("{note}{text}"), LONGEST_DESCRIPTION)
}
