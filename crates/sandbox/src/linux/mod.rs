//! The placement `os` on Linux: namespaces, with Landlock and seccomp on top.
//!
//! Preparing makes the user and network namespaces, and a [`Plan`] of the file system. Each launch joins the two,
//! and carries out the plan in mount, PID and IPC namespaces of its own. A host that gives none gets [`Brokered`].

mod brokered;
pub(crate) mod launch;
pub(crate) mod plan;
pub(crate) mod watch;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use agentcore_grants::Policy;
use agentcore_procs::linux::spawn_confined;
use agentcore_procs::{Command, SpawnError};

pub(crate) use self::brokered::Brokered;
use self::launch::{Launch, Shared};
pub(crate) use self::launch::{make_private_nodes, seccomp_program};
use self::plan::Plan;
use self::watch::Watch;
use crate::{Abilities, Error, Listener, Process, Setup};

pub(crate) fn assumed_abilities() -> Abilities {
    Abilities {
        linux: true,
        landlock: launch::landlock_version(),
        seccomp: launch::has_seccomp(),
        root: rustix::process::geteuid().is_root(),
        ..Abilities::default()
    }
}

/// Container engines cover parts of `/proc`, this one always.
pub(crate) fn is_proc_masked() -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    statx(CWD, c"/proc/sys", AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

pub(crate) async fn probe() -> Abilities {
    static WORKS: OnceLock<()> = OnceLock::new();
    let mut abilities = assumed_abilities();
    if WORKS.get().is_none() {
        match launch::try_namespaces().await {
            Ok(()) => drop(WORKS.set(())),
            Err(error) => {
                abilities.namespace_failure = Some(error.to_string());
                abilities.broker_failure = brokered::obstacle();
            }
        }
    }
    abilities
}

#[derive(Debug)]
pub(crate) struct Namespaces {
    shared: Arc<Shared>,
    plan: Arc<Plan>,
}

impl Namespaces {
    /// Gives a listener for each of `ports`, where 0 stands for any.
    pub(crate) async fn prepare(
        policy: &Policy,
        setup: &Setup,
        ports: Vec<u16>,
    ) -> Result<(Self, Vec<Listener>), Error> {
        let plan = Plan::new(policy, setup)?.into();
        let (shared, sockets) = Shared::create(ports).await?;
        let listeners = sockets.into_iter().map(|socket| Listener::tcp(Ok(socket)));
        Ok((Self { shared: shared.into(), plan }, listeners.collect::<Result<_, _>>()?))
    }

    pub(crate) fn temp(&self) -> &Path {
        &self.plan.temp
    }

    pub(crate) async fn spawn(&self, command: Command) -> Result<Process, Error> {
        // Armed first, so that no change falls between the mounts and the watch.
        let watch = Watch::arm(&self.plan.watched)?;
        let launch = Launch::new(&command, Arc::clone(&self.shared), Arc::clone(&self.plan))?;
        let tree = spawn_confined(command, launch).await.map_err(explain)?;
        watch.protect(tree.killer());
        Ok(Process::new(tree, Some(Box::new(watch))))
    }
}

fn explain(error: SpawnError) -> Error {
    let changed = matches!(
        error.cause().raw_os_error(),
        Some(libc::ELOOP | libc::ESTALE | libc::ENOENT | libc::ENOTDIR)
    );
    match &error {
        SpawnError::Setup { action, .. } if changed && action.starts_with(launch::FIND) => {
            Error::replaced(action[launch::FIND.len()..].trim())
        }
        _ => error.into(),
    }
}
