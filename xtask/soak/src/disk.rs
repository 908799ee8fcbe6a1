//! The small file system that holds the store, and the spells in which it is full.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::RwLock;

/// Sessions that end free some space, which is taken again this often.
const REFILL: Duration = Duration::from_millis(20);

pub(crate) struct Disk {
    ballast: PathBuf,
    /// Grows when a spell begins and when it ends, so it is odd during one.
    changes: AtomicUsize,
    /// Written during a spell.
    spell: RwLock<()>,
}

impl Disk {
    pub(crate) fn new(root: &Path) -> Self {
        Self { ballast: root.join("ballast"), changes: 0.into(), spell: RwLock::new(()) }
    }

    /// Keeps the disk full until `work` is done.
    pub(crate) async fn full_during<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        let _spell = self.spell.write().await;
        self.changes.fetch_add(1, Ordering::SeqCst);
        let mut ballast = File::create(&self.ballast)?;
        let mut work = std::pin::pin!(work);
        let result = loop {
            while ballast.write_all(&[1; 64 * 1024]).is_ok() {}
            if let Ok(result) = tokio::time::timeout(REFILL, &mut work).await {
                break result;
            }
        };
        drop(ballast);
        fs::remove_file(&self.ballast)?;
        self.changes.fetch_add(1, Ordering::SeqCst);
        Ok(result)
    }

    /// Waits for the end of the spell, if there is one.
    pub(crate) async fn has_room(&self) {
        drop(self.spell.read().await);
    }

    /// A function that says whether the disk has been full at any time from now on.
    pub(crate) fn watch(&self) -> impl Fn() -> bool {
        let before = self.changes.load(Ordering::SeqCst);
        move || before % 2 == 1 || self.changes.load(Ordering::SeqCst) != before
    }
}
