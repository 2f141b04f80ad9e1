use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use muster_proto::FailureKind::{Permanent, Uncertain};
use rustix::process::{Pid, test_kill_process};
use serde_json::json;

use super::workspace::{changed, workspace};
use super::{Project, file};

fn script(script: &str, settings: &str) -> Project {
    Project::new(&format!("[tools.t]\ncommand = ['sh', '-c', {}]\n{settings}", json!(script)))
}

pub(super) async fn until<T>(mut condition: impl FnMut() -> Option<T>) -> T {
    for _ in 0..3000 {
        if let Some(value) = condition() {
            return value;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}

async fn line_in(path: &Path) -> String {
    until(|| Some(std::fs::read_to_string(path).ok()?.strip_suffix('\n')?.to_owned())).await
}

/// A killed orphan stays a zombie where nothing reaps it, as in some containers.
pub(super) async fn has_ended(pid: &str) {
    let id = Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    let is_zombie =
        || std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| stat.contains(") Z "));
    until(|| (test_kill_process(id).is_err() || is_zombie()).then_some(())).await;
}

#[tokio::test]
async fn it_runs_in_the_project_with_only_its_own_environment() {
    let project = script(r#"read -r line && echo "$line $IDEMPOTENCY_KEY $MUSTER_IDEMPOTENCY_KEY $(cat here)""#, "");
    std::fs::write(project.folder.path().join("here"), "é").unwrap();
    assert_eq!(project.output().await.text, "{} goal-7 goal-7 é\n");

    let text = Project::new("tools.t = { command = ['env'], env = ['KEY', 'SHORT'] }").output().await.text;
    let mut lines: Vec<&str> = text.lines().filter(|line| !line.starts_with("HOME=")).collect();
    lines.sort();
    assert_eq!(lines[..3], ["IDEMPOTENCY_KEY=goal-7", "KEY=[redacted]", "MUSTER_IDEMPOTENCY_KEY=goal-7"]);
    let rest: Vec<&str> = lines[3..].iter().map(|line| line.split_once('=').unwrap().0).collect();
    assert_eq!((rest, lines[6]), (vec!["MUSTER_OUTPUT_DIR", "MUSTER_WORKSPACE", "PATH", "SHORT"], "SHORT=1"));
}

#[tokio::test]
async fn full_pipes_do_not_block_it() {
    let large = json!({"text": "x".repeat(3 << 20)}).to_string();
    let noisy = script("head -c 3000000 /dev/zero >&2; cat", "");
    assert!(noisy.call(&large, Vec::new()).await.unwrap().text.trim_end() == large);
    assert_eq!(script("echo deaf", "").call(&large, Vec::new()).await.unwrap().text, "deaf\n");
}

#[tokio::test]
async fn a_failure_says_whether_the_work_may_have_been_done() {
    let long = script(r#"seq 200000 >&2; echo "declined $KEY" >&2; exit 3"#, "env = ['KEY']");
    let failure = long.fails(Permanent, "200000\ndeclined [redacted]").await;
    assert!(failure.message.starts_with("the command exited with status 3: …") && failure.message.len() < 2100);
    script("echo no stock; exit 1", "").fails(Permanent, "status 1: no stock").await;
    script("kill -9 $$", "").fails(Uncertain, "SIGKILL").await;
    script("cat /dev/zero", "").fails(Uncertain, "limit of 64 MiB").await;
    let sparse = r#"dd if=/dev/null of="$MUSTER_OUTPUT_DIR/big" bs=1048576 seek=65"#;
    script(sparse, "").fails(Uncertain, "its file big is over").await;

    let project = Project::new("tools.t.command = ['./run']");
    let path = project.folder.path().join("run");
    project.fails(Permanent, "could not start the command `run`: No such file").await;
    std::fs::write(&path, "#!/bin/sh\r\necho\r\n").unwrap();
    project.fails(Permanent, "chmod +x").await;
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    project.fails(Permanent, "CRLF").await;
}

#[tokio::test]
async fn no_child_outlives_a_timeout_a_drop_or_an_exit() {
    const WAITS: &str = "sleep 300 & echo $! > pid; wait";
    let slow = script(WAITS, "timeout = '2s'");
    slow.fails(Uncertain, "timed out after 2s").await;
    has_ended(&line_in(&slow.folder.path().join("pid")).await).await;

    let dropped = script(WAITS, "timeout = '5m'");
    let path = dropped.folder.path().join("pid");
    let pid = tokio::select! { pid = line_in(&path) => pid, _ = dropped.output() => panic!("it ended") };
    has_ended(&pid).await;

    has_ended(&script("sleep 300 & echo $!", "").output().await.text).await;
    #[cfg(target_os = "linux")]
    has_ended(&script("exec timeout 300 sh -c 'sleep 300 & echo $!'", "").output().await.text).await;
}

/// The test runs a copy of itself as the worker.
#[tokio::test]
async fn it_does_not_outlive_a_killed_worker() {
    if let Ok(folder) = std::env::var("WORKER_REPORTS_IN") {
        let report = format!(r#"cd '{folder}'; echo "$MUSTER_OUTPUT_DIR" > out; sleep 300 & echo $! > pid; wait"#);
        script(&report, "timeout = '5m'").output().await;
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut worker = tokio::process::Command::new(std::env::current_exe().unwrap());
    worker.arg("it_does_not_outlive_a_killed_worker").stdout(Stdio::null()).kill_on_drop(true);
    let mut worker = worker.envs(["WORKER_REPORTS_IN", "TMPDIR"].map(|name| (name, folder.path()))).spawn().unwrap();
    let (pid, out) = (line_in(&folder.path().join("pid")).await, line_in(&folder.path().join("out")).await);
    assert!(Path::new(&out).exists());
    worker.kill().await.unwrap();
    has_ended(&pid).await;
    until(|| (!Path::new(&out).exists()).then_some(())).await;
}

#[tokio::test]
async fn files_go_in_by_path_and_come_back_by_folder() {
    let copies = r#"path=$(cut -d'"' -f4); cd "$MUSTER_OUTPUT_DIR"; echo "$path"; cp "$path" copy
        echo "is $KEY" > note; printf '\377\0%s.' "$KEY" > packed; ln -s "$path" link; mkdir folder"#;
    let project = script(copies, "env = ['KEY']");
    let output = project.call(r#"{"in":"file:a b.bin"}"#, vec![file("a b.bin", b"\xff\0")]).await.unwrap();
    let expected = [file("copy", b"\xff\0"), file("note", b"is [redacted]\n"), file("packed", b"\xff\0************.")];
    assert_eq!(output.files, expected);
    let (path, note) = output.text.split_once("\n\n").unwrap();
    assert!(path.ends_with("/a b.bin") && !Path::new(path).exists(), "{path}");
    assert_eq!(note, "[Not handed back, as only regular files with valid names are: folder, link]");
    assert_eq!(project.call("{}", vec![file("../a", b"")]).await.unwrap_err().kind(), Permanent);
}

#[tokio::test]
async fn output_that_is_not_text_is_kept_whole() {
    let output = script(r#"printf 'caf\351'; : > "$MUSTER_OUTPUT_DIR/output.bin""#, "").output().await;
    assert_eq!(output.text, "[The output is not UTF-8 text. Its 4 bytes are in the file 2-output.bin.]\ncaf\u{fffd}");
    assert_eq!(output.files, [file("output.bin", b""), file("2-output.bin", b"caf\xe9")]);
}

#[tokio::test]
async fn what_it_does_to_the_workspace_comes_back_as_changes() {
    let edits = r#"project=$PWD; cd "$MUSTER_WORKSPACE"; cat deep/er/same; touch deep/er/same; printf new > edited
        rm gone; rm -r folder; echo file > folder; mkdir -p made/empty; echo "$KEY" > made/key
        rm swapped; ln -s "$project/private" swapped; ln -s "$project" outside; mkfifo pipe; : > 'a\b'"#;
    let project = script(edits, "env = ['KEY']");
    std::fs::write(project.folder.path().join("private"), "private").unwrap();
    let files = workspace(&[
        ("deep/er/same", super::SECRET.as_bytes()),
        ("edited", b"old"),
        ("gone", b""),
        ("folder/inside", b"1"),
        ("swapped", b"2"),
    ]);
    let output = project.call_on("t", json!({}), &files).await;
    let expected = [
        ("edited", Some("new")),
        ("folder", Some("file\n")),
        ("made/key", Some("[redacted]\n")),
        ("folder/inside", None),
        ("gone", None),
        ("swapped", None),
    ];
    assert_eq!(changed(&output), expected);
    assert_eq!((&output.changes[0].base_hash, &*output.changes[1].base_hash), (&files[1].hash, ""));
    assert!(output.text.starts_with("[redacted]\n") && output.text.ends_with(r": a\\b, outside, pipe, swapped]"));
}

#[tokio::test]
async fn a_link_in_place_of_its_folders_is_not_followed() {
    let swap = r#"for it in "$MUSTER_WORKSPACE" "$MUSTER_OUTPUT_DIR"; do rmdir "$it"; ln -s "$PWD" "$it"; done"#;
    let project = script(swap, "");
    std::fs::write(project.folder.path().join("private"), "private").unwrap();
    assert_eq!(project.output().await, Default::default());
    assert!(project.folder.path().join("private").exists());
}

#[tokio::test]
async fn it_gets_a_nested_handle_and_its_callback_but_no_workspace_unless_wanted() {
    let copy =
        r#"cat "$(cut -d'"' -f4)"; echo "$MUSTER_CALLBACK_URL" > "$MUSTER_OUTPUT_DIR/url"; echo "-$MUSTER_WORKSPACE""#;
    let work = muster_proto::ToolWork {
        tool: "t".to_owned(),
        arguments: r#"{"in":"file:a/b.txt"}"#.to_owned(),
        files: vec![file("a/b.txt", b"inside")],
        callback_url: "http://muster.test/v1/callbacks/0123456789".to_owned(),
        ..Default::default()
    };
    let output = crate::Executor::call_tool(&script(copy, "workspace = false").executor, work).await.unwrap();
    assert_eq!(output.text, "inside-\n");
    assert_eq!(output.files, [file("url", b"http://muster.test/v1/callbacks/[redacted]\n")]);
}
