//! `sql` on a goal's files and on a real PostgreSQL.

#[allow(dead_code, reason = "the worker's own tests use the rest")]
#[path = "../../../workers/src/tools/sql/tests/server.rs"]
mod server;

use crate::harness::*;
use server::{PASSWORD, Postgres};

const PROJECT: &str = r#"
[[agents.coordinator.steps]]
id = "due"
tool = "files"
args.query = "select sum(usd) as usd from refunds"

[[agents.coordinator.steps]]
id = "book"
tool = "ledger"
args.query = "insert into ledger values ({{ steps.due.rows[0].usd }}) returning usd"

[tools.files]
sql = {}

[tools.ledger]
sql = { postgres_env = "LEDGER", tables = ["ledger"], write = true }
"#;

#[tokio::test]
async fn a_sum_from_the_goals_files_is_written_to_postgres_once_it_is_approved() {
    let database = Postgres::new("create table ledger (usd numeric(9, 2)); grant select, insert on ledger to ME");
    let cluster = Cluster::start(Project::new(PROJECT).with_env("LEDGER", database.url())).await;
    let refunds = cluster.api.upload("refunds.csv", "item,usd\nlamp,0.1\ndoor,0.2\n").await;
    let broken = cluster.api.upload("broken.csv", "a,b\n\"1").await;
    let id = cluster.api.submit(json!({"input": "Book them", "files": [refunds, broken]})).await;

    let request = cluster.api.requests(&id, 1).await.remove(0);
    assert_eq!(database.admin("select count(*) from ledger"), "0");
    cluster.api.answer(&id, &request.id, json!({"approve": true})).await;

    assert_eq!(cluster.api.output(&id).await, r#"{"rows":[{"usd":"0.30"}]}"#);
    assert_eq!(database.admin("select usd from ledger"), "0.30");
    let events = format!("{:?}", cluster.api.events(&id).await);
    assert!(!events.contains(PASSWORD) && cluster.project.logs().values().all(|log| !log.contains(PASSWORD)));
}
