use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::scene::*;
use crate::harness::*;

fn header<'a>(call: &'a ToolCall, name: &str) -> &'a str {
    call.headers[name].to_str().unwrap()
}

#[tokio::test]
async fn requests_and_endings_are_announced_signed_and_retried() {
    let scene = Scene::start("[webhook]\nurl = '${TOOLS_URL}/hook'\nsecret_env = 'WEBHOOK_SECRET'").await;
    let goal = scene.api.run(json!([[["pay", {"usd": 1}]]])).await;

    let calls = scene.tools.wait_for("hook", 2).await;
    let (refused, taken) = (&calls[0], &calls[1]);
    assert_eq!((header(refused, "webhook-id"), &refused.body), (header(taken, "webhook-id"), &taken.body));
    assert_eq!(taken.arguments["type"], "request.opened");
    assert_eq!(taken.arguments["data"], json!({"goal": goal.id, "request": goal.requests[0]}));

    scene.settle(&goal, json!({"approve": true})).await;
    let calls = scene.tools.wait_for("hook", 3).await;
    let ending = &calls[2].arguments;
    assert_eq!(
        [&ending["type"], &ending["data"]["goal"], &ending["data"]["status"]],
        ["goal.ended", &goal.id, "completed"]
    );
    assert_ne!(header(&calls[2], "webhook-id"), header(taken, "webhook-id"));
    for call in &calls {
        let signed = format!("{}.{}.", header(call, "webhook-id"), header(call, "webhook-timestamp"));
        let mac = Hmac::<Sha256>::new_from_slice(Scene::WEBHOOK_SECRET.as_bytes()).unwrap();
        let digest = mac.chain_update(signed).chain_update(&call.body).finalize().into_bytes();
        assert_eq!(header(call, "webhook-signature"), format!("v1,{}", BASE64_STANDARD.encode(digest)));
    }
}
