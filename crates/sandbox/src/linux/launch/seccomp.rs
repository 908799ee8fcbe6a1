//! The seccomp filter that every session has. It is one short program, since it answers with several different
//! errors and each filter that is installed costs a launch time.

use std::ffi::c_long;

use libc::{EAFNOSUPPORT, ENOSYS, EPERM, SECCOMP_RET_KILL_PROCESS, sock_filter};

use super::bpf::Answer::Fail;
use super::bpf::{self, ARCHITECTURE, Program, When};

pub(crate) const SYS_FCHMODAT2: c_long = 452;
const IOPRIO_WHO_PGRP: u32 = 2;

const FORBIDDEN: [c_long; 14] = [
    // Changing the view of files. These also need capabilities that the session lacks.
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    libc::SYS_setns,
    // The supervisor's session keyring is inherited.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Views into the kernel, and the usual tools for attacking it.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];
/// A filter cannot see what these are asked to do. Programs fall back to older calls when they are missing.
const ABSENT: [c_long; 4] = [
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
];
const NEW_NAMESPACES: i32 = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;
/// Others, such as vsock, are not confined by a network namespace.
const SOCKET_FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
/// Calls that set a file's mode, with the position of that argument.
const MODE_SETTERS: &[(c_long, usize)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (SYS_FCHMODAT2, 2),
    (libc::SYS_mknodat, 2),
    (libc::SYS_openat, 3),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
];

pub(crate) fn is_available() -> bool {
    let action = SECCOMP_RET_KILL_PROCESS;
    // SAFETY: the pointer leads to the action that is asked about.
    let known =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &action) };
    ARCHITECTURE.is_some() && known == 0
}

pub(crate) struct Situation {
    /// A file that root makes set-user-id would give root to whoever runs it on the host.
    pub(crate) root: bool,
    /// The command is in our process group, and Landlock cannot keep its signals in.
    pub(crate) group_is_exposed: bool,
}

pub(crate) struct Filter(pub(crate) Vec<sock_filter>);

impl Filter {
    pub(crate) fn new(situation: &Situation) -> Self {
        let mut program = Program::new();
        program.always(&FORBIDDEN, Fail(EPERM));
        program.always(&ABSENT, Fail(ENOSYS));
        for call in [libc::SYS_clone, libc::SYS_unshare] {
            program.when(call, &[(0, When::HasAnyBit(NEW_NAMESPACES as u32))], Fail(EPERM));
        }
        for call in [libc::SYS_socket, libc::SYS_socketpair] {
            let families = SOCKET_FAMILIES.map(|family| family as u32);
            program.when(call, &[(0, When::IsNoneOf(&families))], Fail(EAFNOSUPPORT));
        }
        // Typing into a terminal, or changing its driver, reaches the shell that reads it next.
        let typing = [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSETD].map(|request| request as u32);
        program.when(libc::SYS_ioctl, &[(1, When::IsOneOf(&typing))], Fail(EPERM));
        // With a shared terminal, the process group reaches outside the PID namespace.
        for (call, group) in
            [(libc::SYS_setpriority, libc::PRIO_PGRP as _), (libc::SYS_ioprio_set, IOPRIO_WHO_PGRP)]
        {
            program.when(call, &[(0, When::IsOneOf(&[group]))], Fail(EPERM));
        }
        if situation.group_is_exposed {
            program.when(libc::SYS_kill, &[(0, When::IsOneOf(&[0]))], Fail(EPERM));
        }
        if situation.root {
            program.always(&[libc::SYS_openat2], Fail(ENOSYS));
            for &(call, mode) in MODE_SETTERS {
                program.when(call, &[(mode, When::HasAnyBit(libc::S_ISUID))], Fail(EPERM));
            }
        }
        Self(program.finish())
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let bytes = |step: &libc::sock_filter| {
            [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat()
        };
        self.0.iter().flat_map(bytes).collect()
    }

    pub(crate) fn install(&self) -> rustix::io::Result<()> {
        bpf::install(&self.0, 0).map(drop)
    }
}
