//! Images from goals, messages and tools.

use super::*;

/// Large enough to be stored and sent in chunks.
fn png(mark: u8) -> Vec<u8> {
    [&b"\x89PNG\r\n\x1a\n"[..], &vec![mark; if mark == 1 { 900_000 } else { 100 }]].concat()
}

fn marks(request: &Request) -> Vec<u8> {
    let images = request.images();
    assert!(images.iter().all(|image| image.bytes == png(image.bytes[8])));
    images.iter().map(|image| image.bytes[8]).collect()
}

/// Gives the images of each request.
async fn show(api: &str, setting: &str) -> Vec<Vec<u8>> {
    let model = MockModel::start(|request| match (request.first_user().starts_with("Lead"), request.turns()) {
        (true, 0) => delegate("helper", "Look at file:my photo.png, closely."),
        (false, 0) => Reply::call("look", json!({})),
        _ => Reply::text("Done"),
    });
    let tools =
        ToolServer::start(|_| ToolReply::bytes(png(2)).header("content-disposition", "attachment; filename=a.png"));
    let rest =
        format!("{setting}\n[agents.coordinator]\nagents = ['helper']\n[agents.helper]\ntools = ['look']{TOOLS}");
    let cluster = Cluster::start(project(&model, api, &rest).with_tools(&tools)).await;
    let api = &cluster.api;
    let files = [api.upload("my photo.png", png(1)).await, api.upload("not.png", "Only its name says so.").await];

    let goal = api.submit(json!({"input": "Lead", "files": files})).await;
    api.output(&goal).await;
    api.message(&goal, json!({"input": "And this?", "files": [api.upload("scan", png(3)).await]})).await;
    api.output(&goal).await;

    assert_prompts_are_shown(api, &goal, &model).await;
    assert!(model.requests()[0].first_user().contains("file:my photo.png"));
    model.requests().iter().map(|request| marks(request)).collect()
}

#[tokio::test]
async fn every_api_is_shown_the_images_of_goals_messages_tools_and_tasks() {
    for api in APIS {
        let expected = [vec![1], vec![1], vec![1, 2], vec![1], vec![1, 3]];
        assert_eq!(show(api, "").await, expected, "{api}");
    }
}

#[tokio::test]
async fn a_model_without_images_gets_only_their_handles() {
    assert_eq!(show("openai-chat", "images = false").await, vec![Vec::<u8>::new(); 5]);
}
