//! The check that must pass before any worker's data is cleaned up.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::boot::Lock;
use super::{ARCHIVE, ArchiveError, BOOTS, MANIFEST, Manifest, Seal, Status};

/// Whether the archives of some workers can be relied on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Each worker, in order.
    pub workers: Vec<WorkerVerdict>,
}

/// Whether one worker's archives can be relied on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WorkerVerdict {
    /// Its state directory.
    pub state: PathBuf,
    /// What is wrong with the worker as a whole.
    pub problem: Option<String>,
    /// Its boots, oldest first.
    pub boots: Vec<BootVerdict>,
}

/// Whether one boot's archive can be relied on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BootVerdict {
    /// The name of its directory.
    pub id: String,
    /// What is wrong with it.
    pub problem: Option<String>,
}

impl Verdict {
    /// Whether there are workers, each has booted, and every boot has a sound archive.
    pub fn is_safe_to_clean(&self) -> bool {
        !self.workers.is_empty() && self.workers.iter().all(WorkerVerdict::is_sound)
    }
}

impl WorkerVerdict {
    /// Whether it has booted, and every boot has a sound archive.
    pub fn is_sound(&self) -> bool {
        self.problem.is_none() && self.boots.iter().all(|boot| boot.problem.is_none())
    }
}

/// Reads every archive of every worker. Each of `directories` is a worker's state, or has one in each of its
/// subdirectories. A worker whose directory's name is `expected` and not found counts as one that never booted.
pub fn verify(directories: &[impl AsRef<Path>], expected: &[String]) -> Verdict {
    let states = directories.iter().flat_map(|directory| states_in(directory.as_ref()));
    let mut workers: Vec<_> = states.map(judge).collect();
    for name in expected {
        if !workers.iter().any(|worker| worker.state.ends_with(name)) {
            let problem = Some("it has no state directory".to_owned());
            workers.push(WorkerVerdict { state: name.into(), problem, boots: Vec::new() });
        }
    }
    Verdict { workers }
}

fn states_in(directory: &Path) -> Vec<PathBuf> {
    match subdirectories(directory) {
        Ok(states) if !states.is_empty() && !states.contains(&directory.join(BOOTS)) => states,
        _ => vec![directory.to_owned()],
    }
}

fn judge(state: PathBuf) -> WorkerVerdict {
    let judge_boot = |directory: PathBuf| BootVerdict {
        id: directory.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        problem: checked(&directory).err().map(|error| error.to_string()),
    };
    match boots_of(&state).and_then(|boots| Lock::take(&state).map(|_| boots)) {
        Ok(boots) => WorkerVerdict {
            state,
            problem: None,
            boots: boots.into_iter().map(judge_boot).collect(),
        },
        Err(error) => WorkerVerdict { state, problem: Some(error.to_string()), boots: Vec::new() },
    }
}

/// The directories of a worker's boots, oldest first. There is at least one.
pub(super) fn boots_of(state: &Path) -> Result<Vec<PathBuf>, ArchiveError> {
    let directory = state.join(BOOTS);
    refuse_links([state, &directory])?;
    let mut boots = match subdirectories(&directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        boots => boots.map_err(ArchiveError::at(&directory))?,
    };
    boots.retain(|boot| {
        boot.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    if boots.is_empty() { Err(ArchiveError::NoBoot(state.to_owned())) } else { Ok(boots) }
}

/// Links are among them, so that they are judged and not passed over.
fn subdirectories(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| (path.is_dir() || path.is_symlink()) && !path.ends_with("lost+found"));
    paths.sort_unstable();
    Ok(paths)
}

/// The boot's archive, open at its start, if it is the one that the manifest describes.
pub(super) fn checked(directory: &Path) -> Result<(Seal, File), ArchiveError> {
    let path = directory.join(ARCHIVE);
    refuse_links([directory, &directory.join(MANIFEST), &path])?;
    let seal = match Manifest::read(directory)?.status {
        Status::Complete(seal) => seal,
        Status::Running => {
            return Err(ArchiveError::Unsealed("the worker crashed, or is still running".into()));
        }
        Status::Failed { error } => return Err(ArchiveError::Unsealed(error)),
    };
    let mut file = File::open(&path).map_err(ArchiveError::at(&path))?;
    let bytes = file.metadata().map_err(ArchiveError::at(&path))?.len();
    if bytes != seal.bytes {
        return Err(ArchiveError::Damaged(format!(
            "it has {bytes} bytes, and was sealed with {}",
            seal.bytes
        )));
    }
    if digest(&mut file).map_err(ArchiveError::at(&path))? != seal.sha256 {
        return Err(ArchiveError::Damaged("its digest is not the manifest's".into()));
    }
    Ok((seal, file))
}

fn refuse_links<const N: usize>(paths: [&Path; N]) -> Result<(), ArchiveError> {
    paths
        .into_iter()
        .find(|path| path.is_symlink())
        .map_or(Ok(()), |link| Err(ArchiveError::Link(link.to_owned())))
}

fn digest(file: &mut File) -> io::Result<String> {
    let (mut reader, mut digest) = (BufReader::with_capacity(1024 * 1024, &*file), Sha256::new());
    while let block @ [_, ..] = reader.fill_buf()? {
        let length = block.len();
        digest.update(block);
        reader.consume(length);
    }
    file.rewind()?;
    Ok(hex::encode(digest.finalize()))
}
