//! The second seccomp filter: what would reach the host for lack of a namespace, and what the broker decides.

use std::ffi::c_long;

use libc::{EACCES, ENOSYS, EOPNOTSUPP, EPERM, EPROTONOSUPPORT};

use super::broker::{metadata, processes};
use crate::linux::launch::bpf::Answer::{Allow, Ask, Fail};
use crate::linux::launch::bpf::Program;
use crate::linux::launch::bpf::When::{HasAnyBit, HasField, IsNoneOf, IsOneOf};

const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;
const SOCKET_TYPE: u32 = 0xf;
const IOPRIO_WHO_PROCESS: u32 = 1;

/// System V and POSIX objects have one set of names for the whole host.
const SHARED_IPC: [c_long; 13] = [
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];
/// Newer forms of calls that are judged here. Programs fall back to the older ones.
const ABSENT: [c_long; 4] =
    [libc::SYS_openat2, SYS_SETXATTRAT, SYS_REMOVEXATTRAT, SYS_FILE_SETATTR];
/// Calls that open a file, with the position of their flags.
const OPENERS: &[(c_long, usize)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];
/// Requests that change a file through a descriptor that is open only for reading.
const FILE_CHANGES: [u32; 7] = [
    0x4008_6602, // FS_IOC_SETFLAGS
    0x401c_5820, // FS_IOC_FSSETXATTR
    0x4008_7602, // FS_IOC_SETVERSION
    0x4008_6604, // EXT4_IOC_SETVERSION
    0x4080_6685, // FS_IOC_ENABLE_VERITY
    0x800c_6613, // FS_IOC_SET_ENCRYPTION_POLICY
    0x4008_941a, // BTRFS_IOC_SUBVOL_SETFLAGS
];
/// The requests of btrfs that make and remove subvolumes differ only in their lowest byte.
const SUBVOLUME_CHANGES: u32 = 0x5000_9400;
/// `F_SETOWN` and `F_SETOWN_EX`, then `FIOSETOWN` and `SIOCSPGRP`: each names a process for the kernel to signal.
const OWNER_SETTERS: [(c_long, [u32; 2]); 2] =
    [(libc::SYS_fcntl, [8, 15]), (libc::SYS_ioctl, [0x8901, 0x8902])];

/// Where Landlock keeps signals in, the broker is spared them.
pub(super) fn program(signals_are_scoped: bool) -> Vec<libc::sock_filter> {
    let mut program = Program::new();
    program.always(&SHARED_IPC, Fail(EPERM));
    program.always(&ABSENT, Fail(ENOSYS));
    files(&mut program);
    sockets(&mut program);
    other_processes(&mut program);
    if !signals_are_scoped {
        signals(&mut program);
    }
    // The newest listener is the one that is asked, so the session must not have one.
    let listener = HasAnyBit(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32);
    program.when(libc::SYS_seccomp, &[(1, listener)], Fail(EPERM));
    // The broker could not read the arguments of a process that is not dumpable.
    let hiding = [(0, IsOneOf(&[libc::PR_SET_DUMPABLE as u32])), (1, IsOneOf(&[0]))];
    program.when(libc::SYS_prctl, &hiding, Fail(0));
    program.finish()
}

fn files(program: &mut Program) {
    program.always(&metadata::calls().collect::<Vec<_>>(), Ask);
    // With both bits a file is opened for `ioctl` alone, and Landlock checks nothing.
    for &(call, flags) in OPENERS {
        program.when(call, &[(flags, HasField(0b11, 0b11))], Fail(EACCES));
    }
    program.when(libc::SYS_ioctl, &[(1, IsOneOf(&FILE_CHANGES))], Fail(EPERM));
    program.when(libc::SYS_ioctl, &[(1, HasField(!0xff, SUBVOLUME_CHANGES))], Fail(EPERM));
    program.when(libc::SYS_ioctl, &[(1, IsOneOf(&[libc::TIOCGPTPEER as u32]))], Ask);
}

/// Only sockets that must connect before they send are allowed, and the one that lists network interfaces.
fn sockets(program: &mut Program) {
    let of_type = |kind: i32| (1, HasField(SOCKET_TYPE, kind as u32));
    let unix = (0, IsOneOf(&[libc::AF_UNIX as u32]));
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        program.when(call, &[unix, of_type(libc::SOCK_STREAM)], Allow);
        program.when(call, &[unix, of_type(libc::SOCK_SEQPACKET)], Allow);
    }
    let internet = (0, IsOneOf(&[libc::AF_INET as u32, libc::AF_INET6 as u32]));
    let tcp = (2, IsOneOf(&[0, libc::IPPROTO_TCP as u32]));
    program.when(libc::SYS_socket, &[internet, of_type(libc::SOCK_STREAM), tcp], Allow);
    let routes =
        [(0, IsOneOf(&[libc::AF_NETLINK as u32])), (2, IsOneOf(&[libc::NETLINK_ROUTE as u32]))];
    program.when(libc::SYS_socket, &routes, Allow);
    program.always(&[libc::SYS_socket, libc::SYS_socketpair], Fail(EPROTONOSUPPORT));

    program.always(&[libc::SYS_connect, libc::SYS_listen], Ask);
    // TCP Fast Open connects as it sends.
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        program.when(call, &[(flags, HasAnyBit(libc::MSG_FASTOPEN as u32))], Fail(EOPNOTSUPP));
    }
}

/// Limits and priorities. An id of 0 is the caller's own.
fn other_processes(program: &mut Program) {
    for (call, one_process) in [
        (libc::SYS_setpriority, libc::PRIO_PROCESS as _),
        (libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS),
    ] {
        program.when(call, &[(0, IsNoneOf(&[one_process]))], Fail(EPERM));
    }
    for (call, id) in processes::ADJUSTERS {
        program.when(call, &[(id, IsNoneOf(&[0]))], Ask);
    }
}

fn signals(program: &mut Program) {
    program.always(&processes::SIGNALLERS, Ask);
    // Its descriptor could be swapped after the broker had looked.
    program.always(&[libc::SYS_pidfd_send_signal], Fail(ENOSYS));
    for (call, requests) in OWNER_SETTERS {
        program.when(call, &[(1, IsOneOf(&requests))], Fail(EPERM));
    }
}
