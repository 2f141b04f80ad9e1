//! Who may call the HTTP API.

use std::path::Path;

use anyhow::Result;

use crate::exit::usage;

pub(crate) const ADMIN: &str = "admin";
const VARIABLE: &str = "MUSTER_TOKEN";

/// Each caller and its token. Without `MUSTER_TOKEN`, that of `admin` is kept in the data folder.
pub(super) fn of_server(data_folder: Option<&Path>) -> Result<Vec<(String, String)>> {
    let admin = match (of_client()?, data_folder) {
        (Some(token), _) => token,
        (None, Some(folder)) => muster_local::api_token(folder)?,
        (None, None) => {
            return Err(usage("Set MUSTER_TOKEN to the API's token, or name a --data-dir in which to keep a new one."));
        }
    };
    let mut tokens = vec![(ADMIN.to_owned(), admin)];
    for variable in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let Some(caller) = variable.strip_prefix("MUSTER_TOKEN_").map(str::to_lowercase) else { continue };
        let Some(token) = read(&variable)? else { continue };
        if !muster_proto::limits::is_name(&caller) {
            return Err(usage(format!("{variable} must end in a caller's name, as MUSTER_TOKEN_ALICE does.")));
        }
        if let Some((other, _)) = tokens.iter().find(|(other, same)| *same == token && *other != caller) {
            return Err(usage(format!("{variable} is also the token of `{other}`: each caller needs its own.")));
        }
        tokens.push((caller, token));
    }
    Ok(tokens)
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
