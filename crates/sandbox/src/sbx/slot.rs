//! Keeping a Docker Sandbox warm between sessions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentcore_grants::{Access, BoxOptions, Policy};
use tokio::sync::Mutex;

use super::machine::Machine;
use super::workspaces::Workspaces;
use crate::boxed::unsupported;
use crate::{Error, Setup};

/// A place for one Docker Sandbox that sessions use one after another. See [`Setup::slot`].
///
/// A machine's mounts are fixed when it is created, so all that such a session reads must be in
/// [`readable`](Self::readable), and all that it writes in [`writable`](Self::writable). The sessions are not kept
/// from each other. Dropping the slot removes the machine.
#[derive(Debug)]
pub struct Slot {
    directory: PathBuf,
    warm: Mutex<Option<Warm>>,
}

#[derive(Debug)]
struct Warm {
    machine: Arc<Machine>,
    made_for: (String, BoxOptions),
}

impl Slot {
    /// An empty slot in an existing directory that is its alone, and is among the sessions' so that
    /// [`find_boxes`](crate::find_boxes) sees its machine.
    pub fn new(directory: &Path) -> Result<Self, Error> {
        let make = || {
            let slot = Self { directory: directory.canonicalize()?, warm: Mutex::default() };
            std::fs::create_dir_all(slot.readable())?;
            std::fs::create_dir_all(slot.writable())?;
            std::io::Result::Ok(slot)
        };
        make().map_err(|cause| Error::setup(format!("make a slot in {directory:?}"), cause))
    }

    /// The directory that its machine mounts read-only.
    pub fn readable(&self) -> PathBuf {
        self.directory.join("readable")
    }

    /// The directory that its machine mounts writable.
    pub fn writable(&self) -> PathBuf {
        self.directory.join("writable")
    }

    /// Removes its machine, if it has one. The next session gets a new one.
    pub async fn discard(&self) {
        discard(self.warm.lock().await.take()).await;
    }

    pub(super) async fn machine(
        &self,
        policy: &Policy,
        setup: &Setup,
        needed: &Workspaces,
    ) -> Result<Arc<Machine>, Error> {
        let mut workspaces = Workspaces::default();
        workspaces.add(&self.readable(), Access::Read)?;
        workspaces.add(&self.writable(), Access::Write)?;
        if !workspaces.serve(needed) {
            let cause = "a warm Docker Sandbox cannot mount paths outside its slot";
            return Err(unsupported(cause, "give this session a sandbox of its own").into());
        }
        let made_for =
            (format!("{} {}", policy.agent(), policy.vcs()), policy.box_options().clone());
        let mut warm = self.warm.lock().await;
        if let Some(Warm { machine, .. }) = warm.as_ref().filter(|warm| warm.made_for == made_for)
            && machine.is_closed().await
        {
            return Ok(Arc::clone(machine));
        }
        discard(warm.take()).await;
        let machine =
            Machine::create(policy, &setup.clone().owner(&self.directory), &workspaces).await?;
        Ok(Arc::clone(&warm.insert(Warm { machine: machine.into(), made_for }).machine))
    }
}

/// A machine that is still in use goes with its last user.
async fn discard(warm: Option<Warm>) {
    if let Some(machine) = warm.and_then(|warm| Arc::into_inner(warm.machine)) {
        machine.remove().await;
    }
}
