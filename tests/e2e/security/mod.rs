//! Who may do what: over the API, and on NATS.

mod api;
mod nats;
mod oidc;
mod sign_in;

use crate::harness::shop::*;
use crate::harness::*;

fn holding_token(api: &Api, token: &str) -> Api {
    Api { token: token.to_owned(), ..api.clone() }
}
