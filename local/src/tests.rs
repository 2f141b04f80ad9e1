//! Real servers, processes and signals.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use async_nats::{Client, ConnectOptions, jetstream};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::tempdir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

use crate::folder::try_lock;
use crate::{LocalNats, api_token, prepare_data_dir};

/// Stands in for Muster: it uses the data folder until its stdin closes, and survives Ctrl-C.
#[tokio::test]
#[ignore = "the other tests run this as a child process"]
async fn user_process() {
    let Some(data_dir) = std::env::var_os("TEST_DATA_DIR") else { return };
    let mut interrupts = signal(SignalKind::interrupt()).unwrap();
    let nats = LocalNats::start_or_join(data_dir.as_ref()).await.unwrap();
    println!("\nsays {}", nats.url());
    tokio::spawn(async move {
        interrupts.recv().await;
        println!("says interrupted");
    });
    tokio::io::stdin().read_to_end(&mut Vec::new()).await.unwrap();
    nats.stop().await;
}

struct User {
    process: Child,
    output: tokio::io::Lines<BufReader<tokio::process::ChildStdout>>,
}

impl User {
    fn spawn(data_dir: &Path) -> Self {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "tests::user_process", "--ignored", "--nocapture"])
            .env("TEST_DATA_DIR", data_dir)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    async fn says(&mut self) -> String {
        loop {
            if let Some(words) = self.output.next_line().await.unwrap().unwrap().strip_prefix("says ") {
                return words.to_owned();
            }
        }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().unwrap() as i32).unwrap()
    }
}

pub(crate) fn write_script(path: &Path, body: &str) {
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect(what);
}

fn server_pid(data_dir: &Path) -> Option<Pid> {
    Pid::from_raw(fs::read_to_string(data_dir.join("nats/server.pid")).ok()?.trim().parse().ok()?)
}

/// A zombie counts as gone: a container's first process may never reap it.
fn is_running(pid: Pid) -> bool {
    if cfg!(target_os = "linux") {
        fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).is_ok_and(|stat| !stat.contains(") Z "))
    } else {
        rustix::process::test_kill_process(pid).is_ok()
    }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn address(url: &str) -> &str {
    url.split_once('@').unwrap().1
}

async fn connect(url: &str) -> Client {
    let (user, password) = url.strip_prefix("nats://").unwrap().split_once('@').unwrap().0.split_once(':').unwrap();
    let options = ConnectOptions::with_user_and_password(user.into(), password.into());
    options.reconnect_delay_callback(|_| Duration::from_millis(20)).connect(address(url)).await.unwrap()
}

async fn store_message(client: &Client) {
    let streams = jetstream::new(client.clone());
    streams.create_stream("kept").await.unwrap();
    streams.publish("kept", "x".into()).await.unwrap().await.unwrap();
}

/// Waits until a server other than `old` serves the stored message to the same client.
async fn comes_back(data_dir: &Path, old: Pid, client: &Client) {
    until("a new server", async || !is_running(old) && server_pid(data_dir).is_some_and(|pid| pid != old)).await;
    let mut streams = jetstream::new(client.clone());
    streams.set_timeout(Duration::from_millis(300));
    until("the stored message", async || {
        streams.get_stream("kept").await.is_ok_and(|stream| stream.cached_info().state.messages == 1)
    })
    .await;
}

#[tokio::test]
async fn the_server_is_private_and_syncs_every_write_in_any_folder() {
    let root = tempdir().unwrap();
    let data_dir = root.path().join("it's \"$HOME\" `é` #\\ x/data");
    let nats = LocalNats::start_or_join(&data_dir).await.unwrap();
    store_message(&connect(nats.url()).await).await;

    assert!(address(nats.url()).starts_with("127.0.0.1:"));
    assert!(async_nats::connect(address(nats.url())).await.is_err());
    assert!(data_dir.join("nats/jetstream").is_dir());
    assert_eq!(fs::read_to_string(data_dir.join(".gitignore")).unwrap(), "*\n");
    assert_eq!([".", "nats"].map(|name| mode(&data_dir.join(name))), [0o700; 2]);
    assert_eq!(["password", "server.conf"].map(|name| mode(&data_dir.join("nats").join(name))), [0o600; 2]);
    assert!(fs::read_to_string(data_dir.join("nats/server.conf")).unwrap().contains("sync_interval: always"));

    let server = server_pid(&data_dir).unwrap();
    nats.stop().await;
    assert!(!is_running(server));
    assert!(fs::read_to_string(data_dir.join("nats/server.log")).unwrap().contains("Server Exiting"));
}

#[tokio::test]
async fn a_server_that_dies_or_loses_its_watcher_comes_back() {
    let data = tempdir().unwrap();
    let nats = LocalNats::start_or_join(data.path()).await.unwrap();
    let client = connect(nats.url()).await;
    store_message(&client).await;
    for kill_watcher in [false, true] {
        let server = server_pid(data.path()).unwrap();
        let victim = if kill_watcher { rustix::process::getpgid(Some(server)).unwrap() } else { server };
        kill_process(victim, Signal::KILL).unwrap();
        comes_back(data.path(), server, &client).await;
    }
    nats.stop().await;
}

#[tokio::test]
async fn kill_9_leaves_nothing_behind_even_if_the_server_is_frozen() {
    let data = tempdir().unwrap();
    let mut user = User::spawn(data.path());
    user.says().await;
    let server = server_pid(data.path()).unwrap();
    let watcher = rustix::process::getpgid(Some(server)).unwrap();
    kill_process(server, Signal::STOP).unwrap();
    user.process.kill().await.unwrap();
    until("both to end", async || !is_running(server) && !is_running(watcher)).await;
}

#[tokio::test]
async fn ctrl_c_leaves_the_server_running_until_muster_is_done() {
    let data = tempdir().unwrap();
    let mut user = User::spawn(data.path());
    let url = user.says().await;
    let server = server_pid(data.path()).unwrap();
    kill_process_group(user.pid(), Signal::INT).unwrap();
    assert_eq!(user.says().await, "interrupted");
    store_message(&connect(&url).await).await;
    assert_eq!(server_pid(data.path()), Some(server));
    assert!(user.process.wait().await.unwrap().success());
    assert!(!is_running(server));
}

#[tokio::test]
async fn a_joiner_takes_over_when_the_first_process_exits_or_is_killed() {
    for killed in [false, true] {
        let data = tempdir().unwrap();
        let mut first = User::spawn(data.path());
        let url = first.says().await;
        let server = server_pid(data.path()).unwrap();

        LocalNats::start_or_join(data.path()).await.unwrap().stop().await;
        let joiner = LocalNats::start_or_join(data.path()).await.unwrap();
        assert_eq!((joiner.url(), server_pid(data.path())), (url.as_str(), Some(server)));
        let client = connect(&url).await;
        store_message(&client).await;

        if killed {
            first.process.start_kill().unwrap();
        }
        first.process.wait().await.unwrap();
        comes_back(data.path(), server, &client).await;
        joiner.stop().await;
    }
}

#[tokio::test]
async fn processes_that_start_at_once_share_one_server() {
    let data = tempdir().unwrap();
    let mut users: Vec<User> = (0..5).map(|_| User::spawn(data.path())).collect();
    let url = users[0].says().await;
    for user in &mut users[1..] {
        assert_eq!(user.says().await, url);
    }
    store_message(&connect(&url).await).await;
    drop(users);
    until("the store to be free", async || try_lock(&data.path().join("nats/store.lock")).unwrap().is_some()).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_second_server_starts_while_the_last_one_lives() {
    let data = tempdir().unwrap();
    let mut user = User::spawn(data.path());
    user.says().await;
    let server = server_pid(data.path()).unwrap();
    // A second hand on the watcher's pipe draws out the moment between Muster's death and the server's.
    let watcher = rustix::process::getpgid(Some(server)).unwrap().as_raw_nonzero();
    let lifeline = fs::File::options().write(true).open(format!("/proc/{watcher}/fd/0")).unwrap();
    user.process.kill().await.unwrap();

    let error = LocalNats::start_or_join(data.path()).await.unwrap_err().to_string();
    assert!(error.contains(&format!("(pid {})", server.as_raw_nonzero())), "{error}");
    drop(lifeline);
    let nats = LocalNats::start_or_join(data.path()).await.unwrap();
    assert!(!is_running(server));
    nats.stop().await;
}

#[tokio::test]
async fn a_port_that_was_taken_between_runs_is_given_up() {
    let data = tempdir().unwrap();
    let other_program = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = other_program.local_addr().unwrap();
    fs::create_dir(data.path().join("nats")).unwrap();
    fs::write(data.path().join("nats/port"), taken.port().to_string()).unwrap();
    let nats = LocalNats::start_or_join(data.path()).await.unwrap();
    assert_ne!(address(nats.url()), taken.to_string());
    store_message(&connect(nats.url()).await).await;
    nats.stop().await;
}

#[tokio::test]
async fn a_failed_start_quotes_the_server() {
    let data = tempdir().unwrap();
    fs::create_dir(data.path().join("nats")).unwrap();
    fs::write(data.path().join("nats/jetstream"), "a file where a folder belongs").unwrap();
    let error = LocalNats::start_or_join(data.path()).await.unwrap_err().to_string();
    assert!(error.contains("saying: Can't start JetStream") && !error.contains('\n'), "{error}");
}

#[test]
fn racing_callers_get_one_private_token() {
    let root = tempdir().unwrap();
    let data_dir = root.path().join("data");
    let tokens: Vec<String> = std::thread::scope(|scope| {
        let callers: Vec<_> = (0..16).map(|_| scope.spawn(|| api_token(&data_dir).unwrap())).collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    });
    assert!(tokens.iter().all(|token| token.len() == 48 && *token == tokens[0]));
    assert_eq!(mode(&data_dir.join("token")), 0o600);
    assert_eq!(fs::read_to_string(data_dir.join(".gitignore")).unwrap(), "*\n");

    fs::write(data_dir.join("token"), "\n").unwrap();
    assert!(api_token(&data_dir).unwrap_err().to_string().contains("delete it"));
}

#[test]
fn a_folder_with_the_users_own_files_keeps_its_mode_and_stays_in_git() {
    let project = tempdir().unwrap();
    fs::set_permissions(project.path(), fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(project.path().join(".gitignore"), "/target").unwrap();
    prepare_data_dir(project.path()).unwrap();
    prepare_data_dir(project.path()).unwrap();
    assert_eq!(fs::read_to_string(project.path().join(".gitignore")).unwrap(), "/target\n/nats/\n/token\n");
    assert_eq!(mode(project.path()), 0o755);
}
