//! Writes, and whether a failure says truly what became of them.

use muster_proto::FailureKind;
use rusqlite::Connection;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::postgres::{SHOP, Tool};
use super::server::Postgres;
use super::*;

const WRITER: &str = "sql.write = true\nsql.tables = ['orders']\nsql.max_rows = 1";
const COUNT: &str = "select count(*) from orders";

fn shop(more: &str) -> Postgres {
    Postgres::new(&format!("{SHOP} grant all on orders, orders_id_seq to ME; {more}"))
}

#[test]
fn a_writer_cannot_pass_for_a_reader() {
    for (settings, words) in [
        ("sql = { files = ['a.db'], write = true }\neffect = 'read'", "as the tool has `write = true`"),
        ("sql = { files = ['a.db', 'b.db'], write = true }", "exactly one SQLite file"),
        ("sql = { tables = ['a'] }", "does not apply to a goal's own files"),
        ("sql.postgres_env = 'postgres://me:hunter2@db/shop'", "never its value"),
    ] {
        let path = std::path::PathBuf::from("/muster.toml");
        let error = muster_config::Config::parse(&format!("[tools.t]\n{settings}"), path).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn postgres_commits_a_whole_statement_or_none_of_it() {
    let shop = shop("alter table orders add unique (item) deferrable initially deferred");
    let tool = Tool::new(&shop.url(), WRITER);
    assert_eq!(tool.call("update orders set usd = usd + 0.01").await.unwrap(), json!({"changed": 2}));
    let added = tool.call("insert into orders (item) values ('a'), ('b'), ('c') returning item").await.unwrap();
    assert_eq!(added, json!({"rows": [{"item": "a"}], "truncated": true}));
    for (sql, words) in [
        ("update orders set usd = 1 / (id - 2)", "division by zero"),
        ("insert into orders (item) values ('d'), ('lamp')", "already exists"),
        ("delete from salaries", "permission denied"),
        ("delete from orders; commit", "multiple commands"),
        ("truncate orders", "Send one SELECT"),
        ("alter role current_user password 'mine'", "Send one SELECT"),
        ("select * into stolen from orders", "permission denied"),
    ] {
        assert!(tool.refuses(sql, words).await.ends_with("Nothing was changed."));
    }
    let cut_off = "delete from orders returning pg_terminate_backend(pg_backend_pid()), pg_sleep(60)";
    tool.fails(cut_off, FailureKind::Unavailable, "Nothing was changed").await;
    let hasty = Tool::new(&shop.url(), &format!("{WRITER}\ntimeout = '3s'"));
    hasty.refuses("delete from orders returning pg_sleep(600)", "time limit of 3s. Nothing was changed").await;
    assert_eq!(shop.admin("select count(*), sum(usd) from orders"), "5|210.12");

    shop.admin("grant delete on salaries to ME; grant create on schema public to ME");
    assert!(tool.refuses(COUNT, "REVOKE ALL ON salaries").await.contains("REVOKE CREATE ON SCHEMA public"));
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_may_have_happened() {
    let shop = shop("");
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = shop.url().replace(&format!("localhost:{}", shop.port), &relay.local_addr().unwrap().to_string());
    let relay_until_committed = async {
        let mut client = relay.accept().await.unwrap().0;
        let mut server = TcpStream::connect(("127.0.0.1", shop.port)).await.unwrap();
        let (mut up, mut down) = ([0; 4096], [0; 4096]);
        loop {
            tokio::select! {
                Ok(count @ 1..) = client.read(&mut up) => server.write_all(&up[..count]).await.unwrap(),
                Ok(count @ 1..) = server.read(&mut down) => match down.windows(7).any(|tag| tag == b"COMMIT\0") {
                    true => return,
                    false => client.write_all(&down[..count]).await.unwrap(),
                },
            }
        }
    };
    let tool = Tool::new(&url, WRITER);
    tokio::join!(
        relay_until_committed,
        tool.fails("delete from orders", FailureKind::Uncertain, "may have been committed")
    );
    assert_eq!(shop.admin(COUNT), "0");
}

#[test]
fn sqlite_commits_a_whole_statement_or_none_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.db");
    let other = Connection::open(&path).unwrap();
    let schema = "create table orders (id integer primary key, item text unique, part_of references orders);
        create table audit (id); create index by_item on orders (lower(item));
        create trigger noted after insert on orders begin insert into audit values (new.id); end";
    other.execute_batch(schema).unwrap();
    let tables = Some(vec!["orders".to_owned()]);
    let settings = SqlSettings { files: vec![path], write: true, tables, max_rows: 1, ..SqlSettings::default() };
    let within =
        |timeout, sql: &str| run(&settings, &work(&[("new.csv", "item,n\nÉ,1\nb,2".as_bytes())], sql), timeout);
    let ask = |sql: &str| within(PATIENCE, sql);
    assert_eq!(ask("insert into orders (item) select item from new"), Ok(json!({"changed": 2})));
    let renamed = ask("update orders set item = item || '!' returning id");
    assert_eq!(renamed, Ok(json!({"rows": [{"id": 1}], "truncated": true})));

    let copy = folder.path().join("copy.db");
    for (sql, words) in [
        ("insert or fail into orders (item) values ('c'), ('b!')", "UNIQUE constraint failed"),
        ("update orders set part_of = 99 returning id", "FOREIGN KEY constraint failed"),
        ("delete from audit", "audit"),
        ("delete from new", "on the tool's own database"),
        ("drop table orders", "send one SELECT"),
        ("commit", "send one SELECT"),
        ("pragma writable_schema = on", "send one SELECT"),
        ("delete from orders; select 1", "send one SELECT"),
        (&format!("vacuum into '{}'", copy.display()), "VACUUM"),
    ] {
        assert_refused(ask(sql), words);
        assert_refused(ask(sql), "Nothing was changed.");
    }
    let endless = "with recursive n(i) as (select 1 union all select i + 1 from n) \
                   update orders set item = (select count(*) from n)";
    assert_refused(within(Duration::from_millis(200), endless), "time limit of 200ms. Nothing was changed.");
    // A reader keeps the commit from its lock.
    other.execute_batch("begin; select * from orders").unwrap();
    assert_refused(ask("delete from orders"), "locked the database. Nothing was changed.");
    let state = "select group_concat(item), count(part_of), (select count(*) from audit), \
                 (select * from pragma_integrity_check) from orders";
    let state: (String, u8, u8, String) = other.query_row(state, [], |row| row.try_into()).unwrap();
    assert_eq!((state, copy.exists()), (("É!,b!".to_owned(), 0, 2, "ok".to_owned()), false));
}
