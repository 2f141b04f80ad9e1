mod fuzz;
mod pdf;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;

use muster_config::DocumentsSettings;
use muster_proto::ToolWork;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Documents, passages};
use crate::tools::Tool;

struct Shelf {
    root: tempfile::TempDir,
    tool: Documents,
}

impl Shelf {
    fn new(files: &[(&str, &[u8])]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("docs");
        fs::create_dir(&folder).unwrap();
        let shelf = Self { root, tool: Documents::new(&DocumentsSettings { folder }, Duration::from_secs(120)) };
        files.iter().for_each(|(path, content)| shelf.write(path, content));
        shelf
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join("docs").join(path)
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    async fn call(&self, member: &str, arguments: Value) -> Result<Value, String> {
        let work = ToolWork { tool: format!("docs.{member}"), arguments: arguments.to_string(), ..ToolWork::default() };
        self.tool.call(work).await.map(|output| output.text.parse().unwrap()).map_err(|failure| failure.message)
    }

    async fn search(&self, query: &str) -> Value {
        self.call("rag_search", json!({"query": query})).await.unwrap()["results"].take()
    }

    async fn cited(&self, query: &str) -> Vec<String> {
        let found = self.search(query).await;
        found.as_array().unwrap().iter().map(|passage| passage["citation"].as_str().unwrap().to_owned()).collect()
    }

    /// All of them: the path of each, and words of its problem.
    async fn assert_problems(&self, expected: &[(&str, &str)]) {
        let status = self.call("document_status", json!({})).await.unwrap();
        let problems = status["problems"].as_array().unwrap();
        let fits = |(found, (path, words)): (&Value, &(&str, &str))| {
            found["path"] == *path && found["problem"].as_str().unwrap().contains(words)
        };
        assert!(problems.len() == expected.len() && problems.iter().zip(expected).all(fits), "{status:#}");
    }
}

const POLICY: &str = "---\ntitle: x\n---\n# Returns\n\n## Refunds\n\nRefunds take 14 days.\n```sh\n# no heading\n```\n\n\
    Exchanges\n---------\nSwap a café size.\n";

#[tokio::test]
async fn each_format_is_cited_by_its_own_kind_of_place() {
    let text = format!("{}\n\nThe boiler is in the cellar.\n", "filler ".repeat(150));
    let html = b"<meta charset=latin1><script>cellar</script><h1>Trips</h1><h2><a href=#h>Hotels</a></h2><p>Book a ch\xe2teau.";
    let shelf = Shelf::new(&[("hr/policy.md", POLICY.as_bytes()), ("house.TXT", text.as_bytes()), ("hr2.html", html)]);
    let swap = json!({"citation": "hr/policy.md, lines 13-15 (Returns > Exchanges)", "path": "hr/policy.md",
        "lines": [13, 15], "heading": "Returns > Exchanges", "text": "Exchanges\n---------\nSwap a café size."});
    assert_eq!(shelf.search("cafe").await, json!([swap]));
    assert_eq!(shelf.cited("how long does a refund take?").await, ["hr/policy.md, lines 4-11 (Returns > Refunds)"]);
    assert_eq!(shelf.cited("cellar").await, ["house.TXT, line 3"]);
    assert_eq!(shelf.cited("château").await, ["hr2.html (Trips > Hotels)"]);
    let within = shelf.call("rag_search", json!({"query": "swap boiler hotel", "path": "./hr/"})).await.unwrap();
    assert_eq!(within, json!({"results": [swap]}));

    let windows = format!("\u{feff}{}", POLICY.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [windows.into_bytes(), wide, POLICY.replace('\n', "\r").replace("café", "\x1b[32mcafé").into_bytes()]
    {
        shelf.write("hr/policy.md", content);
        assert_eq!(shelf.search("cafe").await, json!([swap]));
    }
}

#[tokio::test]
async fn changed_new_and_deleted_files_are_noticed() {
    let shelf = Shelf::new(&[("a.txt", b"apple"), ("b.txt", b"berry")]);
    assert_eq!(shelf.cited("apple berry").await.len(), 2);
    let modified = fs::metadata(shelf.path("a.txt")).unwrap().modified().unwrap();
    shelf.write("a.txt", "mango");
    fs::File::open(shelf.path("a.txt")).unwrap().set_modified(modified).unwrap();
    fs::remove_file(shelf.path("b.txt")).unwrap();
    shelf.write("new/c.md", "cherry");
    assert_eq!(shelf.search("apple berry").await, json!([]));
    assert_eq!(shelf.cited("mango cherry").await, ["a.txt, line 1", "new/c.md, line 1"]);
    fs::remove_dir_all(shelf.path("")).unwrap();
    assert!(shelf.call("list_documents", json!({})).await.unwrap_err().contains("cannot read the folder"));
}

#[tokio::test]
async fn nothing_outside_the_folder_is_read() {
    let shelf = Shelf::new(&[("in.txt", b"public"), ("../out/key.txt", b"secret"), (".git/a.txt", b"secret")]);
    for (link, target) in [
        ("absolute.txt", shelf.root.path().join("out/key.txt")),
        ("alias.txt", "in.txt".into()),
        ("circle", ".".into()),
        ("door", "../out".into()),
        ("through.txt", "door/key.txt".into()),
        ("up.txt", "../out/key.txt".into()),
    ] {
        symlink(target, shelf.path(link)).unwrap();
    }
    assert!(std::process::Command::new("mkfifo").arg(shelf.path("pipe.txt")).status().unwrap().success());
    assert_eq!(shelf.cited("secret public").await, ["alias.txt, line 1", "in.txt, line 1"]);
    let (out, odd) = ("leads out of the folder", "not a regular file");
    let problems = [
        ("absolute.txt", out),
        ("circle", odd),
        ("door", out),
        ("pipe.txt", odd),
        ("through.txt", out),
        ("up.txt", out),
    ];
    shelf.assert_problems(&problems).await;
    let outside = shelf.call("rag_search", json!({"query": "secret", "path": "../out"})).await;
    assert!(outside.unwrap_err().contains("there is no document"));
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_reported_and_stops_no_other() {
    let deep = "<div>".repeat(10_000);
    let files: [(&str, &[u8]); 6] = [
        ("a.docx", b"PK"),
        ("b.html", deep.as_bytes()),
        ("c.md", b" \n"),
        ("d.txt", b"one\ncaf\xe9"),
        ("e.txt", b""),
        ("f.txt", b"fine"),
    ];
    let shelf = Shelf::new(&files);
    fs::File::create(shelf.path("e.txt")).unwrap().set_len(65 << 20).unwrap();
    let problems =
        [("a.docx", "its name"), ("b.html", "256"), ("c.md", "no text"), ("d.txt", "line 2"), ("e.txt", "64 MiB")];
    shelf.assert_problems(&problems).await;
    assert_eq!(
        shelf.call("list_documents", json!({})).await,
        Ok(json!({"documents": [{"path": "f.txt", "passages": 1}]}))
    );
}

#[tokio::test]
async fn a_call_does_not_wait_out_its_time_for_indexing_and_lists_come_in_pages() {
    let mut shelf = Shelf::new(&[]);
    (0..250).for_each(|number| shelf.write(&format!("{number:03}.txt"), "text"));
    let patience = std::mem::replace(&mut shelf.tool.patience, Duration::from_millis(50));
    let under_way = shelf.tool.refreshed.clone().lock_owned().await;
    assert!(shelf.call("rag_search", json!({"query": "text"})).await.unwrap()["incomplete"].is_string());
    drop(under_way);
    shelf.tool.patience = patience;
    let first = shelf.call("list_documents", json!({})).await.unwrap();
    let second = shelf.call("list_documents", json!({"after": first["next"]})).await.unwrap();
    let count = |page: &Value| page["documents"].as_array().unwrap().len();
    assert_eq!((count(&first), count(&second), second.get("next"), first.get("incomplete")), (200, 50, None, None));
}

#[test]
fn results_are_untrusted_by_default() {
    let config = muster_config::Config::parse("tools.d.documents.folder = 'x'", PathBuf::from("/muster.toml")).unwrap();
    let tools = ["d.rag_search", "d.list_documents", "d.document_status"].map(|name| &config.definitions.tools[name]);
    assert!(tools.iter().all(|tool| tool.untrusted && tool.effect == muster_proto::EffectClass::Read));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: proptest::test_runner::RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn passages_hold_all_of_a_text_and_their_lines_hold_them(
        lines in prop::collection::vec("|#{1,7} [aé ]{0,9}#?|`{3}|-{3}|[a 語]{0,900}|語{600}", 0..30),
    ) {
        let ink = |text: &str| text.split_whitespace().collect::<String>();
        let passages = passages::of_markdown(&lines.join("\n"));
        prop_assert_eq!(passages.iter().map(|passage| ink(&passage.text)).collect::<String>(), ink(&lines.concat()));
        for passage in passages {
            let (first, last) = passage.lines.unwrap();
            prop_assert!(ink(&lines[first - 1..last].concat()).contains(&ink(&passage.text)));
            prop_assert!(passage.text.len() <= passages::MAX_BYTES);
        }
    }
}
