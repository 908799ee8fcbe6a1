//! The throwaway directory of one isolated run.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

const SUBDIRECTORIES: [&str; 3] = ["home", "tmp", "work"];

pub(super) struct Scratch(TempDir);

impl Scratch {
    pub(super) fn new() -> io::Result<Self> {
        // Always in /tmp: the developer's TMPDIR may be private, or too long for a socket's path.
        let dir = tempfile::Builder::new()
            .prefix("iso-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in("/tmp")?;
        for name in SUBDIRECTORIES {
            fs::create_dir(dir.path().join(name))?;
        }
        Ok(Self(dir))
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn give_to(&self, id: u32) -> io::Result<()> {
        SUBDIRECTORIES.iter().try_for_each(|name| chown(self.path(name), Some(id), Some(id)))?;
        chown(self.0.path(), Some(id), Some(id))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Tests leave read-only directories, which only root can empty as they are.
        if fs::remove_dir_all(self.0.path()).is_err() {
            let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.0.path()).status();
        }
    }
}
