//! The files that an agent unpacks when it first starts, made once and shared by its sessions.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use agentcore_grants::Grants;
use agentcore_sandbox::Stdio;
use jiff::Timestamp;

use crate::backend::{Installation, Unpack};
use crate::store::{self, Store, StoreError};
use crate::{Error, Exec, Runner};

const CACHE: &str = "unpacked";
/// The most that passes between planning a session and its recorded start.
const STARTING_TIME: Duration = Duration::from_secs(3600);

/// One program's place in the store's cache.
#[derive(Debug)]
pub(crate) struct Unpacked {
    how: Unpack,
    directory: PathBuf,
}

impl Unpacked {
    /// Makes the place, which stays empty until it is filled. Another version of the program gets another.
    pub(crate) fn reserve(
        runner: &Runner,
        agent: &str,
        installation: &Installation,
        how: Unpack,
    ) -> Result<Self, StoreError> {
        let program = installation.entry();
        let file = program.metadata().map_err(StoreError::at(program))?;
        let name = format!("{agent}-{:x}-{:x}-{:x}", file.ino(), file.size(), file.mtime());
        let directory = runner.store().root().join(CACHE).join(name);
        store::create_private_dir(&directory)?;
        let used = File::open(&directory).and_then(|dir| dir.set_modified(SystemTime::now()));
        used.map_err(StoreError::at(&directory))?;
        Ok(Self { how, directory })
    }

    /// Removes the files of each program that no session has started since `cutoff`.
    pub(crate) fn prune(store: &Store, cutoff: Timestamp) -> Result<(), StoreError> {
        for entry in std::fs::read_dir(store.root().join(CACHE)).into_iter().flatten().flatten() {
            let used = entry.metadata().and_then(|dir| dir.modified()).ok();
            let started = used.and_then(|used| Timestamp::try_from(used + STARTING_TIME).ok());
            if started.is_some_and(|started| started < cutoff) {
                // Under its own name, half of it would pass for the whole.
                let old = entry.path().with_extension("old");
                std::fs::rename(entry.path(), &old).map_err(StoreError::at(&old))?;
                store::remove_tree(&old)?;
            }
        }
        Ok(())
    }

    /// What a session must be able to read.
    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Unpacks the program unless that has been done, and gives the variable that points it to its files.
    ///
    /// Every later session runs these files, so the run that makes them sees no project and no network.
    pub(crate) async fn fill(
        self,
        runner: &Runner,
        installation: &Installation,
    ) -> Result<(&'static str, PathBuf), Error> {
        let (Unpack { variable, args }, files) = (self.how, self.directory.join("files"));
        if files.is_dir() {
            return Ok((variable, files));
        }
        // A session's directory is removed when it is dropped, and pruned after a crash.
        let scratch = runner.store().create("unpack")?;
        let fresh = scratch.path().join("files");
        store::create_private_dir(&fresh)?;
        let grants = Grants::new().system().env(variable).write(&fresh);
        let grants = installation.readable.iter().fold(grants, Grants::installation);
        let args = installation.args.iter().cloned().chain(args.iter().map(Into::into));
        let mut exec = Exec::new(&installation.program, args, &fresh, grants);
        exec.env.insert(variable.into(), fresh.to_string_lossy().into_owned());
        exec.stdio = [Stdio::Null, Stdio::Null, Stdio::Null];
        let finished = runner.exec(exec).await?.finish().await;
        let status = finished.map_err(StoreError::at(&fresh))?.status;
        if !status.success() {
            return Err(Error::invalid(
                format!("{} could not unpack itself ({status})", installation.entry().display()),
                format!("check that it runs, and that {} has room", self.directory.display()),
            ));
        }
        match std::fs::rename(&fresh, &files) {
            // Another session may have been quicker.
            Err(cause) if !files.is_dir() => Err(StoreError::at(&files)(cause).into()),
            _ => Ok((variable, files)),
        }
    }
}
