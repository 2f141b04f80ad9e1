//! JSON values whose strings hold `{{ CEL }}`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::expression::{Expression, Scope};
use crate::text;

const MOST_INNER_BRACES: usize = 32;

/// A compiled template, stored as its source. A string that is one expression and nothing else gives that
/// expression's value, of whatever type. What an expression gives is never read as a template again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Template {
    source: Value,
    shape: Shape,
}

#[derive(Clone, Debug)]
enum Shape {
    Literal(Value),
    Expression(Expression),
    Text(Vec<Shape>),
    Array(Vec<Shape>),
    Object(Vec<(String, Shape)>),
}

impl Template {
    pub fn expressions(&self) -> Vec<&Expression> {
        let (mut found, mut rest) = (Vec::new(), vec![&self.shape]);
        while let Some(shape) = rest.pop() {
            match shape {
                Shape::Literal(_) => {}
                Shape::Expression(expression) => found.push(expression),
                Shape::Text(parts) | Shape::Array(parts) => rest.extend(parts),
                Shape::Object(fields) => rest.extend(fields.iter().map(|(_, shape)| shape)),
            }
        }
        found
    }

    /// The text, if it is plain text.
    pub(crate) fn literal(&self) -> Option<&str> {
        self.source.as_str().filter(|_| self.expressions().is_empty())
    }

    pub(crate) fn render(&self, scope: &mut Scope<'_>) -> Result<String, String> {
        self.shape.fill(scope).map(text::from_value)
    }
}

impl Shape {
    fn parse(value: &Value) -> Result<Self, String> {
        Ok(match value {
            Value::String(text) => Self::parse_text(text)?,
            Value::Array(items) => Self::Array(items.iter().map(Self::parse).collect::<Result<_, _>>()?),
            Value::Object(fields) => {
                let field = |(name, value): (&String, &Value)| Ok((name.clone(), Self::parse(value)?));
                Self::Object(fields.iter().map(field).collect::<Result<_, String>>()?)
            }
            other => Self::Literal(other.clone()),
        })
    }

    fn parse_text(mut text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        while let Some((before, inside)) = text.split_once("{{") {
            // An expression can hold `}}` itself, so it ends at the first one that leaves valid CEL.
            let ends =
                (0..inside.len()).filter(|&end| inside.as_bytes()[end..].starts_with(b"}}")).take(MOST_INNER_BRACES);
            let mut tries = ends.map(|end| Ok((Expression::try_from(inside[..end].trim().to_owned())?, end)));
            let first = tries.next().unwrap_or_else(|| Err("a `{{` has no `}}`".to_owned()));
            let (expression, end) = first.or_else(|error| tries.find_map(Result::ok).ok_or(error))?;
            parts.extend((!before.is_empty()).then(|| Self::Literal(before.into())));
            parts.push(Self::Expression(expression));
            text = &inside[end + 2..];
        }
        parts.extend((!text.is_empty()).then(|| Self::Literal(text.into())));
        Ok(if parts.len() == 1 { parts.remove(0) } else { Self::Text(parts) })
    }

    fn fill(&self, scope: &mut Scope<'_>) -> Result<Value, String> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Expression(expression) => expression.evaluate(scope),
            Self::Text(parts) => {
                let texts = parts.iter().map(|part| part.fill(scope).map(text::from_value));
                texts.collect::<Result<String, _>>().map(Value::from)
            }
            Self::Array(items) => items.iter().map(|item| item.fill(scope)).collect(),
            Self::Object(fields) => fields.iter().map(|(name, shape)| Ok((name.clone(), shape.fill(scope)?))).collect(),
        }
    }
}

impl TryFrom<Value> for Template {
    type Error = String;

    fn try_from(source: Value) -> Result<Self, String> {
        Ok(Self { shape: Shape::parse(&source)?, source })
    }
}

impl From<Template> for Value {
    fn from(template: Template) -> Self {
        template.source
    }
}
