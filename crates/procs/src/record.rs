//! The file that names one of a session's processes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Identity;

const VERSION: u32 = 1;
pub(crate) const SUFFIX: &str = ".pid";

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    identity: Identity,
}

/// The file `ROLE.pid` in a session's directory, by which [`Discovery`](crate::Discovery) finds a process.
/// Dropping this removes the file. Keep it where the session cannot write.
#[derive(Debug)]
#[must_use = "dropping a record removes it"]
pub struct Record(PathBuf);

impl Record {
    /// Records `identity` under a role such as `agent` or `supervisor`, atomically and for the owner's eyes only.
    pub fn write(session: &Path, role: &str, identity: Identity) -> io::Result<Self> {
        if role.is_empty() || !role.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-') {
            let cause = format!("the role {role:?} is not made of letters, digits and `-`");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let path = session.join(format!("{role}{SUFFIX}"));
        let mut file = tempfile::NamedTempFile::new_in(session)?;
        file.write_all(&serde_json::to_vec(&Stored { version: VERSION, identity })?)?;
        file.persist(&path)?;
        Ok(Self(path))
    }

    /// The process that a record's file names.
    pub fn read(path: &Path) -> io::Result<Identity> {
        match serde_json::from_slice(&fs::read(path)?)? {
            Stored { version: VERSION, identity } => Ok(identity),
            Stored { version, .. } => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("{path:?} has version {version}, and only {VERSION} is known"),
            )),
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        // One that stays is stale, and harmless.
        let _ = fs::remove_file(&self.0);
    }
}
