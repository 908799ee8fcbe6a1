//! One walk of a directory for all that must be kept from a session.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use agentcore_types::names::{is_env_file, is_vcs_metadata};

use crate::{Refusal, resolve};

/// Directories read before threads are worth starting.
const SMALL_TREE: usize = 64;
const MAX_THREADS: usize = 8;

/// What one walk of a directory found. It follows no symbolic link and enters no VCS metadata.
///
/// [`Grants::verify`](crate::Grants::verify) walks each granted directory itself. A caller that needs the findings
/// first, to make views of nested repositories or to hide `.env` files, makes the scan and hands it to
/// [`Grants::scanned`](crate::Grants::scanned), so that the tree is walked once.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scan {
    root: PathBuf,
    metadata: Vec<PathBuf>,
    env_files: Vec<PathBuf>,
    pub(crate) endpoints: Vec<PathBuf>,
    pub(crate) unreadable: Vec<PathBuf>,
}

impl Scan {
    /// Walks `directory`, on several threads if it is large.
    pub fn of(directory: impl AsRef<Path>) -> Result<Self, Refusal> {
        let (root, _) = resolve::granted("directory", directory.as_ref(), &mut Vec::new())?;
        let mut pending = vec![root.clone()];
        let mut scan = Self { root, ..Self::default() };
        for _ in 0..SMALL_TREE {
            let Some(directory) = pending.pop() else { break };
            scan.read(directory, &mut pending);
        }
        if !pending.is_empty() {
            scan = Walk::finish(scan, pending);
        }
        scan.lists().into_iter().for_each(|list| list.sort());
        Ok(scan)
    }

    /// The directory's real path, with which every finding starts.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Every `.git`, `.hg`, `.jj` and `.svn`, whether a directory, a file or a link.
    pub fn vcs_metadata(&self) -> &[PathBuf] {
        &self.metadata
    }

    /// Every `.env` and `.env.*` that is or leads to a file, less templates such as `.env.example`.
    pub fn env_files(&self) -> &[PathBuf] {
        &self.env_files
    }

    fn lists(&mut self) -> [&mut Vec<PathBuf>; 4] {
        [&mut self.metadata, &mut self.env_files, &mut self.endpoints, &mut self.unreadable]
    }

    fn read(&mut self, directory: PathBuf, pending: &mut Vec<PathBuf>) {
        let listed = fs::read_dir(&directory).and_then(|entries| {
            for entry in entries {
                let entry = entry?;
                let (name, kind) = (entry.file_name(), entry.file_type()?);
                if is_vcs_metadata(&name) {
                    self.metadata.push(entry.path());
                } else if kind.is_dir() {
                    pending.push(entry.path());
                } else if kind.is_socket() || kind.is_fifo() {
                    self.endpoints.push(entry.path());
                } else if is_env_file(&name) && entry.path().is_file() {
                    self.env_files.push(entry.path());
                }
            }
            Ok(())
        });
        if listed
            .is_err_and(|e| !matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
        {
            self.unreadable.push(directory);
        }
    }
}

/// The parallel part of a scan.
struct Walk {
    queue: Mutex<Queue>,
    changed: Condvar,
}

struct Queue {
    pending: Vec<PathBuf>,
    busy: usize,
    found: Scan,
}

impl Walk {
    fn finish(found: Scan, pending: Vec<PathBuf>) -> Scan {
        let queue = Mutex::new(Queue { pending, busy: 0, found });
        let walk = Self { queue, changed: Condvar::new() };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        thread::scope(|scope| {
            for _ in 1..threads {
                // A thread that cannot start leaves its share to the others.
                let _ = thread::Builder::new().spawn_scoped(scope, || walk.work());
            }
            walk.work();
        });
        std::mem::take(&mut walk.lock().found)
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let (mut found, mut below) = (Scan::default(), Vec::new());
        let mut queue = self.lock();
        loop {
            if let Some(directory) = queue.pending.pop() {
                queue.busy += 1;
                drop(queue);
                found.read(directory, &mut below);
                queue = self.lock();
                queue.busy -= 1;
                if queue.pending.is_empty() {
                    self.changed.notify_all();
                }
                queue.pending.append(&mut below);
            } else if queue.busy > 0 {
                queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
            } else {
                break;
            }
        }
        for (all, mine) in queue.found.lists().into_iter().zip(found.lists()) {
            all.append(mine);
        }
    }
}
