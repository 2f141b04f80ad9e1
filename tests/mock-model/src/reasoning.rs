//! Opaque reasoning. A seal is computed from its turn, so a replay is checked without any record.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::dialect::Dialect;
use crate::request::ensure;
use crate::{Request, Role};

/// The seal for a turn that follows the first `position` messages.
pub(crate) fn seal<D: Dialect>(request: &Request, position: usize, serial: usize) -> String {
    let mut hasher = DefaultHasher::new();
    (D::NAME, &request.model, serial).hash(&mut hasher);
    if D::BINDS_REASONING_TO_PREFIX {
        (&request.system, &request.tools, &request.messages[..position]).hash(&mut hasher);
    }
    format!("seal.{serial}.{:016x}+/==", hasher.finish())
}

pub(crate) fn check<D: Dialect>(request: &Request, is_on: bool) -> Result<(), String> {
    let number_after =
        |text: &str, mark: &str| text.split_once(mark)?.1.split(['.', '_']).next()?.parse::<usize>().ok();
    for (position, turn) in request.messages.iter().enumerate().filter(|(_, turn)| turn.role == Role::Assistant) {
        let of_calls = turn.calls.first().and_then(|call| number_after(&call.id, "call_"));
        let of_item = || number_after(&turn.reasoning.as_ref()?.to_string(), "seal.");
        let serial = of_calls.or_else(of_item).filter(|_| is_on);
        let issued = serial.map(|serial| D::reasoning_item(&seal::<D>(request, position, serial), serial));
        // An empty string stands in for the reasoning of a turn that another model took.
        let replayed = turn.reasoning.as_ref().filter(|item| !is_on || **item != "");
        ensure(replayed == issued.as_ref(), || format!("the reasoning of message {position} is missing or changed"))?;
    }
    Ok(())
}
