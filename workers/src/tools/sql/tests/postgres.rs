//! Reading from a real PostgreSQL.

use std::sync::Arc;

use muster_config::Config;
use muster_proto::{Failure, FailureKind};

use super::server::{PASSWORD, Postgres};
use super::*;
use crate::{Executor, ProjectExecutor};

pub(super) const SHOP: &str = "
    create table orders (id serial primary key, item text, usd numeric);
    insert into orders (item, usd) values ('lamp', 10.10), ('door', 200);
    create table salaries (name text, usd int); insert into salaries values ('boss', 987654);
    grant select on orders to ME;";

pub(super) struct Tool(ProjectExecutor);

impl Tool {
    /// `settings` are further lines of `[tools.t]`.
    pub(super) fn new(url: &str, settings: &str) -> Self {
        #[allow(deprecated, reason = "ring is the provider that Muster links")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let toml = format!("[tools.t]\nsql.postgres_env = 'DATABASE'\n{settings}");
        let config = Config::parse(&toml, std::path::PathBuf::from("/project/muster.toml")).unwrap();
        let url = url.to_owned();
        Self(ProjectExecutor::with_secrets(Arc::new(config), Box::new(move |_| Some(url.clone()))).unwrap())
    }

    pub(super) async fn call(&self, sql: &str) -> Result<Value, Failure> {
        let output = self.0.call_tool(ToolWork { tool: "t".to_owned(), ..work(&[], sql) }).await?;
        Ok(serde_json::from_str(&output.text).unwrap())
    }

    pub(super) async fn rows(&self, sql: &str) -> Value {
        self.call(sql).await.unwrap()["rows"].take()
    }

    pub(super) async fn fails(&self, sql: &str, kind: FailureKind, words: &str) -> String {
        let failure = self.call(sql).await.expect_err(sql);
        assert!(failure.kind() == kind && failure.message.contains(words), "{sql}: {failure:?}");
        assert!(!failure.message.contains(PASSWORD), "{failure:?}");
        failure.message
    }

    pub(super) async fn refuses(&self, sql: &str, words: &str) -> String {
        self.fails(sql, FailureKind::Permanent, words).await
    }
}

async fn until_sleepers(shop: &Postgres, count: &str) {
    let sleepers =
        "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()";
    let started = std::time::Instant::now();
    while shop.admin(sleepers) != count {
        assert!(started.elapsed() < PATIENCE, "waited in vain for {count} sleeping queries");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn values_keep_their_precision_and_rows_their_limit() {
    let shop = Postgres::new(&format!(
        "{SHOP} alter role ME set extra_float_digits = -9; alter role ME set datestyle = german"
    ));
    let tool = Tool::new(&shop.url(), "sql.max_rows = 2");
    let sql = r#"select 9223372036854775807 a, 12345678901234567890.1234567890 b, 0.1::float8 + 0.2 c, 'NaN'::float8 d,
        true e, null e, '\x00ff'::bytea f, timestamp '2024-01-02 03:04:05.678901' g, array[1, 2] h,
        '{"n": 1.00000000000000000001}'::jsonb i, 'é;''' j; -- done"#;
    let row = json!({"a": i64::MAX, "b": "12345678901234567890.1234567890", "c": 0.30000000000000004, "d": "NaN",
        "e": true, "e_2": null, "f": "00ff", "g": "2024-01-02 03:04:05.678901", "h": "{1,2}",
        "i": "{\"n\": 1.00000000000000000001}", "j": "é;'"});
    assert_eq!(tool.rows(sql).await, json!([row]));
    let both = json!({"rows": [{"usd": "10.10"}, {"usd": "200"}]});
    assert_eq!(tool.call("select usd from orders order by id").await.unwrap(), both);
    let endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n";
    assert_eq!(tool.call(endless).await.unwrap(), json!({"rows": [{"i": 1}, {"i": 2}], "truncated": true}));
    tool.refuses("select itme from orders", "Perhaps you meant to reference the column \"orders.item\"").await;
}

#[tokio::test]
async fn a_reader_changes_nothing_even_if_its_role_could() {
    let shop = Postgres::new(&format!(
        "{SHOP} grant all on orders to ME; grant create on schema public to ME;
         create function wipe() returns int language sql as 'delete from orders returning 1'"
    ));
    let tool = Tool::new(&shop.url(), "");
    for sql in [
        "delete from orders",
        "with gone as (delete from orders returning *) select * from gone",
        "select 1; commit; delete from orders",
        "select * into stolen from orders",
        "do $$ begin delete from orders; commit; end $$",
        "explain analyze delete from orders",
        "set transaction read write",
        "copy orders to stdout",
        "",
    ] {
        tool.refuses(sql, "only reads").await;
    }
    tool.refuses("select wipe()", "read-only transaction").await;
    tool.refuses("select set_config('transaction_read_only', 'off', true), wipe()", "before any query").await;
    // Before version 16 this does lift the mode, but nothing is ever committed.
    let _ = tool.call("select set_config('transaction_read_only', null, true), wipe()").await;
    tool.rows("select set_config('search_path', 'nowhere', false)").await;
    assert_eq!(tool.rows("select count(*) from orders").await, json!([{"count": 2}]));
    assert_eq!(shop.admin("select count(*) from pg_tables where schemaname = 'public'"), "2");
}

#[tokio::test]
async fn no_query_gets_past_the_list_of_tables() {
    let shop = Postgres::new(&format!(
        "{SHOP} create view staff as select name from salaries; create view pay as select * from salaries; analyze;
         create table log (day int) partition by list (day); create table log1 partition of log for values in (1);
         grant select on staff, log, log1 to ME"
    ));
    let tool = Tool::new(&shop.url(), "sql.tables = ['orders', 'public.staff', 'log']");
    assert_eq!(tool.rows("select * from staff").await, json!([{"name": "boss"}]));
    let server_file = format!("select pg_read_file('{}')", shop.certificate().display());
    for sql in [
        "select * from salaries",
        "select * from pay",
        "select count(*) from orders natural join (select name from salaries) s",
        "select query_to_xml('select * from sal' || 'aries', true, true, '')",
        "select table_to_xml('salaries', true, true, '')",
        "select set_config('role', 'admin', true)",
        "select set_config('session_authorization', 'admin', true)",
        "select * from pg_authid",
        &server_file,
    ] {
        tool.refuses(sql, "permission denied").await;
    }
    assert_eq!(tool.rows("select * from pg_stats where tablename = 'salaries'").await, json!([]));
}

#[tokio::test]
async fn a_role_that_can_do_too_much_is_refused_with_a_remedy_that_works() {
    let shop = Postgres::new(SHOP);
    let tool = Tool::new(&shop.url(), "sql.tables = ['orders']");
    for (mistake, remedy) in [
        ("grant select on salaries to ME", "REVOKE ALL ON salaries FROM shop"),
        ("grant select (usd) on salaries to public", "REVOKE ALL ON salaries FROM PUBLIC"),
        ("create view pay as select * from salaries; alter view pay owner to ME", "REVOKE ALL ON pay"),
        ("alter role ME noinherit; create role ME_hr role ME; grant select on salaries to ME_hr", "_hr;"),
        ("grant pg_read_all_data to ME", "REVOKE pg_read_all_data FROM"),
        ("grant pg_read_server_files to ME", "REVOKE pg_read_server_files FROM"),
        ("create role ME_root superuser role ME", "_root FROM"),
        ("alter role ME replication", "NOREPLICATION"),
        ("grant execute on function pg_read_file(text) to public", "FUNCTION pg_read_file(text) FROM PUBLIC"),
        ("create function top() returns int security definer language sql as 'select usd from salaries'", "top()"),
        ("revoke select on orders from ME", "GRANT SELECT ON orders TO"),
    ] {
        shop.admin(mistake);
        let message = tool.refuses("select 1", remedy).await;
        shop.admin(message.split_once('\n').unwrap().1);
        assert_eq!(tool.rows("select 1 n").await, json!([{"n": 1}]), "{mistake}");
    }
    shop.admin("grant execute on function top to ME");
    let accepting = Tool::new(&shop.url(), "sql.tables = ['orders']\nsql.functions = ['top']");
    assert_eq!(accepting.rows("select top()").await, json!([{"top": 987654}]));
    Tool::new(&shop.url(), "sql.tables = ['ordrs']").refuses("select 1", "lists ordrs, which the database").await;

    let unlisted = Tool::new(&shop.url(), "");
    shop.admin("create extension dblink");
    unlisted.refuses("select 1", "REVOKE EXECUTE ON FUNCTION dblink").await;
    shop.admin("drop extension dblink; grant usage on sequence orders_id_seq to ME");
    assert!(
        unlisted
            .call("select set_config('transaction_read_only', null, true), nextval('orders_id_seq')")
            .await
            .is_err()
    );
    assert_eq!(shop.admin("select last_value from orders_id_seq"), "2");
    shop.admin("alter role ME superuser");
    unlisted.refuses("select 1", "is a superuser").await;
}

#[tokio::test]
async fn a_timeout_or_a_cancel_stops_the_query_in_the_server() {
    let shop = Postgres::new("select");
    let sleep = "select set_config('statement_timeout', '0', false), pg_sleep(600)";
    Tool::new(&shop.url(), "timeout = '3s'").refuses(sleep, "time limit of 3s").await;
    until_sleepers(&shop, "0").await;

    let patient = Tool::new(&shop.url(), "timeout = '10m'");
    tokio::select! {
        ended = patient.call(sleep) => panic!("{ended:?}"),
        () = until_sleepers(&shop, "1") => {}
    }
    until_sleepers(&shop, "0").await;
}

#[tokio::test]
async fn tls_checks_the_certificate_and_no_failure_shows_the_password() {
    let shop = Postgres::new("select");
    let (url, trust) = (shop.url(), format!("sql.ca_file = '{}'", shop.certificate().display()));
    let is_secure = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
    assert_eq!(Tool::new(&url, &trust).rows(is_secure).await, json!([{"ssl": true}]));
    Tool::new(&format!("{url}?sslmode=require"), "").refuses(is_secure, "certificate").await;
    Tool::new(&url.replace("localhost", "127.0.0.1"), &trust).refuses(is_secure, "not valid for name").await;

    Tool::new(&url.replace(PASSWORD, "wrong"), "").refuses("select", "password authentication failed").await;
    Tool::new(&format!("{url}{PASSWORD}"), "").refuses("select", "[redacted]\" does not exist").await;
    Tool::new(&format!("{url}?{PASSWORD}=1"), "").refuses("select", "DATABASE, which is not a connection").await;
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let nowhere = format!("host=127.0.0.1 port={} user=u password={PASSWORD}", deaf.local_addr().unwrap().port());
    Tool::new(&nowhere, "").fails("select", FailureKind::Unreachable, "could not connect").await;
}
