#[path = "../../peers/smtp/mod.rs"]
mod smtp;

use crate::harness::*;

#[tokio::test]
async fn an_approved_mail_is_sent_once_even_if_the_server_hangs_up_on_it() {
    let server = smtp::Smtp::start("starttls", "planted-password");
    let mail = json!({"to": ["hangup@example.com"], "subject": "Sums", "text": "Here.", "attachments": ["file:a.csv"]});
    let model = MockModel::start(move |request| match request.turns() {
        0 => Reply::call("mail", mail.clone()),
        _ => Reply::text(request.last_result()),
    });
    let project = Project::new(&format!(
        "models.default = {{ base_url = '${{MODEL_URL}}', model = 'mock' }}
        agents.coordinator.tools = ['mail']
        tools.mail.mail = {{ {}, from = 'shop@example.com', username_env = 'LOGIN', password_env = 'PASSWORD' }}",
        server.settings()
    ));
    let project = project.with_model(&model).with_env("LOGIN", "shop").with_env("PASSWORD", "planted-password");
    let cluster = Cluster::start(project).await;
    let api = &cluster.api;

    let id = api.submit(json!({"input": "Mail it", "files": [api.upload("a.csv", "1,2\n").await]})).await;
    let approval = api.requests(&id, 1).await.remove(0);
    assert!(approval.kind == RequestKind::Approval && server.mails().is_empty());
    api.answer(&id, &approval.id, json!({"approve": true})).await;
    let is_unknown = |goal: &Goal| goal.requests.iter().any(|request| request.kind == RequestKind::OutcomeUnknown);
    let goal = api.goal_when(&id, is_unknown).await;
    api.answer(&id, &goal.requests[0].id, json!({"value": "It arrived."})).await;

    assert!(api.output(&id).await.contains("It arrived."));
    let [mail] = &server.mails()[..] else { panic!("not one mail") };
    assert!(mail["signed_in"] == true && mail["parts"][1] == json!(["text/csv", "a.csv", b"1,2\n"]), "{mail}");
}
