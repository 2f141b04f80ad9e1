//! Servers' questions and tasks.

use super::*;

fn trip() -> Value {
    json!({"value": {"where": {"city": "Oslo"}, "who": {"name": "Ada"}}})
}

#[tokio::test]
async fn a_question_is_answered_after_every_process_was_restarted() {
    let port = free_port();
    let project = project(&format!(
        "[mcp.near]\ncommand = {:?}\ntrusted = true\napproval = false
         [mcp.far]\nurl = 'http://127.0.0.1:{port}/mcp'\napproval = false",
        peers::desk()
    ));
    let _server = serve(&project, &desk_at(port), port).await;
    let mut rig = Rig::start(project).await;
    let mut goals = Vec::new();
    for tool in ["far.book", "far.book", "near.quote", "near.book"] {
        goals.push(rig.submit(tool, json!({})).await);
        let request = rig.request(goals.last().unwrap(), RequestKind::Question).await;
        assert_has(&request.question.unwrap(), "where: Where to?\nwho: For whom?");
        assert_eq!(request.schema.unwrap()["properties"]["who"]["required"], json!(["name"]));
    }
    let [kept, declined, read, write] = &goals[..] else { unreachable!() };

    rig.cluster.restart_everything().await;
    rig.answer(kept, trip()).await;
    assert_eq!(rig.result(kept).await, "Booked Oslo for Ada");
    rig.answer(declined, json!({"approve": false})).await;
    assert_eq!(rig.result(declined).await, "Booked nothing");

    // The server on stdio was restarted too, and has lost the key to its `requestState`.
    rig.answer(read, trip()).await;
    assert_eq!(rig.result(read).await, "Quoted Oslo for Ada");
    rig.answer(write, trip()).await;
    assert_has(&rig.answer(write, json!({"value": true})).await, "Make the call again from its start");
    assert_eq!(rig.result(write).await, "Booked Oslo for Ada");
    assert_eq!((rig.done("Booked"), rig.done("Quoted"), rig.model.requests().len()), (2, 1, 8));
}

#[tokio::test]
async fn under_the_older_handshake_answering_makes_the_call_again() {
    let port = free_port();
    let project = project(&format!(
        "[mcp.near]\ncommand = {:?}\napproval = false\n[mcp.far]\nurl = 'http://127.0.0.1:{port}/mcp'\napproval = false",
        peers::everything("stdio")
    ));
    let _server = serve(&project, &peers::everything("streamableHttp"), port).await;
    let mut rig = Rig::start(project).await;
    let mut goals = Vec::new();
    for server in ["near", "far", "near"] {
        goals.push(rig.submit(&format!("{server}.trigger-elicitation-request"), json!({})).await);
        rig.request(goals.last().unwrap(), RequestKind::Question).await;
    }

    rig.cluster.restart_everything().await;
    for id in &goals[..2] {
        assert_has(&rig.answer(id, json!({"value": {"name": "Ada"}})).await, "Answering makes the call again");
        let result = rig.result(id).await;
        assert_has(&result, "Name: Ada");
        assert_has(&result, "Favorite Integer: 42");
    }
    rig.answer(&goals[2], json!({"approve": false})).await;
    assert_has(&rig.result(&goals[2]).await, "the call was not made again");
}

#[tokio::test]
async fn no_goal_gets_the_question_of_another_that_shares_its_server() {
    let rig = Rig::start(project(&format!("[mcp.odd]\ncommand = {:?}\neffect = 'read'", peers::unruly()))).await;
    let ask = async |about: &str| {
        let id = rig.submit("odd.ask", json!({"about": about})).await;
        assert_has(&rig.answer(&id, json!({"value": {"word": about}})).await, &format!("asks: {about}"));
        assert_eq!(rig.result(&id).await, about);
        assert_eq!(rig.task(&id).await.attempts, 2);
    };
    tokio::join!(ask("left"), ask("right"));
}

#[tokio::test]
async fn a_task_is_polled_by_any_worker_without_a_slot_or_a_turn() {
    let tables = format!("[mcp.desk]\ncommand = {:?}\napproval = false", peers::desk());
    let mut rig = Rig::with_workers(project(&tables), 0).await;
    rig.cluster.add_worker(&["--slots", "1"]);

    let (first, second) = (rig.submit("desk.render", json!({})).await, rig.submit("desk.render", json!({})).await);
    until("both tasks to be polled", async || rig.done("render") == 2 && rig.done("poll") >= 4).await;
    assert_eq!(rig.call("desk.save", json!({"text": "meanwhile"})).await, "Saved meanwhile");
    rig.cluster.workers.clear();
    rig.cluster.add_worker(&["--slots", "1"]);
    rig.cluster.project.write("drafted", "");

    assert_has(&rig.answer(&first, json!({"value": {"title": "Dawn"}})).await, "Which title?");
    assert_eq!(rig.result(&first).await, "Rendered Dawn");
    rig.answer(&second, json!({"approve": false})).await;
    assert_eq!(rig.result(&second).await, "The server's task failed: It needs a title.");
    assert_eq!((rig.done("render"), rig.model.requests().len()), (2, 6));
}
