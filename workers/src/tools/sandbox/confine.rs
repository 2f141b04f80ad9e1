//! What the kernel enforces on the code. None of it needs a privilege, and none can be undone.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use muster_config::SandboxSettings;
use muster_proto::Failure;
use rustix::process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit, setsid};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use seccompiler::BpfProgram;

/// The first that confines signals.
const LANDLOCK: ABI = ABI::V6;
const OPEN_FILES: u64 = 256;
const LOWEST_PRIORITY: i32 = 19;
/// Not all of `/usr` or `/etc`: images keep projects in `/usr/src`, and settings in `/etc`.
const SYSTEM: &str = "/bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/share /usr/include \
    /usr/local/bin /usr/local/lib /usr/local/lib64 /usr/local/share /etc/ld.so.cache /etc/localtime /etc/mime.types \
    /etc/fonts /etc/matplotlibrc /etc/python3 /etc/ssl/openssl.cnf /dev/zero /dev/random /dev/urandom /proc/cpuinfo \
    /proc/meminfo /sys/devices/system/cpu";

pub(super) struct Confinement {
    readable: Vec<PathBuf>,
    limits: [(Resource, u64); 5],
    filters: Arc<[BpfProgram]>,
}

pub(super) fn refusal(cause: impl Display) -> Failure {
    Failure::permanent(format!("the sandbox could not be set up, so the code was not run: {cause}"))
}

impl Confinement {
    /// Refuses if any of `private` could be read.
    pub(super) fn new(
        settings: &SandboxSettings,
        private: &[(&str, PathBuf)],
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let mut readable: Vec<_> = SYSTEM.split(' ').filter_map(|path| Path::new(path).canonicalize().ok()).collect();
        for path in &settings.read {
            let missing = |error| refusal(format_args!("{}, which `read` lists: {error}", path.display()));
            readable.push(path.canonicalize().map_err(missing)?);
        }
        for (what, path) in private.iter().filter_map(|(what, path)| Some((what, path.canonicalize().ok()?))) {
            if let Some(open) = readable.iter().find(|open| path.starts_with(open)) {
                return Err(refusal(format_args!("it would read {what}, through {}", open.display())));
            }
        }
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let limits = [
            (Resource::Data, settings.memory_bytes),
            (Resource::Fsize, settings.file_bytes),
            (Resource::Nofile, OPEN_FILES),
            (Resource::Core, 0),
            // It ends a loop even while the worker is frozen.
            (Resource::Cpu, (timeout.as_secs() + 2) * cores),
        ];
        let limits = limits.map(|(resource, most)| (resource, most.min(getrlimit(resource).maximum.unwrap_or(most))));
        Ok(Self { readable, limits, filters: super::syscalls::filters().map_err(refusal)?.into() })
    }

    /// The command then leads a process group that nothing it starts can leave.
    pub(super) fn apply(
        &self,
        command: &mut tokio::process::Command,
        code: &Path,
        writable: &[&Path],
    ) -> Result<(), Failure> {
        let mut ruleset = Some(self.ruleset(code, writable)?);
        let (limits, filters) = (self.limits, self.filters.clone());
        let confine = move || {
            setsid()?;
            setpriority_process(None, LOWEST_PRIORITY)?;
            for (resource, most) in limits {
                setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })?;
            }
            close_others_on_exec()?;
            // Landlock sets `no_new_privs`, so root does not get these back when it starts a program.
            let none = CapabilitySet::empty();
            set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
            let ruleset = ruleset.take().ok_or(io::ErrorKind::InvalidInput)?;
            ruleset.restrict_self().map_err(|_| io::Error::last_os_error())?;
            filters
                .iter()
                .try_for_each(|filter| seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error()))
        };
        #[allow(unsafe_code, reason = "only the child may be confined, and this is the one way to run code in it")]
        // SAFETY: the closure makes system calls with values that were prepared above. It neither allocates nor locks.
        unsafe {
            command.pre_exec(confine)
        };
        Ok(())
    }

    fn ruleset(&self, code: &Path, writable: &[&Path]) -> Result<RulesetCreated, Failure> {
        let (all, read) = (AccessFs::from_all(LANDLOCK), AccessFs::from_read(LANDLOCK));
        let create = || -> Result<_, RulesetError> {
            let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(all)?;
            ruleset.handle_access(AccessNet::from_all(LANDLOCK))?.scope(Scope::from_all(LANDLOCK))?.create()
        };
        let lacking = "it needs Linux 6.12 or later with Landlock turned on, which this worker does not have";
        let ruleset = create().map_err(|_| refusal(lacking))?;
        let allow = |ruleset: RulesetCreated, (path, access): (&Path, BitFlags<AccessFs>)| {
            let access = if path.is_dir() { access } else { access & AccessFs::from_file(LANDLOCK) };
            ruleset.add_rule(PathBeneath::new(PathFd::new(path).map_err(refusal)?, access)).map_err(refusal)
        };
        let readable = self.readable.iter().map(PathBuf::as_path).chain([code]).map(|path| (path, read));
        let writable = writable.iter().copied().chain([Path::new("/dev/null")]).map(|path| (path, all));
        readable.chain(writable).try_fold(ruleset, allow)
    }
}

/// Whoever started the worker may have left it open files, which Landlock does not cover.
#[allow(unsafe_code, reason = "no library here wraps `close_range`")]
fn close_others_on_exec() -> io::Result<()> {
    // SAFETY: it takes no pointer, and only sets a flag on the descriptors.
    match unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
