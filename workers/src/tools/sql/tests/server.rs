//! A real PostgreSQL for the tests of one process. The end-to-end tests include this file too.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) const PASSWORD: &str = "planted-Passw0rd";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Its input closes when the tests end, however they do.
const SCRIPT: &str = r#"
    trap '' HUP INT TERM PIPE
    folder=$(mktemp -d /tmp/muster-postgres-XXXXXX) && cd "$folder" || exit
    if {
        initdb -D data -U admin -E UTF8 --no-locale --no-sync --auth-local=trust --auth-host=scram-sha-256 &&
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost \
            -addext basicConstraints=critical,CA:FALSE -keyout data/server.key -out data/server.crt &&
        chmod 600 data/server.key &&
        (trap - HUP INT TERM PIPE; pg_ctl -D data -l log -o "-p $1 -k $folder -h 127.0.0.1 -F -l" start)
    } >setup 2>&1 </dev/null; then echo "$folder"; else cat setup log >&2; fi
    exec >&- 2>&-
    read -r _
    pg_ctl -D data -m immediate stop >/dev/null 2>&1
    rm -rf "$folder"
"#;

struct Server {
    folder: PathBuf,
    port: u16,
    _script: Child,
}

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = program("sh");
    command.args(["-c", SCRIPT, "postgres", &port.to_string()]).current_dir("/").process_group(0);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    let mut script = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let folder = BufReader::new(script.stdout.take().unwrap()).lines().next();
    let folder = folder.expect("PostgreSQL did not start; these tests need it and openssl installed").unwrap();
    Server { folder: folder.into(), port, _script: script }
});

/// Debian keeps the server's programs off the `PATH`.
fn program(name: &str) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let debian = versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists()).max();
    let path = std::env::var_os("PATH").unwrap();
    let mut command = Command::new(name);
    command
        .env_clear()
        .env("PATH", std::env::join_paths(debian.into_iter().chain(std::env::split_paths(&path))).unwrap());
    command
}

/// A database of a test's own, and a role of the same name that has no privileges.
pub(super) struct Postgres {
    pub(super) name: String,
    pub(super) port: u16,
}

impl Postgres {
    pub(super) fn new(setup: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("shop{}", COUNT.fetch_add(1, Relaxed));
        psql("postgres", &format!("create database {name}"));
        let database = Self { name, port: SERVER.port };
        database
            .admin(&format!("create role ME login password '{PASSWORD}'; revoke create on schema public from public"));
        database.admin(setup);
        database
    }

    /// Runs `sql` as a superuser. `ME` stands for the role.
    pub(super) fn admin(&self, sql: &str) -> String {
        psql(&self.name, &sql.replace(" ME", &format!(" {}", self.name)))
    }

    pub(super) fn url(&self) -> String {
        format!("postgres://{0}:{PASSWORD}@localhost:{1}/{0}", self.name, self.port)
    }

    pub(super) fn certificate(&self) -> PathBuf {
        SERVER.folder.join("data/server.crt")
    }
}

fn psql(database: &str, sql: &str) -> String {
    let mut command = program("psql");
    command.args(["-XAtq", "-U", "admin", "-d", database, "-c", sql, "-p", &SERVER.port.to_string(), "-h"]);
    let output = command.arg(&SERVER.folder).output().unwrap();
    assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
