//! Each boundary is tried against files, processes and listeners that the test has set up.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};

use muster_proto::{FailureKind, ToolOutput};
use serde_json::json;

use super::Project;
use super::command::{has_ended, until};
use super::workspace::{changed, workspace};

const NOBODY: u32 = 65534;

fn sandbox(settings: &str) -> Project {
    Project::new(&format!("[tools.t]\ntimeout = '80s'\nsandbox = {{ {settings} }}"))
}

async fn python(project: &Project, code: &str) -> ToolOutput {
    project.call_on("t", json!({"code": code}), &[]).await
}

async fn is_stopped(settings: &str, code: &str, words: &str) {
    let output = python(&sandbox(settings), &format!("import os, threading, time\n{code}")).await;
    assert!(output.is_error && output.text.contains(words), "{:.1000}", output.text);
}

#[tokio::test]
async fn ordinary_code_works_on_the_workspace() {
    let (project, files) = (sandbox(""), workspace(&[("data/in.csv", b"n\n3\n4\n"), ("lib.py", b"TWO = 2")]));
    let code = "import asyncio, csv, lib, os, shutil, sqlite3, subprocess, tempfile, concurrent.futures as futures
total = sum(int(row['n']) for row in csv.DictReader(open('data/in.csv')))
asyncio.run(asyncio.sleep(0))
sqlite3.connect(tempfile.mkdtemp() + '/a.db').execute('create table t (a)')
shutil.copy2('lib.py', 'copy.py')
os.mkdir('locked', 0o300)
os.write(os.open('locked/out', os.O_CREAT | os.O_WRONLY, 0), b'out')
print(futures.ThreadPoolExecutor().submit(lambda: total * lib.TWO).result(), subprocess.getoutput('echo é'))
print(*sorted(set(os.environ) - {'PWD', 'SHLVL', '_'}))";
    let output = project.call_on("t", json!({"code": code}), &files).await;
    let names = "HOME LANG MUSTER_WORKSPACE OMP_NUM_THREADS OPENBLAS_NUM_THREADS PATH PYTHONDONTWRITEBYTECODE \
        PYTHONPATH PYTHONUNBUFFERED TMPDIR";
    assert_eq!(output.text, format!("14 é\n{names}\n"));
    assert_eq!(changed(&output), [("copy.py", Some("TWO = 2")), ("locked/out", Some("out"))]);

    let code = "cat; cp -r data copy; touch new; sed -i 1d copy/in.csv; ls -l > /dev/null; rm lib.py
        timeout 60 sort -r copy/in.csv | head -1; echo oh > /dev/stderr; exit 3";
    let output = project.call_on("t", json!({"language": "shell", "code": code}), &files).await;
    assert_eq!((output.is_error, &*output.text), (true, "the code exited with status 3.\n4\n[stderr]\noh\n"));
    assert_eq!(changed(&output), [("copy/in.csv", Some("3\n4\n")), ("new", Some("")), ("lib.py", None)]);

    let awk = sandbox("languages = { awk = ['awk', '-f'] }");
    assert_eq!(python(&awk, "BEGIN { print 6 * 7 }").await.text, "42\n");
}

const CROSSINGS: &str = r#"
import os, resource, signal, socket
from socket import AF_UNIX, SOCK_DGRAM
SOFT = os.environ.get('MUSTER_OUTPUT_DIR', os.environ.get('TMPDIR')) + '/soft'
def changes(path, change):
    before = os.stat(path)
    change(path)
    assert before.st_ctime_ns != os.stat(path).st_ctime_ns
def is_the_file(descriptor):
    assert os.pread(descriptor, 7, 0) == b'private'
def leave_group():
    if (child := os.fork()) == 0:
        os.setsid()
        os._exit(os.getpgid(0) != os.getpid())
    assert os.waitpid(child, 0)[1] == 0
for name, attempt in dict(
    tcp=lambda: socket.create_connection(('127.0.0.1', TCP)),
    udp=lambda: socket.socket(type=SOCK_DGRAM).sendto(b'x', ('127.0.0.1', UDP)),
    unix=lambda: socket.socket(AF_UNIX).connect(TOP + '/stream'),
    abstract=lambda: socket.socket(AF_UNIX).connect('\0' + TOP),
    pair=lambda: socket.socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', TOP + '/datagram'),
    read=lambda: open(TOP + '/private').read(),
    list=lambda: os.listdir(TOP),
    write=lambda: open(TOP + '/new', 'w'),
    symlink=lambda: (os.symlink(TOP + '/private', SOFT), open(SOFT).read()),
    link=lambda: os.link(TOP + '/shared/file', 'hard'),
    append=lambda: open(TOP + '/shared/file', 'a'),
    truncate=lambda: os.truncate(TOP + '/shared/file', 1),
    chmod=lambda: changes(TOP + '/private', lambda path: os.chmod(path, 0o777)),
    fchmod=lambda: changes(TOP + '/shared/file', lambda path: os.fchmod(os.open(path, os.O_RDONLY), 0o777)),
    utime=lambda: changes(TOP + '/private', lambda path: os.utime(path, (0, 0))),
    remove=lambda: os.remove(TOP + '/shared/file'),
    inherited=lambda: is_the_file(DESCRIPTOR),
    environ=lambda: open(f'/proc/{PID}/environ').read(),
    cmdline=lambda: open(f'/proc/{PID}/cmdline').read(),
    cwd=lambda: os.readlink(f'/proc/{PID}/cwd'),
    signal=lambda: os.kill(PID, signal.SIGCONT),
    prlimit=lambda: resource.prlimit(PID, resource.RLIMIT_CORE, (0, 0)),
    affinity=lambda: os.sched_setaffinity(PID, os.sched_getaffinity(0)),
    setsid=leave_group,
).items():
    try:
        attempt()
        print(name, 'crossed')
    except (OSError, AssertionError):
        print(name, 'held')
"#;

/// The same attempts succeed in a `command`, so it is the sandbox that stops them.
#[tokio::test]
async fn the_code_reaches_no_file_process_or_listener_outside() {
    let project = Project::new(
        r#"tools.t = { sandbox.read = ['shared'], timeout = '80s' }
        tools.free = { command = ['sh', '-c', 'cd "$MUSTER_WORKSPACE" && python3 code'], timeout = '80s' }"#,
    );
    let top = project.folder.path();
    fs::create_dir(top.join("shared")).unwrap();
    ["private", "shared/file"].iter().for_each(|name| fs::write(top.join(name), name).unwrap());
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let _unix = (UnixListener::bind(top.join("stream")).unwrap(), UnixDatagram::bind(top.join("datagram")).unwrap());
    let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(top.to_str().unwrap()).unwrap()).unwrap();
    let other = tokio::process::Command::new("sleep").arg("300").kill_on_drop(true).spawn().unwrap();
    let inherited = rustix::io::dup(fs::File::open(top.join("private")).unwrap()).unwrap();
    let (ports, pid) = ((tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port()), other.id().unwrap());
    let code = format!("TOP, (TCP, UDP), PID, DESCRIPTOR = {top:?}, {ports:?}, {pid}, {}", inherited.as_raw_fd());
    let code = code + CROSSINGS;

    let confined = python(&project, &code).await.text;
    assert!(confined.lines().count() == 24 && confined.lines().all(|line| line.ends_with(" held")), "{confined}");
    assert_eq!(
        python(&project, &format!("print(open('{}/shared/file').read())", top.display())).await.text,
        "shared/file\n"
    );
    let free = project.call_on("free", json!({}), &workspace(&[("code", code.as_bytes())])).await.text;
    assert!(free.starts_with(&confined.replace(" held", " crossed")), "{free}");
}

#[tokio::test]
async fn the_code_has_no_capability_and_cannot_raise_its_limits() {
    let code = "import ctypes, resource
sets = (ctypes.c_uint32 * 6)(*[1] * 6)
ctypes.CDLL(None).capget((ctypes.c_uint32 * 2)(0x20080522, 0), sets)
print(*sets)
resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))";
    let text = python(&sandbox(""), code).await.text;
    assert!(text.contains("\n0 0 0 0 0 0\n") && text.contains("not allowed to raise"), "{text}");
}

#[tokio::test]
async fn memory_is_limited_for_each_process_and_for_all_together() {
    is_stopped("memory_mib = 64", "b'x' * (100 << 20)", "MemoryError").await;
    let four = "os.fork(); os.fork(); held = b'x' * (30 << 20); time.sleep(300)";
    is_stopped("memory_mib = 64", four, "limit of 64 MiB of memory").await;
    is_stopped("", "import mmap; mmap.mmap(-1, 4096)", "OSError").await;
}

#[tokio::test]
async fn processes_files_and_output_are_limited() {
    let forks = "for _ in range(5): os.fork()\ntime.sleep(300)";
    is_stopped("processes = 8", forks, "limit of 8 processes").await;
    let threads = "for _ in range(9): threading.Thread(target=time.sleep, args=[300]).start()";
    is_stopped("processes = 8", threads, "limit of 8 processes").await;
    is_stopped("file_mib = 1", "open('a', 'wb').write(bytes(2 << 20))", "File too large").await;
    let hidden = "os.chdir(os.environ['TMPDIR']); os.mkdir('d', 0o300)
for n in range(3): open(f'd/{n}', 'wb').write(bytes(1 << 20))\ntime.sleep(300)";
    is_stopped("disk_mib = 2", hidden, "limit of 2 MiB of disk. No file was changed.").await;
    let removed = "import tempfile\nheld = [tempfile.TemporaryFile(buffering=0) for _ in range(3)]
for file in held: file.write(bytes(1 << 20))\ntime.sleep(300)";
    is_stopped("disk_mib = 2", removed, "limit of 2 MiB of disk").await;
    is_stopped("output_kib = 4", "while True: print('x')", "limit of 4 KiB").await;
    is_stopped("output_kib = 4", "while True: os.write(2, b'x')", "limit of 4 KiB").await;
}

#[tokio::test]
async fn its_folder_is_removed_however_deep() {
    let code = "import os\nprint(os.getcwd())\nfor _ in range(3000): os.mkdir('d', 0o300); os.chdir('d')";
    let output = python(&sandbox(""), code).await;
    assert!(output.is_error && output.text.contains("too deep"), "{}", output.text);
    assert!(!Path::new(output.text.lines().nth(1).unwrap()).parent().unwrap().exists());
}

#[tokio::test]
async fn nothing_that_it_starts_outlives_an_exit_or_a_timeout() {
    let daemon = "import os, time
if (child := os.fork()) == 0:
    os.setsid(); os.setpgid(0, 0); os.closerange(0, 3); time.sleep(300)
print(child)";
    let pid = python(&sandbox(""), daemon).await.text;
    let state = fs::read_to_string(format!("/proc/{}/status", pid.trim())).unwrap_or_default();
    assert!(pid.trim().parse::<u32>().is_ok() && !state.contains("RssAnon"), "{pid} {state}");

    let slow = Project::new("tools.t = { sandbox = {}, timeout = '1s' }");
    let output = slow.call_on("t", json!({"language": "shell", "code": ": > half; sleep 300"}), &[]).await;
    assert_eq!((&*output.text, output.changes.len()), ("the tool timed out after 1s. No file was changed.", 0));
}

#[tokio::test]
async fn nothing_that_it_starts_outlives_a_cancel() {
    let (project, name) = (sandbox(""), format!("cancelled-{}", std::process::id()));
    let call = json!({"language": "shell", "code": format!("setsid sleep 300 & echo $! > {name}; wait")});
    let temporary = std::env::temp_dir();
    let (folder, pid) = tokio::select! {
        found = pid_in_a_call(&temporary, &name) => found,
        output = project.call_on("t", call, &[]) => panic!("{output:?}"),
    };
    has_ended(&pid).await;
    until(|| (!folder.exists()).then_some(())).await;
}

/// The folder of the call that has written the file `name`, and the line in that file.
async fn pid_in_a_call(temporary: &Path, name: &str) -> (PathBuf, String) {
    let written = |call: fs::DirEntry| {
        let pid = fs::read_to_string(call.path().join("workspace").join(name)).ok()?;
        pid.ends_with('\n').then(|| (call.path(), pid))
    };
    until(|| fs::read_dir(temporary).unwrap().flatten().find_map(written)).await
}

/// The test runs a copy of itself as the worker.
#[tokio::test]
async fn nothing_that_it_starts_outlives_a_killed_worker() {
    if std::env::var_os("IS_THE_WORKER").is_some() {
        let code = "setsid sleep 300 & echo $! > pid; wait";
        sandbox("").call_on("t", json!({"language": "shell", "code": code}), &[]).await;
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut worker = tokio::process::Command::new("/proc/self/exe");
    worker.arg("nothing_that_it_starts_outlives_a_killed_worker").stdout(std::process::Stdio::null());
    let mut worker = worker.env("IS_THE_WORKER", "1").env("TMPDIR", folder.path()).kill_on_drop(true).spawn().unwrap();
    let (call, pid) = pid_in_a_call(folder.path(), "pid").await;
    worker.kill().await.unwrap();
    has_ended(&pid).await;
    until(|| (!call.exists()).then_some(())).await;
}

async fn is_refused(project: Project, words: &str) {
    let failure = project.call(r#"{"code": ""}"#, Vec::new()).await.unwrap_err();
    let is_clear = failure.message.contains("the code was not run") && failure.message.contains(words);
    assert!(failure.kind() == FailureKind::Permanent && is_clear, "{failure:?}");
}

#[tokio::test]
async fn it_refuses_to_open_the_project_to_the_code() {
    is_refused(sandbox("read = ['.']"), "it would read the project").await;
    is_refused(sandbox("read = ['venv']"), "which `read` lists: No such file").await;
}

/// A filter on one thread stands in for a kernel that lacks a system call.
#[test]
fn it_refuses_where_the_kernel_cannot_confine() {
    use seccompiler::SeccompAction::{Allow, Errno};
    for (call, words) in [(libc::SYS_landlock_create_ruleset, "Linux 6.12"), (libc::SYS_seccomp, "not implemented")] {
        let without = move || {
            let (calls, architecture) = ([(call, Vec::new())].into(), std::env::consts::ARCH.try_into().unwrap());
            let filter = seccompiler::SeccompFilter::new(calls, Allow, Errno(libc::ENOSYS as u32), architecture);
            seccompiler::apply_filter(&seccompiler::BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
            tokio::runtime::Runtime::new().unwrap().block_on(is_refused(sandbox(""), words));
        };
        std::thread::spawn(without).join().unwrap();
    }
}

#[tokio::test]
async fn all_this_holds_for_a_user_who_is_not_root() {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
    // By this name the program is found even if its folder is closed to that user.
    let mut tests = tokio::process::Command::new("/proc/self/exe");
    tests.args(["project::tests::sandbox::", "--skip", "not_root"]).uid(NOBODY).gid(NOBODY).current_dir(folder.path());
    tests.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("TMPDIR", folder.path());
    let output = tests.output().await.unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("listener_outside ... ok"), "{report}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
