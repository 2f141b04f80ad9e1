use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use muster_proto::WorkspaceFile;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::workspace::{changed, workspace};
use super::{Project, file};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

fn in_workspace() -> Project {
    Project::new("tools.t.files = {}")
}

/// The root is `docs`, and `private` lies beside it.
fn in_root() -> Project {
    let project = Project::new("tools.t.files.roots = ['docs']\ntools.two.files.roots = ['docs', 'a/src']");
    ["docs", "a/src"].iter().for_each(|root| fs::create_dir_all(project.folder.path().join(root)).unwrap());
    fs::write(project.folder.path().join("private"), "the private text").unwrap();
    project
}

/// An error begins with `!`.
async fn said(project: &Project, tool: &str, arguments: Value, files: &[WorkspaceFile]) -> String {
    let output = project.call_on(tool, arguments, files).await;
    if output.is_error { format!("!{}", output.text) } else { output.text }
}

#[tokio::test]
async fn pages_add_up_to_the_file_even_with_a_very_long_line() {
    let text = format!("{}{}\nend", "line\n".repeat(30_000), "é".repeat(70_000));
    let (project, files) = (in_workspace(), workspace(&[("a", text.as_bytes())]));
    let go_on = regex::Regex::new(r"Go on with line (\d+)(?:, column (\d+))?").unwrap();
    let (mut whole, mut next) = (String::new(), Some((1, 1)));
    while let Some((line, column)) = next {
        let page = said(&project, "t.read", json!({"path": "a", "line": line, "column": column}), &files).await;
        assert!(page.len() < muster_proto::limits::RESULT_PAGE_BYTES);
        let (part, note) = page.rsplit_once("\n[").unwrap();
        let number = |found: Option<regex::Match<'_>>| found.map_or(1, |found| found.as_str().parse().unwrap());
        next = go_on.captures(note).map(|found| (number(found.get(1)), number(found.get(2))));
        whole.extend([part, if next.is_some_and(|(_, column)| column == 1) { "\n" } else { "" }]);
    }
    assert!(whole == text);
    let two = said(&project, "t.read", json!({"path": "file:a", "line": 2, "lines": 2}), &files).await;
    assert_eq!(two, "line\nline\n[Lines 2 to 3 of 30002. Go on with line 4.]");
}

#[tokio::test]
async fn it_says_why_a_file_cannot_be_read_and_shows_an_image() {
    let (project, files) = (in_workspace(), workspace(&[("d/notes.txt", b"hi"), ("b", b"\0\x01"), ("d/p.png", PNG)]));
    for (path, expected) in [
        ("./d//x/../notes.txt", "hi"),
        ("d/note.txt", "!There is no file `d/note.txt`. Did you mean `d/notes.txt`?"),
        ("d", "!`d` is a folder, not a file."),
        ("b", "!`b` is not text, but 2 bytes of binary data."),
        ("d/../../b", "!`d/../../b` leads outside. Give a relative path that stays inside."),
    ] {
        assert_eq!(said(&project, "t.read", json!({"path": path}), &files).await, expected);
    }
    let shown = project.call_on("t.read", json!({"path": "d/p.png"}), &files).await.changes.remove(0);
    assert_eq!((&shown.base_hash, shown.content.as_deref()), (&files[2].hash, Some(PNG)));

    let rooted = in_root();
    fs::write(rooted.folder.path().join("docs/p.png"), PNG).unwrap();
    assert_eq!(rooted.call_on("t.read", json!({"path": "p.png"}), &[]).await.files, [file("p.png", PNG)]);
}

#[tokio::test]
async fn lists_and_searches_are_filtered_and_paged() {
    let names: Vec<String> = (0..600).map(|number| format!("many/{number:03}.log")).collect();
    let mut files: Vec<(&str, &[u8])> = names.iter().map(|name| (name.as_str(), &b"hit\n"[..])).collect();
    files.extend([("a.rs", &b"one\r\nTwo hit\r\n"[..]), ("src/b.rs", b"two"), ("src/c.bin", b"two\0")]);
    let (project, files) = (in_workspace(), workspace(&files));
    let ask = async |tool, arguments| said(&project, tool, arguments, &files).await;
    assert_eq!(ask("t.list", json!({})).await, "many/ (600 files)\nsrc/ (2 files)\na.rs (14 bytes)");
    assert_eq!(ask("t.list", json!({"glob": "*.rs"})).await, "a.rs (14 bytes)\nsrc/b.rs (3 bytes)");
    assert!(
        ask("t.list", json!({"path": "many"}))
            .await
            .ends_with("499.log (4 bytes)\n[There are more. Go on with skip 500.]")
    );
    assert_eq!(ask("t.list", json!({"path": "many", "skip": 599})).await, "many/599.log (4 bytes)");
    assert_eq!(ask("t.search", json!({"pattern": "(?i)^two"})).await, "a.rs:2: Two hit\nsrc/b.rs:1: two");
    assert_eq!(ask("t.search", json!({"pattern": "hit$", "skip": 600})).await, "many/599.log:1: hit");
    assert_eq!(ask("t.search", json!({"pattern": "hit", "path": "src"})).await, "No line matches.");
    assert!(ask("t.search", json!({"pattern": "("})).await.ends_with("unclosed group"));
}

#[tokio::test]
async fn an_edit_that_matches_never_or_twice_says_where_to_look() {
    let (project, files) = (in_workspace(), workspace(&[("a", b"if a:\n\tgo()\nif b:\n\tgo()\nxxx\n")]));
    let edit = |old: &str, all: bool| json!({"path": "a", "old": old, "new": "run()", "all": all});
    for (old, expected) in [
        ("go()", "`old` occurs 2 times, at lines 2, 4. Add some"),
        ("xx", "`old` occurs 2 times"),
        ("if b:\n    go()", "The nearest is at line 3, so mind the spacing:\nif b:\n\tgo()"),
        ("stop()", "Read the file again"),
        ("", "`old` is empty"),
    ] {
        let answer = said(&project, "t.edit", edit(old, false), &files).await;
        assert!(answer.starts_with("!`a` was not changed") && answer.contains(expected), "{answer}");
    }
    let output = project.call_on("t.edit", edit("go()", true), &files).await;
    assert_eq!(changed(&output), [("a", Some("if a:\n\trun()\nif b:\n\trun()\nxxx\n"))]);
    assert_eq!((&*output.text, &output.changes[0].base_hash), ("Edited `a` at lines 2, 4.", &files[0].hash));
    let beneath = said(&project, "t.write", json!({"path": "a/b", "content": ""}), &files).await;
    assert_eq!(beneath, "!`a` is a file, not a folder.");
}

#[tokio::test]
async fn a_file_stays_saved_as_it_was() {
    let project = in_root();
    let path = project.folder.path().join("docs/a.txt");
    let ways: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.chars().map(|letter| letter as u8).collect(),
    ];
    symlink("a.txt", path.with_file_name("link")).unwrap();
    for saved in ways {
        fs::write(&path, saved("café\ntea\n")).unwrap();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o751)).unwrap();
        assert_eq!(said(&project, "t.read", json!({"path": "a.txt"}), &[]).await, "café\ntea\n");
        said(&project, "t.edit", json!({"path": "link", "old": "é\ntea", "new": "é\nthé\nmilk"}), &[]).await;
        assert_eq!(fs::read(&path).unwrap(), saved("café\nthé\nmilk\n"));
        said(&project, "t.write", json!({"path": "a.txt", "content": "à\nb"}), &[]).await;
        assert_eq!(fs::read(&path).unwrap(), saved("à\nb"));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o751);
    }
    let listed = said(&project, "t.list", json!({}), &[]).await;
    assert_eq!(listed, "a.txt (3 bytes)\nlink (a link or a special file)");
}

#[tokio::test]
async fn no_path_or_link_leaves_a_root() {
    let project = in_root();
    let (top, root) = (project.folder.path(), project.folder.path().join("docs"));
    symlink("../private", root.join("relative")).unwrap();
    symlink(top.join("private"), root.join("absolute")).unwrap();
    symlink("..", root.join("up")).unwrap();
    symlink("../new", root.join("dangling")).unwrap();
    let absolute = top.join("private").display().to_string();
    for path in ["../private", &absolute, "relative", "absolute", "up/private", "up/new", "up/b/new", "dangling", "up"]
    {
        let arguments = json!({"path": path, "pattern": "text", "content": "x", "old": "text", "new": "x"});
        for tool in ["t.read", "t.list", "t.search", "t.write", "t.edit"] {
            let answer = said(&project, tool, arguments.clone(), &[]).await;
            assert!(answer.starts_with('!') && answer.contains("leads outside"), "{tool} {path}: {answer}");
        }
    }
    assert_eq!(said(&project, "t.search", json!({"pattern": "text"}), &[]).await, "No line matches.");
    assert_eq!(fs::read_to_string(top.join("private")).unwrap(), "the private text");
    assert_eq!(fs::read_dir(top).unwrap().count(), 3);

    assert!(std::process::Command::new("mkfifo").arg(root.join("pipe")).status().unwrap().success());
    assert!(said(&project, "t.read", json!({"path": "pipe"}), &[]).await.contains("not a regular file"));
}

#[tokio::test]
async fn several_roots_go_by_their_names_and_parallel_edits_lose_nothing() {
    let project = in_root();
    let lines = |mark: &str| (0..20).map(|number| format!("{mark}{number};\n")).collect::<String>();
    let created = said(&project, "two.write", json!({"path": "src/new/a", "content": lines("old")}), &[]).await;
    assert_eq!(created, "Created `src/new/a`.");
    let edit = |number| json!({"path": "src/new/a", "old": format!("old{number};"), "new": format!("new{number};")});
    futures_util::future::join_all((0..20).map(|number| project.call_on("two.edit", edit(number), &[]))).await;
    assert_eq!(fs::read_to_string(project.folder.path().join("a/src/new/a")).unwrap(), lines("new"));
    assert_eq!(said(&project, "two.list", json!({}), &[]).await, "docs/\nsrc/\nsrc/new/\nsrc/new/a (130 bytes)");
    assert_eq!(
        said(&project, "two.read", json!({"path": "a"}), &[]).await,
        "!A path begins with one of `docs`, `src`."
    );
}

#[test]
fn an_edit_keeps_every_byte_around_it_however_line_ends_are_mixed() {
    let (project, runtime) = (in_workspace(), tokio::runtime::Runtime::new().unwrap());
    let config = ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(6), ..ProptestConfig::default() };
    let lines = "(é|a|\n|\r\n){0,8}";
    proptest!(config, |(before in lines, inside in lines, after in lines, end in "(\n|\r\n)?")| {
        let old = format!("<{inside}>{end}");
        let files = workspace(&[("a", format!("{before}{old}{after}").as_bytes())]);
        let edit = json!({"path": "a", "old": old.replace('\r', ""), "new": "x"});
        let (output, expected) = (runtime.block_on(project.call_on("t.edit", edit, &files)), format!("{before}x{after}"));
        prop_assert_eq!(changed(&output), [("a", Some(&*expected))]);
    });
}
