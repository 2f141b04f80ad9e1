//! Who may call the HTTP API.

use std::path::Path;

use anyhow::Result;
use muster_config::access::Access;
use muster_coordinator::Gate;

use crate::exit::usage;

const VARIABLE: &str = "MUSTER_TOKEN";
const SHORTEST_TOKEN_BEYOND_LOOPBACK: usize = 16;

/// Each caller and its token. Without `MUSTER_TOKEN`, that of `admin` is kept in the data folder.
pub(super) fn of_server(data_folder: Option<&Path>, access: &Access) -> Result<Vec<(String, String)>> {
    let admin = match (of_client()?, data_folder) {
        (Some(token), _) => token,
        (None, Some(folder)) => muster_local::api_token(folder)?,
        (None, None) => {
            return Err(usage("Set MUSTER_TOKEN to the API's token, or name a --data-dir in which to keep a new one."));
        }
    };
    let mut tokens = vec![(Gate::ADMIN.to_owned(), admin)];
    for variable in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let Some(caller) = variable.strip_prefix("MUSTER_TOKEN_").map(str::to_lowercase) else { continue };
        let Some(token) = read(&variable)? else { continue };
        if !muster_proto::limits::is_name(&caller) {
            return Err(usage(format!("{variable} must end in a caller's name, as MUSTER_TOKEN_ALICE does.")));
        }
        if let Some((other, _)) = tokens.iter().find(|(other, same)| *same == token && *other != caller) {
            return Err(usage(format!("{variable} is also the token of `{other}`: each caller needs its own.")));
        }
        let needs_no_grant = [Gate::ADMIN, Gate::MONITOR, Gate::MCP].contains(&caller.as_str());
        if !needs_no_grant && !access.grants.iter().any(|grant| grant.members.contains(&caller)) {
            return Err(usage(format!(
                "{variable} has no role: list \"{caller}\" in the `members` of an [access.NAME]."
            )));
        }
        tokens.push((caller, token));
    }
    Ok(tokens)
}

pub(super) fn refuse_guessable(tokens: &[(String, String)]) -> Result<()> {
    let Some((caller, _)) = tokens.iter().find(|(_, token)| token.len() < SHORTEST_TOKEN_BEYOND_LOOPBACK) else {
        return Ok(());
    };
    Err(usage(format!(
        "The token of `{caller}` is too short for an API that other machines can reach: give it at least \
         {SHORTEST_TOKEN_BEYOND_LOOPBACK} characters, such as those of `openssl rand -hex 24`."
    )))
}

pub(crate) fn of_client() -> Result<Option<String>> {
    read(VARIABLE)
}

fn read(variable: &str) -> Result<Option<String>> {
    let Some(value) = std::env::var_os(variable) else { return Ok(None) };
    match value.to_string_lossy().trim() {
        "" => Err(usage(format!("{variable} is empty: give it a token, or unset it."))),
        token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(token.to_owned())),
        _ => Err(usage(format!("{variable} must be one word of ASCII letters, digits and punctuation."))),
    }
}
