//! Tables, results, guards and limits.

use std::fs;

use super::*;

const SPOILED: &str = "id,team,cost,opened\n1,a,2.5,2024-01-02\n2,b,about 7,2024-01-03\n3,a,4,2024-02-01\n";
const ENDLESS: &str = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n";

pub(super) fn sqlite_file(statements: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    rusqlite::Connection::open(file.path()).unwrap().execute_batch(statements).unwrap();
    fs::read(file.path()).unwrap()
}

#[test]
fn no_calculation_takes_a_bad_cell_for_zero() {
    for sql in [
        "select sum(cost) from data",
        "select avg(d.\"COST\") from t d",
        "select total(cost) over () from t",
        "select sum(cost * 2) from t",
        "select sum(round(cost, 2)) from t",
        "select sum(cast(cost as real)) from t",
        "select sum(coalesce(cost, 0) * id) from t",
        "select sum(x + 1) from (select cost as x from t)",
        "with c(a, b, x, d) as (select * from t) select sum(x) from c",
        "select max(cost) from t",
        "select count(*) from t where cost > 3",
    ] {
        assert_refused(ask(SPOILED, sql), "t.csv, line 3: \"about 7\" in column cost is not a number");
    }
    assert_refused(ask(SPOILED, "select sum(team) from t"), "line 2: \"a\" in column team");
    assert_refused(ask(SPOILED, "select opened - '2024-01-01' from t"), "line 2: \"2024-01-02\" in column opened");
}

#[test]
fn a_bad_cell_does_not_stop_queries_that_it_cannot_spoil() {
    for (sql, x) in [
        ("select sum(id) x from data -- cost * 2", json!(6)),
        ("select count(*) x from (select * from t) where opened >= '2024-01-03' and team != 'cost - 1'", json!(2)),
        ("select sum(cost) as x from t where team = 'a'", json!(6.5)),
        ("select sum(cost) as x from t where typeof(cost) != 'text'", json!(6.5)),
        ("select count(distinct cost) x from t", json!(3)),
        ("select id x, cost from t where cost = 'about 7' order by cost", json!(2)),
        ("select upper(cast(cost as text)) x from t where id = 2", json!("ABOUT 7")),
    ] {
        assert_eq!(ask(SPOILED, sql).map(|rows| rows[0]["x"].clone()), Ok(x), "{sql}");
    }
    assert_eq!(ask("n,end\n2,noon", "select case when n then n end * 2 x from t"), Ok(json!([{"x": 4}])));
}

#[test]
fn sums_are_exact_and_work_in_windows() {
    let sums = "select sum(a) s, avg(b) a, total(b) t, sum(distinct b) d, sum(null) n from t";
    let text = "a,b\n0.1,9\n0.2,9\n,\n,3\n";
    assert_eq!(ask(text, sums), Ok(json!([{"s": 0.3, "a": 7.0, "t": 21.0, "d": 12, "n": null}])));
    assert_eq!(
        ask(text, "select sum(b) over (rows 1 preceding) s from t"),
        Ok(json!([{"s": 9}, {"s": 18}, {"s": 12}]))
    );
    assert_refused(ask("a\n9223372036854775807\n1", "select sum(a) from t"), "too large");
}

#[test]
fn tables_are_named_after_their_files() {
    let database =
        sqlite_file("pragma journal_mode = wal; create table Tickets (Id integer); insert into Tickets values (7)");
    let csv = b"a\n1\n".as_slice();
    let files = [
        ("Q1 Report.csv", csv),
        ("q1-report.tsv", csv),
        ("2024.csv", csv),
        ("tickets.csv", csv),
        ("one.db", &database),
        ("two.db", &database),
    ];
    assert_eq!(
        ask_files(&files, "select group_concat(table_name || '.' || column_name, ' ') x from muster_columns"),
        Ok(json!([{"x": "Tickets.Id two_Tickets.Id q1_report.a q1_report_2.a _2024.a tickets_2.a"}]))
    );
    assert_eq!(
        ask_files(&files, "select * from tickets, two_tickets, _2024"),
        Ok(json!([{"Id": 7, "Id_2": 7, "a": 1}]))
    );
    assert_refused(ask_files(&files, "select * from data"), "no such table: data. The tables are Tickets(Id), ");
    assert_eq!(ask_files(&files[3..5], "select * from data"), Ok(json!([{"a": 1}])));
    assert_eq!(ask_files(&files[4..5], "select * from data"), Ok(json!([{"Id": 7}])));
    assert_eq!(ask_files(&[("data.csv", csv)], "select * from data"), Ok(json!([{"a": 1}])));
}

#[test]
fn sqlite_files_get_the_same_care() {
    let database = sqlite_file(
        "create table t (cost real, imported text); insert into t values (1.5, '2.5'), ('?', ''), (null, '3');
         create view v as select avg(imported) a from t;
         create virtual table notes using fts5(body); insert into notes values ('printer on fire')",
    );
    let ask = |sql| ask_files(&[("x.db", &database)], sql);
    for sql in ["select sum(cost) from t", "select sum(cost * 2) from t"] {
        assert_refused(ask(sql), "x.db, table t, rowid 2: \"?\" in column cost is not a number");
    }
    assert_eq!(ask("select a from v"), Ok(json!([{"a": 2.75}])));
    assert_eq!(ask("select count(*) n from notes where notes match 'fire'"), Ok(json!([{"n": 1}])));
    assert_eq!(ask("select sum(value) s, x'00ff' b from json_each('[1, 2]')"), Ok(json!([{"s": 3, "b": "00ff"}])));
    assert_eq!(ask("pragma table_info(t)").unwrap()[1]["name"], "imported");
    assert_refused(ask_files(&[("cut.db", &database[..200])], "select 1"), "cannot read cut.db");
}

#[test]
fn nothing_can_be_written() {
    let folder = tempfile::tempdir().unwrap();
    let (path, other) = (folder.path().join("it's 100% a?.db"), folder.path().join("other.db"));
    let original = sqlite_file("create table t (a); insert into t values (1)");
    fs::write(&path, &original).unwrap();
    let settings = SqlSettings { files: vec![path.clone()], ..SqlSettings::default() };
    let ask = |sql: &str| run(&settings, &work(&[("c.csv", b"a\n1")], sql), PATIENCE);
    assert_eq!(ask("select a from t; -- done"), Ok(json!({"rows": [{"a": 1}]})));
    for sql in [
        "delete from t",
        "update c set a = 2 returning a",
        "with x as (select 2) insert into t select * from x",
        "drop table t",
        "create temp table u (a)",
        "pragma query_only = off",
        "pragma hard_heap_limit = 1",
        "begin",
        "vacuum",
        "select 1; delete from t",
        &format!("attach '{}' as other", other.display()),
        &format!("vacuum into '{}'", other.display()),
    ] {
        assert_refused(ask(sql), "only reads");
    }
    assert_refused(ask(&format!("select load_extension('{}')", other.display())), "not authorized");
    assert_eq!(fs::read(path).unwrap(), original);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn mistakes_are_explained() {
    let tables = "The tables are t(id, team, cost, opened); data is t.";
    assert_refused(ask(SPOILED, "select price from data"), &format!("no such column: price. {tables}"));
    assert_refused(ask(SPOILED, "select \"price\" from data"), "no such column");
    assert_refused(ask(SPOILED, " "), "the query is empty");
    let unattached = ToolWork { files: Vec::new(), ..work(&[("a.csv", b"")], "select 1") };
    assert_refused(run(&SqlSettings::default(), &unattached, PATIENCE), "\"file:a.csv\" is not the handle");
    let folder = tempfile::tempdir().unwrap();
    let settings = SqlSettings { files: vec![folder.path().join("gone.csv")], ..SqlSettings::default() };
    assert_refused(run(&settings, &work(&[], "select 1"), PATIENCE), "gone.csv: No such file");
}

#[test]
fn results_have_limits() {
    let ask = |max_rows| {
        run(
            &SqlSettings { max_rows, ..SqlSettings::default() },
            &work(&[("t.csv", b"a\n1\n2")], "select a from t"),
            PATIENCE,
        )
    };
    assert_eq!(ask(2), Ok(json!({"rows": [{"a": 1}, {"a": 2}]})));
    assert_eq!(ask(1), Ok(json!({"rows": [{"a": 1}], "truncated": true})));
    assert_refused(ask_files(&[], "select zeroblob(100000000)"), "over 64 MiB");
}

/// A runtime waits for its blocking threads when it is dropped, so this ends only if the queries do.
#[test]
fn an_endless_query_stops_at_its_time_limit_or_when_dropped() {
    let (settings, work, moment) = (SqlSettings::default(), work(&[], ENDLESS), Duration::from_millis(100));
    assert_refused(run(&settings, &work, moment), "time limit of 100ms");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let dropped = async { tokio::time::timeout(moment, crate::tools::sql::query(&settings, &work, PATIENCE)).await };
    assert!(runtime.block_on(dropped).is_err());
}

#[test]
fn case_is_changed_in_every_alphabet() {
    let sql = "select lower(kind) l, upper(kind) u, count(*) n from data group by 1";
    let rows = json!([{"l": null, "u": null, "n": 1}, {"l": "rückgabe", "u": "RÜCKGABE", "n": 2}]);
    assert_eq!(ask("id,kind\n1,Rückgabe\n2,RÜCKGABE\n3,\n", sql), Ok(rows));
    assert_eq!(ask_files(&[], "select lower(12) a, upper(2.0) b"), Ok(json!([{"a": "12", "b": "2.0"}])));
}

#[test]
fn the_catalog_keeps_the_currency_that_was_taken_off() {
    let currencies = ask("a,b,c\n$1.50,2 EUR,3\n", "select currency c from muster_columns");
    assert_eq!(currencies, Ok(json!([{"c": "$"}, {"c": "€"}, {"c": null}])));
}
