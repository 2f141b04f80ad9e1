//! CEL expressions and templates, checked against the variables that they will be given.

use muster_agent::{Expression, Template};

use crate::document::{Node, Result};

/// Looks at one expression, and says what is wrong with it.
pub(crate) type Check<'a> = dyn FnMut(&Expression) -> std::result::Result<(), String> + 'a;

pub(crate) fn sees(variables: &[&str]) -> impl FnMut(&Expression) -> std::result::Result<(), String> {
    |expression| expression.check_variables(variables)
}

pub(crate) fn expression(node: Node<'_>, check: &mut Check<'_>) -> Result<Expression> {
    let source = node.value().as_str().ok_or_else(|| node.expected("a CEL expression in quotes"))?;
    if source.trim_start().starts_with("{{") {
        return Err(node.expected("a bare CEL expression, without `{{ }}`"));
    }
    let expression = Expression::try_from(source.to_owned()).map_err(|message| node.error(message))?;
    check(&expression).map_err(|message| node.error(message))?;
    Ok(expression)
}

pub(crate) fn template(node: Node<'_>, check: &mut Check<'_>) -> Result<Template> {
    let checked = Template::try_from(node.json()?)
        .and_then(|template| template.expressions().into_iter().try_for_each(&mut *check).map(|()| template));
    checked.map_err(|message| {
        let innermost = node.children().into_iter().find_map(|child| template(child, check).err());
        innermost.unwrap_or_else(|| node.error(message))
    })
}
