//! `[tools.NAME]`

use std::path::PathBuf;
use std::time::Duration;

use muster_agent::definitions::{Condition, Tool};
use muster_agent::text::suggest;
use muster_agent::{Schema, builtins, variables};
use muster_proto::EffectClass;
use serde_json::{Value, json};
use url::Url;

use crate::document::{Node, Result, Table};
use crate::expressions::{expression, sees};
use crate::secrets::{self, Header};
use crate::{rates, settings};

const KINDS: &[&str] = &["http", "command", "sql"];
const KEYS: &[&str] = &[
    "description",
    "parameters",
    "env",
    "effect",
    "approval",
    "approval_timeout",
    "timeout",
    "retries",
    "trust",
    "rate",
];
const EFFECTS: [(&str, EffectClass); 3] =
    [("read", EffectClass::Read), ("idempotent", EffectClass::Idempotent), ("write", EffectClass::Write)];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_RETRIES: u32 = 2;
const SQL_DESCRIPTION: &str = "Run one read-only SQLite SQL query. Each CSV file is a table named after the file; if \
    there is exactly one CSV file, it is also `data`. `select * from muster_columns` lists the tables and columns.";

#[derive(Clone, Debug)]
pub struct ToolSettings {
    pub kind: ToolKind,
    /// For one attempt.
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub enum ToolKind {
    Http(HttpSettings),
    Command(CommandSettings),
    Sql(SqlSettings),
}

#[derive(Clone, Debug)]
pub struct HttpSettings {
    pub url: Url,
    pub headers_env: Vec<Header>,
}

#[derive(Clone, Debug)]
pub struct CommandSettings {
    /// An absolute path, or a bare name to find on `PATH`.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// The variables that it is given.
    pub env: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct SqlSettings {
    /// Absolute paths of the files that every query sees.
    pub files: Vec<PathBuf>,
    pub max_rows: usize,
    /// The decimal mark of numbers in CSV files.
    pub decimal: Option<char>,
}

impl Default for SqlSettings {
    fn default() -> Self {
        Self { files: Vec::new(), max_rows: 1000, decimal: None }
    }
}

impl ToolSettings {
    pub(crate) fn secrets(&self) -> Vec<&str> {
        match &self.kind {
            ToolKind::Http(http) => http.headers_env.iter().map(|header| header.variable.as_str()).collect(),
            ToolKind::Command(command) => command.env.iter().map(String::as_str).collect(),
            ToolKind::Sql(_) => Vec::new(),
        }
    }
}

pub(crate) fn read(node: Node<'_>, pool: String) -> Result<(Tool, ToolSettings)> {
    if builtins::NAMES.contains(&node.key) {
        return Err(node.key_error(format!("`{}` is a built-in tool. Choose another name.", node.key)));
    }
    if !node.key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        return Err(node.key_error("a tool's name must start with a letter or `_`, or some providers refuse it."));
    }
    let table = node.table(&[KINDS, KEYS].concat())?;
    let kind = kind(&table)?;
    let is_sql = matches!(kind, ToolKind::Sql(_));
    let effect = table.optional("effect", |node| match node.choice(&EFFECTS)? {
        effect if is_sql && effect != EffectClass::Read => {
            Err(node.expected("\"read\": an `sql` tool changes nothing"))
        }
        effect => Ok(effect),
    })?;
    let effect = effect.unwrap_or(if is_sql { EffectClass::Read } else { EffectClass::Write });
    let description = table.optional("description", Node::text)?;
    let tool = Tool {
        description: description.unwrap_or(if is_sql { SQL_DESCRIPTION } else { "" }).to_owned(),
        parameters: match table.get("parameters") {
            Some(node) => parameters(node)?,
            None => default_parameters(is_sql).try_into().map_err(|message: String| node.error(message))?,
        },
        effect,
        approval: table.optional("approval", approval)?.unwrap_or(Condition::Fixed(effect != EffectClass::Read)),
        approval_timeout_ms: table.optional("approval_timeout", settings::milliseconds)?,
        retries: table.optional("retries", |node| node.count(0))?.unwrap_or(DEFAULT_RETRIES),
        untrusted: table.optional("trust", |node| node.choice(&[("trusted", false), ("untrusted", true)]))?
            == Some(true),
        rate: table.optional("rate", rates::of_tool)?.unwrap_or_default(),
        pool,
    };
    let timeout = table.optional("timeout", settings::duration)?.unwrap_or(DEFAULT_TIMEOUT);
    Ok((tool, ToolSettings { kind, timeout }))
}

fn kind(table: &Table<'_>) -> Result<ToolKind> {
    let node = table.one_of(KINDS)?;
    if node.key == "command" {
        return command(node, table).map(ToolKind::Command);
    }
    table.refuse(&["env"], "is for `command` tools. An `http` tool sends secrets with `headers_env`")?;
    if node.key == "http" { http(node).map(ToolKind::Http) } else { sql(node).map(ToolKind::Sql) }
}

fn http(node: Node<'_>) -> Result<HttpSettings> {
    if node.value().is_str() {
        return Err(node.expected("a table such as { url = \"http://localhost:9000/search\" }"));
    }
    let table = node.table(&["url", "headers_env"])?;
    Ok(HttpSettings {
        headers_env: table.optional("headers_env", secrets::headers)?.unwrap_or_default(),
        url: settings::url(table.required("url")?)?,
    })
}

/// Only the program is expanded. `${VAR}` in an argument is left for a shell, which may have a secret to put there.
fn command(node: Node<'_>, table: &Table<'_>) -> Result<CommandSettings> {
    let words = node.list(Ok).unwrap_or_default();
    let Some((&program, arguments)) = words.split_first() else {
        return Err(node.expected("a list of the program and its arguments, such as [\"python3\", \"tool.py\"]"));
    };
    let name = settings::expanded(program)?;
    Ok(CommandSettings {
        program: if name.contains('/') { settings::path(program)? } else { name.into() },
        arguments: arguments.iter().map(|word| word.text().map(str::to_owned)).collect::<Result<_>>()?,
        env: table
            .optional("env", |node| node.list(secrets::variable).map_err(crate::ConfigError::concealed))?
            .unwrap_or_default(),
    })
}

fn sql(node: Node<'_>) -> Result<SqlSettings> {
    let table = node.table(&["files", "max_rows", "decimal"])?;
    Ok(SqlSettings {
        files: table.optional("files", |node| node.list(settings::path))?.unwrap_or_default(),
        max_rows: table.optional("max_rows", |node| node.count(1))?.unwrap_or(SqlSettings::default().max_rows),
        decimal: table.optional("decimal", |node| node.choice(&[(".", '.'), (",", ',')]))?,
    })
}

fn approval(node: Node<'_>) -> Result<Condition> {
    match node.value().as_bool() {
        Some(always) => Ok(Condition::Fixed(always)),
        None => expression(node, &mut sees(variables::GUARD)).map(Condition::Expression),
    }
}

fn default_parameters(is_sql: bool) -> Value {
    if !is_sql {
        return json!({"type": "object", "properties": {}});
    }
    let files =
        json!({"type": "array", "items": {"type": "string"}, "description": "File handles, such as file:a.csv"});
    json!({
        "type": "object",
        "properties": {"query": {"type": "string"}, "files": files},
        "required": ["query"],
        "additionalProperties": false,
    })
}

fn parameters(node: Node<'_>) -> Result<Schema> {
    node.entries()?;
    let mut schema = node.json()?;
    if schema.as_object().is_some_and(|fields| fields.is_empty()) {
        schema = default_parameters(false);
    }
    if schema["type"] != "object" {
        return Err(node.expected("a JSON Schema with `type = \"object\"`, and the arguments under `properties`"));
    }
    check_keywords(node)?;
    Schema::try_from(schema).map_err(|message| node.error(message))
}

pub(crate) fn schema(node: Node<'_>) -> Result<Schema> {
    node.entries()?;
    check_keywords(node)?;
    Schema::try_from(node.json()?).map_err(|message| node.error(message))
}

/// JSON Schema ignores a keyword that it does not know, so a slip in `required` or `maximum` would turn a check off.
fn check_keywords(schema: Node<'_>) -> Result<()> {
    const MAPS: &str = "properties patternProperties dependentSchemas $defs definitions";
    const SCHEMAS: &str = "items prefixItems additionalItems additionalProperties unevaluatedItems contains contentSchema \
        unevaluatedProperties propertyNames allOf anyOf oneOf not if then else";
    const OTHERS: &str = "type required enum const description title default examples format pattern minimum maximum \
        exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems minContains \
        maxContains minProperties maxProperties dependentRequired dependencies deprecated readOnly writeOnly \
        contentEncoding contentMediaType nullable example discriminator";
    let among = |keywords: &str, key: &str| keywords.split(' ').any(|keyword| keyword == key);
    if schema.value().is_array() {
        return schema.children().into_iter().try_for_each(check_keywords);
    }
    schema.children().into_iter().try_for_each(|entry| match entry.key {
        key if among(MAPS, key) => entry.children().into_iter().try_for_each(check_keywords),
        key if among(SCHEMAS, key) => check_keywords(entry),
        key if among(OTHERS, key) || key.starts_with('$') || key.starts_with("x-") => Ok(()),
        key => {
            let advice = suggest(key, [OTHERS, MAPS, SCHEMAS].into_iter().flat_map(|keywords| keywords.split(' ')));
            Err(entry.key_error(format!("JSON Schema has no keyword `{key}`. {advice}")))
        }
    })
}
