//! Which tables a query over files can reach: the tool's list, and the goal's workspace.

use muster_proto::WorkspaceFile;

use super::queries::sqlite_file;
use super::*;

fn in_workspace(settings: &SqlSettings, files: &[(&str, &[u8])], sql: &str) -> Result<Value, String> {
    let file = |&(path, content): &(&str, &[u8])| WorkspaceFile {
        path: path.to_owned(),
        content: content.to_vec().into(),
        ..WorkspaceFile::default()
    };
    let work = ToolWork { workspace: files.iter().map(file).collect(), ..work(&[], sql) };
    run(settings, &work, PATIENCE).map(|result| result["rows"].clone())
}

#[test]
fn no_query_gets_past_the_list_of_tables() {
    let folder = tempfile::tempdir().unwrap();
    let files = ["crm.db", "second.db", "keys.csv"].map(|name| folder.path().join(name));
    let database = sqlite_file(
        "create table orders (id); insert into orders values (1);
         create table salaries (id integer primary key autoincrement, name, usd); create index by_usd on salaries (usd);
         insert into salaries values (1, 'boss', 987654); create view staff as select name from salaries;
         create virtual table notes using fts5(body); insert into notes values ('on fire');
         create virtual table diary using fts5(body); insert into diary values ('987654'); analyze",
    );
    for (path, content) in files.iter().zip([&database[..], &database, b"key,n\n987654,1"]) {
        std::fs::write(path, content).unwrap();
    }
    let listing = |tables: &[&str]| SqlSettings {
        files: files.to_vec(),
        tables: Some(tables.iter().map(|&name| name.to_owned()).collect()),
        ..SqlSettings::default()
    };
    let settings = listing(&["Orders", "staff", "notes"]);
    let ask = |sql| in_workspace(&settings, &[("salaries.csv", b"a\n5")], sql);
    let allowed =
        "select * from orders, staff, notes('fire'), salaries_2, (select count(*) n from staff, json_each('[1]'))";
    assert_eq!(ask(allowed), Ok(json!([{"id": 1, "name": "boss", "body": "on fire", "a": 5, "n": 1}])));
    let catalog = ask("select group_concat(table_name) t from muster_columns");
    assert_eq!(catalog, Ok(json!([{"t": "notes,orders,staff,salaries_2"}])));
    for sql in [
        "select usd from salaries",
        "select count(*) from 'SALARIES'",
        "select count(*) from (select 987654 usd) natural join salaries",
        "with staff as (select * from salaries) select * from staff",
        "select * from second_salaries",
        "select * from diary_content",
        "select * from keys",
    ] {
        assert_refused(ask(sql), "is not among this tool's tables");
    }
    for sql in [
        "select * from main.keys",
        "select * from main.salaries",
        "select * from data",
        "select sql from sqlite_temp_master",
        "select * from sqlite_stat4",
        "select * from dbstat",
        "select * from pragma_database_list",
        "select * from pragma_table_list",
        "pragma table_info(salaries)",
    ] {
        assert!(ask(sql).is_err_and(|message| !message.contains("usd")), "{sql}");
    }
    let samples = "select count(*) n from (select 'salaries' tbl) natural join sqlite_stat4";
    assert_eq!(ask(samples), Ok(json!([{"n": 0}])));
    assert_refused(in_workspace(&listing(&["ordrs"]), &[], "select 1"), "`tables` lists \"ordrs\"");
}

#[test]
fn the_goals_files_are_tables_and_only_those_that_are_used_matter() {
    let database = sqlite_file("create table people (id); insert into people values (7); create table notes (wrong)");
    let files: [(&str, &[u8]); 7] = [
        ("out/Q1.CSV", b"id,cost\n7,2.5"),
        ("cost.csv", b"a,b\n1,2\nTotal,99\n"),
        ("cut.db", &database[..200]),
        ("db/crm", &database),
        ("notes.csv", b"right\n1"),
        ("photo.png", b"\x89PNG\0"),
        ("readme.txt", b"a,b\n1,2"),
    ];
    let ask = |sql| in_workspace(&SqlSettings::default(), &files, sql);
    assert_eq!(ask("select cost from out_q1 join people using (id)"), Ok(json!([{"cost": 2.5}])));
    assert_eq!(ask("select * from people, notes"), Ok(json!([{"id": 7, "right": 1}])));
    let catalog = ask("select group_concat(distinct table_name) t from muster_columns");
    assert_eq!(catalog, Ok(json!([{"t": "db_crm_notes,people,notes,out_q1"}])));
    assert_eq!(ask("pragma table_info(out_q1)").unwrap()[1]["name"], "cost");
    assert_refused(ask("select * from cost"), "cost.csv, line 3");
    assert_refused(ask("select * from muster_columns, cost"), "cost.csv, line 3");
    assert_refused(ask("select * from readme"), "cannot read cut.db");
    assert_refused(ask("select * from data"), "no such table: data");
    // The columns of a file that was loaded would be listed.
    assert_refused(ask("select x from notes"), "are notes(right), cost, out_q1, those of cut.db, those of db/crm.");
}

#[test]
fn data_is_the_only_file_and_the_tools_own_comes_first() {
    let (plain, csv) = (SqlSettings::default(), ("a/b.csv", b"n\n1".as_slice()));
    assert_eq!(in_workspace(&plain, &[csv, ("x.txt", b"hi")], "select * from data"), Ok(json!([{"n": 1}])));
    let database = sqlite_file("create table t (n); insert into t values (2)");
    assert_eq!(in_workspace(&plain, &[("x.db", &database)], "select * from data"), Ok(json!([{"n": 2}])));
    let own = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&own, "n\n3").unwrap();
    let settings = SqlSettings { files: vec![own.path().to_owned()], ..plain };
    assert_eq!(in_workspace(&settings, &[csv], "select * from data, a_b"), Ok(json!([{"n": 3, "n_2": 1}])));
}
