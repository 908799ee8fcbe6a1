//! A review's directory: private, locked while in use, each file versioned and written whole or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;

/// The `version` of every JSON file in a review's directory, and of the JSON output.
pub const FORMAT_VERSION: u32 = 1;

pub(crate) const BUNDLE: &str = "review.json";
pub(crate) const PATCH: &str = "diff.patch";
pub(crate) const BRIEF: &str = "brief.json";
pub(crate) const SPEND: &str = "spend.json";
pub(crate) const FINDINGS: &str = "findings.json";
pub(crate) const TRIAGE: &str = "triage.json";
pub(crate) const VERIFICATION: &str = "verification.json";
const CHECKOUT: &str = "checkout";
const LOCK: &str = "review.lock";

#[derive(Debug)]
pub(crate) struct Store {
    dir: PathBuf,
    lock: File,
}

impl Store {
    /// Opens a review's directory, or makes one of a directory that is empty or missing.
    pub(crate) fn create(dir: &Path) -> Result<Self, Error> {
        create_private_dir(dir)?;
        let is_ours =
            dir.join(LOCK).exists() || dir.join(BUNDLE).exists() && dir.join(PATCH).exists();
        if !is_ours && fs::read_dir(dir).map_err(Error::at(dir))?.next().is_some() {
            return Err(Error::NotAReview(dir.to_owned()));
        }
        Self::lock(dir)
    }

    pub(crate) fn open(dir: &Path) -> Result<Self, Error> {
        if !dir.join(BUNDLE).exists() {
            return Err(Error::NotAReview(dir.to_owned()));
        }
        Self::lock(dir)
    }

    fn lock(dir: &Path) -> Result<Self, Error> {
        let dir = dir.canonicalize().map_err(Error::at(dir))?;
        let path = dir.join(LOCK);
        let lock =
            File::options().create(true).append(true).open(&path).map_err(Error::at(&path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { dir, lock }),
            Err(TryLockError::WouldBlock) => Err(Error::Busy(dir)),
            Err(TryLockError::Error(cause)) => Err(Error::Io { path, cause }),
        }
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn checkout(&self) -> PathBuf {
        self.dir.join(CHECKOUT)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        read_json(&self.dir.join(name))
    }

    pub(crate) fn write(&self, name: &str, content: &impl Serialize) -> Result<(), Error> {
        write_atomically(&self.dir.join(name), versioned_json(content).as_bytes())
    }
}

impl Drop for Store {
    /// Closing is not enough: a child that is being started holds a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// The file of one angle's answer about one part of the diff.
pub(crate) fn angle_file(angle: &str, part: usize) -> String {
    format!("angles/{angle}.{part}.json")
}

pub(crate) fn versioned_json(content: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u32,
        #[serde(flatten)]
        content: T,
    }
    let versioned = Versioned { version: FORMAT_VERSION, content };
    serde_json::to_string_pretty(&versioned).expect("stored types are structs with text keys")
        + "\n"
}

/// `None` if there is no such file.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let text = match read_text(path) {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    let Header { version } =
        serde_json::from_str(&text).map_err(|error| Error::corrupt(path, error))?;
    if version != FORMAT_VERSION {
        return Err(Error::corrupt(
            path,
            format!("its version is {version}, not {FORMAT_VERSION}"),
        ));
    }
    serde_json::from_str(&text).map(Some).map_err(|error| Error::corrupt(path, error))
}

/// UTF-8, less a byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let text = fs::read_to_string(path).map_err(Error::at(path))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The file is readable by its owner alone.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let dir = path.parent().filter(|dir| *dir != Path::new("")).unwrap_or(Path::new("."));
    create_private_dir(dir)?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        io::Result::Ok(())
    };
    write().map_err(Error::at(path))
}

pub(crate) fn create_private_dir(dir: &Path) -> Result<(), Error> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir).map_err(Error::at(dir))
}
