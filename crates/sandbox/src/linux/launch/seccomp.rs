//! The seccomp filter. It is one short program, since it answers with several different errors
//! and each filter that is installed costs a launch time.

use std::ffi::c_long;

use agentcore_procs::linux::checked;
use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, EAFNOSUPPORT, ENOSYS,
    EPERM, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS, sock_filter,
};

/// The kernel's name for our architecture.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xc000_00b7)
} else {
    None
};
/// The x32 interface has the same calls under numbers from here on.
const X32: u32 = 0x4000_0000;
const SYS_FCHMODAT2: c_long = 452;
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
const MODE_SETTERS: &[(c_long, u32)] = &[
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

pub(super) struct Situation {
    /// A file that root makes set-user-id would give root to whoever runs it on the host.
    pub(super) root: bool,
    /// The command is in our process group, and Landlock cannot keep its signals in.
    pub(super) group_is_exposed: bool,
}

/// What an argument must be for a call to fail.
enum When<'a> {
    HasAnyBit(u32),
    IsOneOf(&'a [u32]),
    IsNoneOf(&'a [u32]),
}

pub(super) struct Filter(Vec<sock_filter>);

impl Filter {
    pub(super) fn new(situation: &Situation) -> Self {
        let mut filter = Self(Vec::new());
        filter.load(std::mem::offset_of!(libc::seccomp_data, arch) as u32);
        filter.jump(BPF_JEQ, ARCHITECTURE.unwrap_or(0), 1, 0);
        filter.answer(SECCOMP_RET_KILL_PROCESS);
        filter.load(std::mem::offset_of!(libc::seccomp_data, nr) as u32);
        filter.jump(BPF_JGE, X32, 0, 1);
        filter.fail(ENOSYS);

        filter.deny(&FORBIDDEN, EPERM);
        filter.deny(&ABSENT, ENOSYS);
        for call in [libc::SYS_clone, libc::SYS_unshare] {
            filter.deny_when(call, 0, When::HasAnyBit(NEW_NAMESPACES as u32), EPERM);
        }
        for call in [libc::SYS_socket, libc::SYS_socketpair] {
            let families = SOCKET_FAMILIES.map(|family| family as u32);
            filter.deny_when(call, 0, When::IsNoneOf(&families), EAFNOSUPPORT);
        }
        // Typing into a terminal, or changing its driver, reaches the shell that reads it next.
        let typing = [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSETD].map(|request| request as u32);
        filter.deny_when(libc::SYS_ioctl, 1, When::IsOneOf(&typing), EPERM);
        // With a shared terminal, the process group reaches outside the PID namespace.
        filter.deny_when(libc::SYS_setpriority, 0, When::IsOneOf(&[libc::PRIO_PGRP as _]), EPERM);
        filter.deny_when(libc::SYS_ioprio_set, 0, When::IsOneOf(&[IOPRIO_WHO_PGRP]), EPERM);
        if situation.group_is_exposed {
            filter.deny_when(libc::SYS_kill, 0, When::IsOneOf(&[0]), EPERM);
        }
        if situation.root {
            filter.deny(&[libc::SYS_openat2], ENOSYS);
            for &(call, mode) in MODE_SETTERS {
                filter.deny_when(call, mode, When::HasAnyBit(libc::S_ISUID), EPERM);
            }
        }
        filter.answer(SECCOMP_RET_ALLOW);
        filter
    }

    pub(super) fn install(&self) -> rustix::io::Result<()> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // SAFETY: the kernel only reads the program, which is as long as it says.
        let installed =
            unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) };
        checked(installed).map(drop)
    }

    fn deny(&mut self, calls: &[c_long], errno: i32) {
        for (index, call) in calls.iter().enumerate() {
            let later = calls.len() - 1 - index;
            self.jump(BPF_JEQ, *call as u32, later, usize::from(later == 0));
        }
        self.fail(errno);
    }

    /// Judges the low half of the argument, which is all that the kernel reads of these. One rule for each call.
    fn deny_when(&mut self, call: c_long, argument: u32, when: When<'_>, errno: i32) {
        let (test, values) = match &when {
            When::HasAnyBit(bits) => (BPF_JSET, std::slice::from_ref(bits)),
            When::IsOneOf(values) | When::IsNoneOf(values) => (BPF_JEQ, *values),
        };
        self.jump(BPF_JEQ, call as u32, 0, values.len() + 3);
        self.load(std::mem::offset_of!(libc::seccomp_data, args) as u32 + 8 * argument);
        for (index, value) in values.iter().enumerate() {
            self.jump(test, *value, values.len() - index, 0);
        }
        let mut unmatched_then_matched = [SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO | errno as u32];
        if matches!(when, When::IsNoneOf(_)) {
            unmatched_then_matched.reverse();
        }
        unmatched_then_matched.into_iter().for_each(|answer| self.answer(answer));
    }

    fn load(&mut self, offset: u32) {
        self.0.push(sock_filter {
            code: (BPF_LD | BPF_W | BPF_ABS) as u16,
            jt: 0,
            jf: 0,
            k: offset,
        });
    }

    /// Skips `if_so` instructions if the test holds, and `if_not` otherwise.
    fn jump(&mut self, test: u32, k: u32, if_so: usize, if_not: usize) {
        self.0.push(sock_filter {
            code: (BPF_JMP | test) as u16,
            jt: if_so as u8,
            jf: if_not as u8,
            k,
        });
    }

    fn fail(&mut self, errno: i32) {
        self.answer(SECCOMP_RET_ERRNO | errno as u32);
    }

    fn answer(&mut self, k: u32) {
        self.0.push(sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k });
    }
}
