//! Expressions and templates outside any goal, on variables that are given as JSON.

use serde_json::{Map, Value};

use crate::expression::{Scope, from_json};
use crate::{Expression, Template};

pub struct Facts<'a>(Scope<'a>);

impl<'a> Facts<'a> {
    pub fn new(variables: &'a Map<String, Value>) -> Self {
        Self(Scope::new(|name| variables.get(name).map(|value| from_json(value).into())))
    }

    pub fn value(&mut self, expression: &Expression) -> Result<Value, String> {
        expression.evaluate(&mut self.0)
    }

    pub fn holds(&mut self, expression: &Expression) -> Result<bool, String> {
        expression.holds(&mut self.0)
    }

    /// Text as it is, and any other value as JSON.
    pub fn render(&mut self, template: &Template) -> Result<String, String> {
        template.render(&mut self.0)
    }
}
