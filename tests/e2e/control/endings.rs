//! The ways for a run to end, other than at a limit or by a cancel.

use super::scene::*;
use crate::harness::*;

#[tokio::test]
async fn each_way_of_stopping_has_its_name() {
    let scene = Scene::start("[guards.never]\ntools = ['send']\nstop = 'Not on my watch.'").await;
    let (give_up, look) = (json!([["give_up", {"reason": "No way."}]]), json!([["look", {}]]));
    let question = json!([["ask_user", {"question": "Which?"}]]);
    for (turns, status, reason, words) in [
        (json!(["Done."]), Status::Completed, StopReason::Completed, "Done."),
        (json!([give_up]), Status::Stopped, StopReason::Impossible, "No way."),
        (json!([{"refuse": true}]), Status::Stopped, StopReason::Impossible, "declined"),
        (json!([question, give_up]), Status::Stopped, StopReason::MissingInformation, "No way."),
        (json!([[["pay", {"usd": 1}]], give_up]), Status::Stopped, StopReason::Denied, "No way."),
        (json!([[["send", {}]]]), Status::Stopped, StopReason::Guard, "Not on my watch."),
        (json!([{"error": true}]), Status::Failed, StopReason::Error, "not valid"),
        (vec![look; 20].into(), Status::Stopped, StopReason::NoProgress, "the same thing"),
    ] {
        let mut goal = scene.api.run(turns).await;
        if goal.status == Status::Waiting {
            goal = scene.settle(&goal, json!({"approve": false})).await;
        }
        assert_eq!((goal.status, goal.stop_reason), (status, Some(reason)), "{goal:#?}");
        assert_says(&goal, words);
    }
    assert_eq!(scene.called(), ["look"; 6]);
}

#[tokio::test]
async fn an_answer_counts_only_when_done_when_agrees() {
    let scene = Scene::start(example("[agents.filer]")).await;

    let goal = scene.api.run(json!({"agent": "filer", "input": ["claimed", [["file_report", {}]], "filed"]})).await;
    assert_eq!(goal.output.as_deref(), Some("filed"));
    assert!(scene.last_told().starts_with("The task is not done yet: this must hold"));

    let goal = scene.api.run(json!({"agent": "coder", "input": ["claimed", "fixed"]})).await;
    assert_eq!(goal.output.as_deref(), Some("fixed"));
    assert!(scene.last_told().contains("2 tests fail."));

    let goal = scene.api.run(json!({"agent": "coder", "input": vec!["claimed"; 20]})).await;
    assert_eq!(goal.stop_reason, Some(StopReason::NoProgress));
}
