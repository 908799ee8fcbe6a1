//! Careful file operations: records, and reads and removals in places that a session could write.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use gix::bstr::{BStr, ByteSlice};
use rustix::fs::{Mode, OFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{At, Error, Result};

/// The version of every record that this crate stores.
const RECORD_VERSION: u32 = 1;

/// The most that is read of a file of patterns or references.
const SMALL_FILE_LIMIT: u64 = 100 << 20;

pub(crate) fn bytes(path: &Path) -> &BStr {
    path.as_os_str().as_bytes().as_bstr()
}

pub(crate) fn path(bytes: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}

/// Turns "there is no such file" into `None`.
pub(crate) fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Opens a regular file. A link is not followed and a pipe is not waited for: both count as absent.
pub(crate) fn open_regular(path: &Path) -> Result<Option<File>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(rustix::io::Errno::LOOP | rustix::io::Errno::NXIO) => None,
        opened => optional(opened.map(File::from).map_err(Into::into)).at(path)?,
    };
    Ok(file.filter(|file| file.metadata().is_ok_and(|metadata| metadata.is_file())))
}

/// Reads a small regular file, under the rules of [`open_regular`].
pub(crate) fn read_regular(path: &Path) -> Result<Option<Vec<u8>>> {
    let Some(file) = open_regular(path)? else { return Ok(None) };
    let mut content = Vec::new();
    file.take(SMALL_FILE_LIMIT).read_to_end(&mut content).at(path)?;
    Ok(Some(content))
}

pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, content).at(path)
}

/// Makes a directory and its parents, for the owner alone.
pub(crate) fn private_dir(path: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

/// Replaces a file in one step, readable by the owner alone.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path)).at(path)?;
    file.write_all(content).at(path)?;
    file.persist(path).map(drop).at(path)
}

/// A temporary file for objects, with the name that `git gc` sweeps up and the mode that git gives them.
pub(crate) fn object_file(dir: &Path) -> Result<tempfile::NamedTempFile> {
    tempfile::Builder::new()
        .prefix("tmp_pack_")
        .permissions(fs::Permissions::from_mode(0o444))
        .tempfile_in(dir)
        .at(dir)
}

/// Removes whatever is at `path`, even directories that were made read-only. Links are not followed.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let Some(metadata) = optional(fs::symlink_metadata(path)).at(path)? else { return Ok(()) };
    if !metadata.is_dir() {
        return optional(fs::remove_file(path)).map(drop).at(path);
    }
    match optional(fs::remove_dir_all(path)) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            fs::set_permissions(path, fs::Permissions::from_mode(0o700)).at(path)?;
            for entry in fs::read_dir(path).at(path)? {
                remove(&entry.at(path)?.path())?;
            }
            fs::remove_dir(path).at(path)
        }
        other => other.map(drop).at(path),
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

pub(crate) fn save<T: Serialize>(path: &Path, record: &T) -> Result<()> {
    replace(
        path,
        &serde_json::to_vec_pretty(&Versioned { version: RECORD_VERSION, record }).at(path)?,
    )
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(json) = optional(fs::read(path)).at(path)? else { return Ok(None) };
    let damaged = |cause: String| Error::Record { path: path.to_owned(), cause };
    let stored: Versioned<serde_json::Value> =
        serde_json::from_slice(&json).map_err(|e| damaged(e.to_string()))?;
    if stored.version != RECORD_VERSION {
        return Err(damaged(format!("its version is {}, not {RECORD_VERSION}", stored.version)));
    }
    serde_json::from_value(stored.record).map(Some).map_err(|e| damaged(e.to_string()))
}

/// A path in a record: a string where it is UTF-8, else an array of bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum StoredPath {
    Text(String),
    Bytes(Vec<u8>),
}

impl StoredPath {
    pub(crate) fn new(path: &[u8]) -> Self {
        String::from_utf8(path.to_vec())
            .map_or_else(|error| Self::Bytes(error.into_bytes()), Self::Text)
    }

    pub(crate) fn as_bytes(&self) -> &BStr {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::Bytes(bytes) => bytes.as_bstr(),
        }
    }
}

/// Whether the repository path `path` is `dir` or lies below it. The empty `dir` is the root.
pub(crate) fn is_within(path: &[u8], dir: &[u8]) -> bool {
    dir.is_empty() || path.strip_prefix(dir).is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
}

/// `path` with links resolved in all but its last component, which need not exist.
pub(crate) fn resolve_parent(path: &Path) -> std::path::PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => {
            parent.canonicalize().unwrap_or_else(|_| resolve_parent(parent)).join(name)
        }
        _ => path.canonicalize().unwrap_or_else(|_| path.to_owned()),
    }
}
