//! CEL expressions, and the values that they see and give.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cel::common::types::CelList;
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::objects::Key;
use cel::{Context, Env, Program, extensions};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::{excerpt, suggest};

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math, extensions::bindings] {
        environment.add_extension(extension).expect("CEL's own extensions do not clash");
    }
    Arc::new(environment)
});

const LONGEST_SOURCE_BYTES: usize = 16 << 10;
/// The parser recurses deeply, up to its own limit on nesting. Only the pages that it touches cost memory.
const PARSER_STACK_BYTES: usize = 128 << 20;

/// Names that parse as variables but are types or the prefixes of functions.
const RESERVED: [&str; 13] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "lists",
    "map",
    "math",
    "null_type",
    "optional",
    "string",
    "strings",
    "uint",
];

/// A compiled expression, stored as its source.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expression {
    source: String,
    program: Arc<Program>,
    variables: Vec<String>,
}

impl Expression {
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Fails if the expression uses a variable that it will not be given.
    pub fn check_variables(&self, known: &[&str]) -> Result<(), String> {
        match self.variables.iter().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(format!("there is no variable `{name}` here. {}", suggest(name, known.iter().copied()))),
            None => Ok(()),
        }
    }

    pub(crate) fn evaluate(&self, scope: &mut Scope<'_>) -> Result<Value, String> {
        self.variables.iter().for_each(|name| scope.load(name));
        let mut context = scope.context.new_inner_scope();
        context.set_variable_resolver(&scope.lent);
        let value = self.program.execute(&context).map_err(|error| error.to_string()).and_then(|v| to_json(&v));
        value.map_err(|error| format!("`{}` failed: {}", excerpt(&self.source, 200), excerpt(&error, 300)))
    }

    pub(crate) fn holds(&self, scope: &mut Scope<'_>) -> Result<bool, String> {
        self.evaluate(scope)?.as_bool().ok_or_else(|| format!("`{}` gave neither true nor false", self.source))
    }
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        if source.len() > LONGEST_SOURCE_BYTES {
            return Err(format!("an expression may be {LONGEST_SOURCE_BYTES} bytes long at most"));
        }
        let program = stacker::grow(PARSER_STACK_BYTES, || ENVIRONMENT.compile(&source)).map_err(|errors| {
            let (column, message) = errors.errors.first().map_or((0, ""), |error| (error.pos.1, &error.msg));
            // The parser goes on to list every token that it would have taken.
            format!("not valid CEL at column {column}: {}", message.split(" expecting {").next().unwrap_or(message))
        })?;
        let references = program.references();
        let mut variables: Vec<String> =
            references.variables().into_iter().filter(|name| !RESERVED.contains(name)).map(str::to_owned).collect();
        variables.sort();
        Ok(Self { source, program: Arc::new(program), variables })
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> Self {
        expression.source
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(out)
    }
}

/// A list that only grows. Each item is converted for CEL once, rather than for every expression that reads the list.
#[derive(Debug, Default)]
pub(crate) struct GrowingList(Mutex<Arc<CelList<'static>>>);

impl GrowingList {
    /// `items` must begin with those of the last call.
    pub(crate) fn of<T>(&self, items: &[T], convert: impl Fn(&T) -> cel::Value) -> Variable {
        let mut list = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if list.len() < items.len() {
            let mut known = Arc::unwrap_or_clone(std::mem::take(&mut *list)).into_inner();
            known.extend(items[known.len()..].iter().filter_map(|item| Box::<dyn Val>::try_from(convert(item)).ok()));
            *list = Arc::new(known.into());
        }
        Variable::Lent(list.clone())
    }
}

impl Clone for GrowingList {
    fn clone(&self) -> Self {
        Self::default()
    }
}

pub(crate) enum Variable {
    Given(cel::Value),
    Lent(Arc<CelList<'static>>),
}

impl<T: Into<cel::Value>> From<T> for Variable {
    fn from(value: T) -> Self {
        Self::Given(value.into())
    }
}

#[derive(Default)]
struct LentLists(Vec<(String, Arc<CelList<'static>>)>);

impl VariableResolver for LentLists {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        self.0.iter().find(|(name, _)| name == variable).map(|(_, list)| CowVal::Borrowed(&**list))
    }
}

type Lookup<'a> = Box<dyn Fn(&str) -> Option<Variable> + 'a>;

/// Variables that are computed when an expression first uses them, since some are as large as the history.
pub(crate) struct Scope<'a> {
    context: Context<'static, 'static>,
    lent: LentLists,
    lookup: Lookup<'a>,
    loaded: Vec<String>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(lookup: impl Fn(&str) -> Option<Variable> + 'a) -> Self {
        let context = Context::with_env(ENVIRONMENT.clone());
        Self { context, lent: LentLists::default(), lookup: Box::new(lookup), loaded: Vec::new() }
    }

    pub(crate) fn set(&mut self, name: &str, value: &Value) {
        self.context.add_variable_from_value(name, from_json(value));
    }

    /// The named variables as one JSON object, for a tool that stands in for an expression.
    pub(crate) fn to_json<'n>(&self, names: impl Iterator<Item = &'n str>) -> Value {
        let json = |name| match (self.lookup)(name)? {
            Variable::Given(value) => Some((name, to_json(&value).ok()?)),
            Variable::Lent(_) => None,
        };
        names.filter_map(json).collect()
    }

    fn load(&mut self, name: &str) {
        if !self.loaded.iter().any(|loaded| loaded == name) {
            self.loaded.push(name.to_owned());
            match (self.lookup)(name) {
                Some(Variable::Given(value)) => self.context.add_variable_from_value(name, value),
                Some(Variable::Lent(list)) => self.lent.0.push((name.to_owned(), list)),
                None => {}
            }
        }
    }
}

pub(crate) fn timestamp(ms: u64) -> cel::Value {
    let time = chrono::DateTime::from_timestamp_millis(ms as i64).unwrap_or_default();
    cel::Value::Timestamp(time.fixed_offset())
}

pub(crate) fn object<'a>(fields: impl IntoIterator<Item = (&'a str, cel::Value)>) -> cel::Value {
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect::<HashMap<_, _>>().into()
}

/// Whole numbers become `int` where they fit, since that is what a literal such as `100` is.
pub(crate) fn from_json(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(int), _) => int.into(),
            (_, Some(uint)) => uint.into(),
            _ => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(from_json).collect::<Vec<_>>().into(),
        Value::Object(fields) => object(fields.iter().map(|(name, value)| (name.as_str(), from_json(value)))),
    }
}

fn to_json(value: &cel::Value) -> Result<Value, String> {
    Ok(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(truth) => (*truth).into(),
        cel::Value::Int(int) => (*int).into(),
        cel::Value::UInt(uint) => (*uint).into(),
        cel::Value::Float(float) if float.is_finite() => (*float).into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::Timestamp(time) => time.to_utc().to_rfc3339_opts(chrono::SecondsFormat::Millis, true).into(),
        cel::Value::Duration(duration) => format!("{}s", duration.as_seconds_f64()).into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        cel::Value::Map(map) => {
            let field = |(key, value): (&Key, &cel::Value)| Ok((key.to_string(), to_json(value)?));
            let mut fields = map.map.iter().map(field).collect::<Result<Vec<_>, String>>()?;
            // CEL maps have no order, and the same inputs must give the same text.
            fields.sort_by(|a, b| a.0.cmp(&b.0));
            fields.into_iter().collect()
        }
        other => return Err(format!("{other:?} has no JSON form")),
    })
}
