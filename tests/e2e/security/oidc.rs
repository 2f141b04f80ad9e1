//! Bearer tokens from an OpenID Connect provider. Its keys are made, and its tokens signed, by `openssl`.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};

use super::*;
use crate::harness::packages::run;

const SETTINGS: &str = r#"
    approvers = ["group:finance"]

    [oidc]
    issuer = "${ISSUER}"
    audience = "muster"
    name_claim = "email"

    [access.finance]
    members = ["group:finance", "oidc:clerk@example.com"]
    roles = ["approve"]
"#;

/// Makes a key, and gives its public half.
fn new_key(project: &Project, id: &str) -> Value {
    let file = project.scratch(id);
    run(Command::new("openssl").args(["genrsa", "-out"]).arg(&file).arg("2048"));
    let modulus = run(Command::new("openssl").args(["rsa", "-noout", "-modulus", "-in"]).arg(&file));
    let modulus = hex::decode(modulus.trim().trim_start_matches("Modulus=")).unwrap();
    json!({"kty": "RSA", "use": "sig", "kid": id, "n": BASE64.encode(modulus), "e": "AQAB"})
}

fn sign(project: &Project, key: &str, header: Value, claims: &Value) -> String {
    let content = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
    project.write("content", &content);
    let mut openssl = Command::new("openssl");
    let signature = openssl.args(["dgst", "-sha256", "-sign"]).arg(project.scratch(key)).arg(project.path("content"));
    format!("{content}.{}", BASE64.encode(signature.output().unwrap().stdout))
}

#[tokio::test]
async fn a_providers_token_names_the_caller_and_every_flawed_one_is_refused() {
    let (shop, keys) = (Shop::open(receipt), Arc::new(Mutex::new(Vec::<Value>::new())));
    let published = keys.clone();
    let provider = ToolServer::start(move |call| {
        let issuer = format!("http://{}", call.headers["host"].to_str().unwrap());
        ToolReply::text(match call.tool.as_str() {
            "keys" => json!({"keys": *published.lock().unwrap()}),
            _ => json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")}),
        })
    });
    let Cluster { api, project, .. } = &Cluster::start(shop.project(SETTINGS).with_env("ISSUER", provider.url())).await;
    let [first, second] = ["first", "second"].map(|id| new_key(project, id));
    keys.lock().unwrap().push(first);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let token = |key: &str, header: Value, changes: Value| {
        let mut claims = json!({
            "iss": provider.url(), "aud": ["muster", "other"], "exp": now + 3600, "sub": "1",
            "email": "lead@example.com", "email_verified": true, "groups": ["finance"],
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        holding_token(api, &sign(project, key, header, &claims))
    };
    let header = |id| json!({"alg": "RS256", "kid": id});
    let with = |changes| token("first", header("first"), changes);

    for (flaw, caller) in [
        ("expired", with(json!({"exp": now - 600}))),
        ("endless", with(json!({"exp": null}))),
        ("early", with(json!({"nbf": now + 600}))),
        ("for another", with(json!({"aud": "other"}))),
        ("from another", with(json!({"iss": "https://elsewhere.example"}))),
        ("unverified", with(json!({"email_verified": false}))),
        ("nameless", with(json!({"email": null}))),
        ("wrong key", token("second", header("first"), json!({}))),
        ("unknown key", token("second", header("second"), json!({}))),
        ("unsigned", token("first", json!({"alg": "none", "kid": "first"}), json!({}))),
        ("shared secret", token("first", json!({"alg": "HS256", "kid": "first"}), json!({}))),
    ] {
        assert_eq!(caller.get("/v1/goals").await.status, 401, "{flaw}");
    }
    with(json!({"groups": [], "email": "admin"})).get("/v1/goals").await.problem(403);

    api.run(order("g refund")).await;
    let clerk = with(json!({"groups": [], "email": "clerk@example.com"}));
    assert!(
        clerk.post("/v1/goals/g/requests/r1", json!({"approve": true})).await.problem(403).contains("group:finance")
    );
    with(json!({})).answer("g", "r1", json!({"approve": true})).await;
    assert!(serde_json::to_string(&api.events("g").await).unwrap().contains("oidc:lead@example.com"));

    *keys.lock().unwrap() = vec![second];
    let rotated = token("second", header("second"), json!({}));
    until("the new key to be fetched", async || rotated.get("/v1/goals").await.status == 200).await;
    with(json!({})).get("/v1/goals").await.problem(401);
}
