//! Unpacks an archive. Every step starts from a descriptor of the target and follows no link, so nothing that an
//! archive says can reach outside it.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io::{self, BufReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::bufread::MultiGzDecoder;
use rustix::fs::{self, AtFlags, Mode, OFlags};
use tar::{EntryType, Header};

use super::verify::{boots_of, checked};
use super::{ArchiveError, MANIFEST, Sealed};
use crate::tree;

const BUFFER_BYTES: usize = 256 * 1024;

/// Verifies an archive and unpacks it as `home/` and `work/` in `target`, which must be new or empty.
///
/// `source` is a boot's directory, or a worker's state for its newest boot. The files belong to the caller, and
/// have their modes and times again, less the set-user-ID and set-group-ID bits.
pub fn restore(source: &Path, target: &Path) -> Result<Sealed, ArchiveError> {
    let directory = if source.join(MANIFEST).exists() {
        source.to_owned()
    } else {
        boots_of(source)?.pop().ok_or_else(|| ArchiveError::NoBoot(source.to_owned()))?
    };
    let (seal, archive) = checked(&directory)?;
    DirBuilder::new()
        .mode(0o700)
        .recursive(true)
        .create(target)
        .map_err(ArchiveError::at(target))?;
    if target.read_dir().map_err(ArchiveError::at(target))?.next().is_some() {
        return Err(ArchiveError::TargetNotEmpty(target.to_owned()));
    }
    let root = File::open(target).map_err(ArchiveError::at(target))?.into();
    let mut unpacker = Unpacker { root, parent: None, directories: Vec::new(), at: PathBuf::new() };
    let stream = MultiGzDecoder::new(BufReader::with_capacity(BUFFER_BYTES, archive));
    let unpacked = unpacker.unpack(BufReader::with_capacity(BUFFER_BYTES, stream));
    unpacked.map_err(ArchiveError::at(&target.join(&unpacker.at)))?;
    Ok(Sealed { directory, seal })
}

struct Unpacker {
    root: OwnedFd,
    /// The directory of the last entry, which is most often the next one's too.
    parent: Option<(PathBuf, OwnedFd)>,
    /// These get their modes and times last, since their contents would change the one and be barred by the other.
    directories: Vec<(PathBuf, Attributes)>,
    /// The entry in hand.
    at: PathBuf,
}

#[derive(Clone, Copy)]
struct Attributes {
    mode: u32,
    modified: SystemTime,
}

impl Attributes {
    fn of(header: &Header) -> io::Result<Self> {
        let modified = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(header.mtime()?));
        Ok(Self {
            mode: header.mode()? & 0o1777,
            modified: modified.unwrap_or(SystemTime::UNIX_EPOCH),
        })
    }

    fn apply(self, file: &File) -> io::Result<()> {
        file.set_modified(self.modified)?;
        file.set_permissions(PermissionsExt::from_mode(self.mode))
    }
}

impl Unpacker {
    fn unpack(&mut self, stream: impl Read) -> io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        for entry in tar::Archive::new(stream).entries()? {
            let mut entry = entry?;
            self.at = entry.path()?.into_owned();
            self.create(&mut entry, &mut buffer)?;
        }
        while let Some((path, attributes)) = self.directories.pop() {
            self.at = path;
            attributes.apply(&self.open(&self.at)?.into())?;
        }
        Ok(())
    }

    fn create(
        &mut self,
        entry: &mut tar::Entry<'_, impl Read>,
        buffer: &mut [u8],
    ) -> io::Result<()> {
        let (directory, name) = split(&self.at)?;
        let parent = match self.parent.take() {
            Some((path, parent)) if path == directory => parent,
            _ => self.open(directory)?,
        };
        let attributes = Attributes::of(entry.header())?;
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let target = Path::new(OsStr::from_bytes(&target));
        match entry.header().entry_type() {
            EntryType::Directory => {
                fs::mkdirat(&parent, name, Mode::RWXU)?;
                self.directories.push((self.at.clone(), attributes));
            }
            EntryType::Regular => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file =
                    File::from(fs::openat(&parent, name, flags, Mode::RUSR | Mode::WUSR)?);
                while let length @ 1.. = entry.read(buffer)? {
                    io::Write::write_all(&mut file, &buffer[..length])?;
                }
                attributes.apply(&file)?;
            }
            EntryType::Symlink => fs::symlinkat(target, &parent, name)?,
            EntryType::Link => {
                let (first_directory, first_name) = split(target)?;
                fs::linkat(
                    self.open(first_directory)?,
                    first_name,
                    &parent,
                    name,
                    AtFlags::empty(),
                )?;
            }
            other => return Err(refusal(format!("an entry of the kind {other:?}"))),
        }
        self.parent = Some((directory.to_owned(), parent));
        Ok(())
    }

    fn open(&self, directory: &Path) -> io::Result<OwnedFd> {
        let names = tree::plain_names(directory).ok_or_else(|| leads_outside(directory))?;
        names
            .into_iter()
            .try_fold(self.root.try_clone()?, |parent, name| tree::open_child(parent.as_fd(), name))
    }
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| leads_outside(path))
}

fn leads_outside(path: &Path) -> io::Error {
    refusal(format!("the path {path:?}, which leads outside the target"))
}

fn refusal(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the archive holds {what}"))
}
