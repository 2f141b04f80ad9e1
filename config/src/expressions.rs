//! CEL expressions and templates, checked against the variables that they will be given.

use muster_agent::{Expression, Template};

use crate::document::{Node, Result};

/// The CEL parser takes much stack for each level.
const MAX_BRACKETS: usize = 32;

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
    check_brackets(node)?;
    let expression = Expression::try_from(source.to_owned()).map_err(|message| node.error(message))?;
    check(&expression).map_err(|message| node.error(message))?;
    Ok(expression)
}

pub(crate) fn template(node: Node<'_>, check: &mut Check<'_>) -> Result<Template> {
    let value = node.json()?;
    check_brackets(node)?;
    let checked = Template::try_from(value)
        .and_then(|template| template.expressions().into_iter().try_for_each(&mut *check).map(|()| template));
    checked.map_err(|message| {
        let innermost = node.children().into_iter().find_map(|child| template(child, check).err());
        innermost.unwrap_or_else(|| node.error(message))
    })
}

fn check_brackets(node: Node<'_>) -> Result<()> {
    let mut depth: usize = 0;
    for byte in node.value().as_str().unwrap_or_default().bytes() {
        match byte {
            b'(' | b'[' | b'{' if depth == MAX_BRACKETS => {
                return Err(node.error(format!("this has brackets more than {MAX_BRACKETS} levels deep.")));
            }
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    node.children().into_iter().try_for_each(check_brackets)
}
