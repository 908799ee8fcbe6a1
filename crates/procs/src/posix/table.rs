//! Reading the process table, and telling one process from a later one with the same id.

use std::io;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

fn table(processes: ProcessesToUpdate<'_>) -> io::Result<System> {
    let mut table = System::new().map_err(|error| io::Error::other(error.to_string()))?;
    let details = ProcessRefreshKind::nothing().without_tasks();
    table.refresh_processes_specifics(processes, false, details);
    Ok(table)
}

/// The second in which a live process started.
pub(crate) fn birth(pid: Pid) -> Option<String> {
    let pid = sysinfo::Pid::from_u32(pid.as_raw_nonzero().get().unsigned_abs());
    let table = table(ProcessesToUpdate::Some(&[pid])).ok()?;
    let process = table.process(pid).filter(|found| found.status() != ProcessStatus::Zombie)?;
    Some(process.start_time().to_string())
}

/// Signals `pid`, and its group if it leads one, provided that `is_ours` holds a moment before.
pub(crate) fn signal_if(pid: Pid, signal: Signal, is_ours: impl Fn() -> bool) -> io::Result<()> {
    let leads_group = process::getpgid(Some(pid)) == Ok(pid);
    let sent = match is_ours() {
        true if leads_group => process::kill_process_group(pid, signal),
        true => process::kill_process(pid, signal),
        false => Ok(()),
    };
    match sent {
        Ok(()) | Err(Errno::SRCH) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// The processes whose environment may have some text in it. There is no cheap way to rule any out.
pub(crate) fn mentioning(_text: &[u8]) -> io::Result<Vec<u32>> {
    Ok(table(ProcessesToUpdate::All)?.processes().keys().map(|pid| pid.as_u32()).collect())
}
