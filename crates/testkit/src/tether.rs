//! Follows processes inside a sandbox from outside, with no process ids and no polling.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

/// A file that a session's processes hold a lock on for as long as any of them lives.
///
/// It needs `flock` and `setsid` from util-linux.
#[derive(Debug)]
pub struct Tether {
    path: PathBuf,
}

impl Tether {
    /// A tether in `dir`, which the session must be able to read.
    ///
    /// # Panics
    /// If `dir` cannot be written.
    pub fn new(dir: &Path) -> Self {
        let path = dir.join("tether");
        File::create(&path).expect("the directory can be written");
        Self { path }
    }

    /// A line of shell that leaves behind processes which try hard to survive: one in a session of its own, and one
    /// forked twice, both deaf to polite signals. They hold the tether by the time that the line has ended.
    pub fn daemons(&self) -> String {
        let linger = "sh -c \"trap '' TERM INT HUP; exec sleep 3600\" </dev/null >/dev/null 2>&1";
        format!("(exec 9<'{}'; flock -s 9; setsid -f {linger}; ({linger} &) )", self.path.display())
    }

    /// Whether any such process is alive.
    ///
    /// # Panics
    /// If the file has gone.
    pub fn is_held(&self) -> bool {
        matches!(
            File::open(&self.path).expect("the tether exists").try_lock(),
            Err(TryLockError::WouldBlock)
        )
    }

    /// Blocks until the last of them is gone.
    ///
    /// # Panics
    /// If the file has gone.
    pub fn wait_until_free(&self) {
        File::open(&self.path).and_then(|file| file.lock()).expect("the tether exists");
    }
}
