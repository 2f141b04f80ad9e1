//! The system calls that the code may make. Any other fails as if the kernel did not have it.

use std::collections::BTreeMap;

#[allow(clippy::wildcard_imports, reason = "the lists below name two hundred of its constants")]
use libc::*;
use seccompiler::SeccompCmpOp::{self, MaskedEq};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

/// These act on the process itself, or on what Landlock guards.
#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // Files
    SYS_openat, SYS_close, SYS_close_range, SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64,
    SYS_preadv, SYS_pwritev, SYS_preadv2, SYS_pwritev2, SYS_lseek, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs,
    SYS_fstatfs, SYS_faccessat, SYS_faccessat2, SYS_getdents64, SYS_readlinkat, SYS_getcwd, SYS_chdir, SYS_fchdir,
    SYS_mkdirat, SYS_mknodat, SYS_unlinkat, SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_truncate, SYS_ftruncate,
    SYS_fsync, SYS_fdatasync, SYS_flock, SYS_umask, SYS_dup, SYS_dup3, SYS_pipe2, SYS_copy_file_range,
    // Memory
    SYS_brk, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_membarrier,
    // Processes and signals
    SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_kill, SYS_tkill, SYS_tgkill,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigsuspend, SYS_rt_sigpending, SYS_rt_sigtimedwait,
    SYS_sigaltstack, SYS_signalfd4, SYS_restart_syscall, SYS_futex, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq,
    SYS_prctl, SYS_sched_yield,
    // Waiting and time
    SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2,
    SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_times,
    SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime, SYS_timer_delete,
    SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime,
    // Facts
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_getsid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid,
    SYS_getresuid, SYS_getresgid, SYS_getgroups, SYS_capget, SYS_getpriority, SYS_getrusage, SYS_getrandom, SYS_getcpu,
    SYS_uname, SYS_sysinfo, SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getscheduler,
    // The two ends of a socket pair, which event loops use
    SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_shutdown, SYS_getsockname, SYS_getpeername, SYS_getsockopt,
];

/// These succeed and do nothing, since `cp`, `touch` and `timeout` expect to make them. Landlock does not guard a
/// file's mode, owner, times or attributes, and a process that left the group would outlive the call.
#[rustfmt::skip]
const IGNORED: &[c_long] = &[
    SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr,
    SYS_listxattr, SYS_llistxattr, SYS_flistxattr, SYS_setsid, SYS_setpgid, SYS_setpriority,
];

/// Programs do without these if the file system seems to lack them. `fallocate` could fill a disk at once.
const UNSUPPORTED: &[c_long] = &[SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_fallocate];

/// The older forms of [`ALLOWED`] and of [`IGNORED`].
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER: [&[c_long]; 2] = [
    &[
        SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_getdents, SYS_readlink, SYS_mkdir, SYS_mknod,
        SYS_rmdir, SYS_unlink, SYS_rename, SYS_renameat, SYS_link, SYS_symlink, SYS_dup2, SYS_pipe, SYS_sendfile,
        SYS_fadvise64, SYS_fork, SYS_vfork, SYS_arch_prctl, SYS_poll, SYS_select, SYS_epoll_create, SYS_epoll_wait,
        SYS_eventfd, SYS_pause, SYS_alarm, SYS_time, SYS_getpgrp, SYS_getrlimit,
    ],
    &[SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat],
];
/// `renameat`, which libc does not name on every ARM target.
#[cfg(target_arch = "aarch64")]
const OLDER: [&[c_long]; 2] = [&[38], &[]];
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const OLDER: [&[c_long]; 2] = [&[], &[]];

/// In the order in which they are to be installed: the last one forbids the call that installs them.
pub(super) fn filters() -> Result<Vec<BpfProgram>, BackendError> {
    let architecture = std::env::consts::ARCH.try_into()?;
    let always = |calls: &[c_long]| calls.iter().map(|&call| (call as _, Vec::new())).collect::<BTreeMap<i64, _>>();
    let (mut filters, mut allowed) = (Vec::new(), always(&[ALLOWED, OLDER[0]].concat()));
    allowed.extend(allowed_for_some_arguments()?.map(|(call, rules)| (call as _, rules)));
    for (calls, error) in [(&[IGNORED, OLDER[1]].concat()[..], 0), (UNSUPPORTED, EOPNOTSUPP), (&[SYS_socket], EACCES)] {
        // Where two filters give an error, the later one's counts.
        allowed.extend(always(calls));
        let fails = SeccompAction::Errno(error as u32);
        filters.push(SeccompFilter::new(always(calls), SeccompAction::Allow, fails, architecture)?);
    }
    filters.push(SeccompFilter::new(allowed, SeccompAction::Errno(ENOSYS as u32), SeccompAction::Allow, architecture)?);
    filters.into_iter().map(BpfProgram::try_from).collect()
}

fn allowed_for_some_arguments() -> Result<[(c_long, Vec<SeccompRule>); 6], BackendError> {
    let rule = |tests: &[(u8, SeccompCmpOp, c_int)]| {
        let test = |(position, op, value)| SeccompCondition::new(position, SeccompCmpArgLen::Dword, op, value as u64);
        SeccompRule::new(tests.iter().cloned().map(test).collect::<Result<_, _>>()?)
    };
    let (is, is_not) = (|| SeccompCmpOp::Eq, || SeccompCmpOp::Ne);
    let without = |position, flags: c_int| rule(&[(position, MaskedEq(flags as u64), 0)]);
    let namespaces =
        CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    let requests = [TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO, FIOCLEX, FIONCLEX];
    // A pair of datagram sockets could send to any address.
    let pair = |kind| rule(&[(0, is(), AF_UNIX), (1, MaskedEq(0xf), kind)]);
    Ok([
        (SYS_clone, vec![without(0, namespaces | CLONE_PARENT)?]),
        (SYS_prlimit64, vec![rule(&[(0, is(), 0)])?]),
        (SYS_socketpair, vec![pair(SOCK_STREAM)?, pair(SOCK_SEQPACKET)?]),
        (SYS_ioctl, requests.into_iter().map(|code| rule(&[(1, is(), code as c_int)])).collect::<Result<_, _>>()?),
        // A lease would hold up whoever writes to that file.
        (SYS_fcntl, vec![rule(&[(1, is_not(), F_SETLEASE)])?]),
        // Shared memory without a file can be held without being counted.
        (SYS_mmap, vec![without(3, MAP_SHARED)?, without(3, MAP_ANONYMOUS)?]),
    ])
}
