//! Reading the process table, and telling one process from a later one with the same id.

use std::io::Read;
use std::sync::LazyLock;
use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal};

static BOOT: LazyLock<String> = LazyLock::new(|| {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
});

/// The boot and the clock tick in which a live process started. Unlike a date, setting the clock does not move it.
pub(crate) fn birth(pid: Pid) -> Option<String> {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    // The name comes before these fields, and may itself hold spaces and parentheses.
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let mut fields = fields.split_whitespace();
    let is_dead = matches!(fields.next()?, "Z" | "X");
    (!is_dead).then_some(format!("{}:{}", *BOOT, fields.nth(18)?))
}

/// Signals `pid`, and its group if it leads one, provided that `is_ours` holds once the process has been pinned.
pub(crate) fn signal_if(pid: Pid, signal: Signal, is_ours: impl Fn() -> bool) -> io::Result<()> {
    let sent = process::pidfd_open(pid, PidfdFlags::empty()).and_then(|pidfd| {
        let leads_group = process::getpgid(Some(pid)) == Ok(pid);
        match is_ours() {
            true if leads_group => process::kill_process_group(pid, signal),
            true => process::pidfd_send_signal(pidfd, signal),
            false => Ok(()),
        }
    });
    match sent {
        // The id is free, or is now a thread's.
        Ok(()) | Err(Errno::SRCH | Errno::INVAL | Errno::NOENT) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// The processes whose environment has `text` in it. It reads one file of each, which is a fraction of a full listing's work.
pub(crate) fn mentioning(text: &[u8]) -> io::Result<Vec<u32>> {
    let finder = memchr::memmem::Finder::new(text);
    let mut environment = Vec::with_capacity(64 * 1024);
    let pids = fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mentions = |pid: &u32| {
        environment.clear();
        // `take` spares the two calls with which a `File` looks up its size.
        let read = fs::File::open(format!("/proc/{pid}/environ"))
            .and_then(|file| file.take(u64::MAX).read_to_end(&mut environment));
        read.is_ok() && finder.find(&environment).is_some()
    };
    Ok(pids.filter(mentions).collect())
}
