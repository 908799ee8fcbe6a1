//! Calls that act on another process, which must be one of the command's own: a descendant of its keeper.

use std::ffi::c_long;
use std::fs;

use agentcore_procs::linux::checked;
use rustix::io::{self, Errno};
use rustix::process::{self, Pid};

use super::call::{Call, Reply};

/// Each takes an id first.
pub(crate) const SIGNALLERS: [c_long; 5] = [
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];
/// Calls that set limits and priorities, with the position of the id.
pub(crate) const ADJUSTERS: [(c_long, usize); 7] = [
    (libc::SYS_prlimit64, 0),
    (libc::SYS_sched_setaffinity, 0),
    (libc::SYS_sched_setattr, 0),
    (libc::SYS_sched_setparam, 0),
    (libc::SYS_sched_setscheduler, 0),
    (libc::SYS_setpriority, 1),
    (libc::SYS_ioprio_set, 1),
];
/// How often to start again when an ancestor exits while its line is being followed.
const TRIES: usize = 8;

fn id_position(number: c_long) -> Option<usize> {
    let adjuster = ADJUSTERS.iter().find(|(call, _)| *call == number);
    adjuster.map(|(_, position)| *position).or(SIGNALLERS.contains(&number).then_some(0))
}

pub(super) fn judges(number: c_long) -> bool {
    id_position(number).is_some()
}

/// To the session, a process that is not its own does not exist.
pub(super) fn answer(call: &Call, keeper: Pid) -> io::Result<Reply> {
    let id = call.integer(id_position(call.number()).ok_or(Errno::NOSYS)?);
    match Pid::from_raw(id.max(0)) {
        Some(target) if descends(target, keeper) => Ok(Reply::Proceed),
        Some(_) => Err(Errno::SRCH),
        None if call.number() == libc::SYS_kill => signal_many(call, id, keeper),
        None => Err(Errno::INVAL),
    }
}

/// The broker sends these itself: a group may have other members, and the caller could join another while it waits.
fn signal_many(call: &Call, id: i32, keeper: Pid) -> io::Result<Reply> {
    let caller = call.process()?;
    // SAFETY: the call takes no pointer. Unlike its wrapper, it allows for the group 0 of the kernel's threads.
    let group_of = |pid: Pid| unsafe { libc::getpgid(pid.as_raw_pid()) };
    let group = match id {
        -1 => None,
        0 => Some(checked(group_of(caller))?),
        _ => Some(id.checked_neg().ok_or(Errno::SRCH)?),
    };
    let is_meant = |pid: &Pid| group.map_or(*pid != caller, |group| group_of(*pid) == group);
    let all = fs::read_dir("/proc").map_err(|_| Errno::PERM)?.flatten();
    let all = all.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    let (own, others): (Vec<_>, Vec<_>) =
        all.filter(is_meant).partition(|pid| descends(*pid, keeper));

    // Signalling the whole group also reaches a child that is being forked.
    let targets = match group.filter(|group| *group > 1 && others.is_empty() && !own.is_empty()) {
        Some(group) => vec![-group],
        None => own.into_iter().map(Pid::as_raw_pid).collect(),
    };
    // SAFETY: the call takes no pointer.
    let send = |target| checked(unsafe { libc::kill(target, call.integer(1)) });
    let sent = targets.into_iter().map(send).reduce(Result::or);
    sent.unwrap_or(Err(Errno::SRCH)).map(|_| Reply::Done)
}

fn descends(target: Pid, keeper: Pid) -> bool {
    let parent = |pid: &Pid| status_field(*pid, "PPid:");
    for _ in 0..TRIES {
        let mut last = target;
        for ancestor in std::iter::successors(parent(&target), parent) {
            if ancestor == keeper {
                return true;
            }
            last = ancestor;
        }
        if last == target || process::test_kill_process(last) != Err(Errno::SRCH) {
            break;
        }
    }
    false
}

/// An id in a process's status file. The kernel escapes line breaks in the name that comes before.
pub(super) fn status_field(pid: Pid, label: &str) -> Option<Pid> {
    let status = fs::read(format!("/proc/{}/status", pid.as_raw_nonzero())).ok()?;
    let mut lines = status.split(|byte| *byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(label.as_bytes()))?;
    Pid::from_raw(str::from_utf8(value).ok()?.trim().parse().ok()?)
}
