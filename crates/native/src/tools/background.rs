//! The process trees of commands that have returned, kept for what they put in the background.

use std::collections::VecDeque;

use agentcore_procs::Tree;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::sync::Mutex;

const MAX_TREES: usize = 64;

/// Dropping it, with the session, kills all that is left.
#[derive(Default)]
pub(super) struct Background(Mutex<VecDeque<Tree>>);

impl Background {
    pub(super) async fn keep(&self, tree: Tree) {
        let mut trees = self.0.lock().await;
        if trees.len() == MAX_TREES {
            trees.pop_front();
        }
        trees.push_back(tree);
    }

    /// Lets go of the trees in which only the root is left. It is called before the next command
    /// rather than after the last, when a daemon may be between its two forks and be missed.
    pub(super) async fn release_finished(&self) {
        let mut trees = self.0.lock().await;
        // Only on Linux does the root's parent adopt orphans, so that they can be counted.
        if trees.is_empty() || !cfg!(target_os = "linux") {
            return;
        }
        let Ok(Some(system)) = tokio::task::spawn_blocking(processes).await else { return };
        trees.retain(|tree| {
            let root = system.process(Pid::from_u32(tree.id()));
            let Some(keeper) = root.and_then(|root| root.parent()) else { return true };
            system.processes().values().filter(|it| it.parent() == Some(keeper)).count() > 1
        });
    }
}

fn processes() -> Option<System> {
    let mut system = System::new().ok()?;
    let only_parents = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, only_parents);
    Some(system)
}
