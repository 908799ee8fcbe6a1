//! Writes directories as a tar stream.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags};
use tar::{EntryType, Header};

use super::ArchiveError;
use super::credentials::{Masker, is_login};
use crate::tree::{self, Descend, Entry};

const RECORD_BYTES: usize = 512;
/// In the home, what a harness has unpacked of itself. It is large, and is made again when it is missing.
const UNPACKED_PROGRAMS: &str = "agentcore/unpacked";

/// What went into a stream, and what did not.
#[derive(Debug, Default)]
pub(super) struct Packed {
    pub(super) entries: u64,
    pub(super) omitted: Vec<String>,
    pub(super) masked: Vec<String>,
}

/// Writes `home` as `home/` and `workspace` as `work/`.
pub(super) fn pack(
    home: &Path,
    workspace: &Path,
    masker: &Masker,
    out: impl Write,
) -> Result<Packed, ArchiveError> {
    let mut packer = Packer {
        out,
        masker,
        buffer: masker.buffer(),
        first_names: HashMap::new(),
        packed: Packed::default(),
    };
    let failed = |(path, cause)| ArchiveError::Io { path, cause };
    tree::walk(home, |entry| match Path::new("home").join(entry.path) {
        name if is_login(entry.path) || entry.path == Path::new(UNPACKED_PROGRAMS) => {
            Ok(packer.omit(&name))
        }
        name => packer.add(entry, &name),
    })
    .map_err(failed)?;
    tree::walk(workspace, |entry| packer.add(entry, &Path::new("work").join(entry.path)))
        .map_err(failed)?;
    let end = packer.out.write_all(&[0; 2 * RECORD_BYTES]).and_then(|()| packer.out.flush());
    end.map_err(ArchiveError::at(workspace))?;
    Ok(packer.packed)
}

struct Packer<'a, W> {
    out: W,
    masker: &'a Masker,
    buffer: Vec<u8>,
    /// The name under which each file with several was stored, by device and inode.
    first_names: HashMap<(u64, u64), PathBuf>,
    packed: Packed,
}

#[allow(
    clippy::useless_conversion,
    clippy::unnecessary_cast,
    reason = "the fields of `stat` differ by system"
)]
impl<W: Write> Packer<'_, W> {
    fn omit(&mut self, name: &Path) -> Descend {
        self.packed.omitted.push(name.display().to_string());
        Descend::No
    }

    fn add(&mut self, entry: &Entry<'_>, name: &Path) -> io::Result<Descend> {
        let stat = &entry.stat;
        let mut header = Header::new_gnu();
        header.set_mode(u32::from(stat.st_mode) & 0o7777);
        header.set_uid(stat.st_uid.into());
        header.set_gid(stat.st_gid.into());
        header.set_mtime(stat.st_mtime.try_into().unwrap_or(0));
        header.set_size(0);
        match entry.kind() {
            FileType::Directory => self.header(header, EntryType::Directory, name, b"")?,
            FileType::Symlink => {
                let target = fs::readlinkat(entry.parent, entry.name, Vec::new())?;
                self.header(header, EntryType::Symlink, name, target.as_bytes())?;
            }
            FileType::RegularFile => match self.earlier_name(entry, name) {
                Some(first) => {
                    self.header(header, EntryType::Link, name, first.as_os_str().as_bytes())?
                }
                None => self.file(header, entry, name)?,
            },
            _ => return Ok(self.omit(name)),
        }
        self.packed.entries += 1;
        Ok(Descend::Yes)
    }

    fn earlier_name(&mut self, entry: &Entry<'_>, name: &Path) -> Option<PathBuf> {
        if entry.stat.st_nlink < 2 {
            return None;
        }
        match self.first_names.entry((entry.stat.st_dev as u64, entry.stat.st_ino as u64)) {
            Slot::Occupied(first) => Some(first.get().clone()),
            Slot::Vacant(slot) => {
                slot.insert(name.to_owned());
                None
            }
        }
    }

    fn file(&mut self, mut header: Header, entry: &Entry<'_>, name: &Path) -> io::Result<()> {
        // Should it have become a pipe since it was seen, opening must not wait for a writer.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(fs::openat(entry.parent, entry.name, flags, Mode::empty())?);
        let size = entry.stat.st_size as u64;
        header.set_size(size);
        self.header(header, EntryType::Regular, name, b"")?;
        if self.masker.copy(file, size, &mut self.out, &mut self.buffer)? {
            self.packed.masked.push(name.display().to_string());
        }
        self.pad(size)
    }

    /// Names are copied as they are, where the library's own setters would tidy a link's target.
    fn header(
        &mut self,
        mut header: Header,
        kind: EntryType,
        name: &Path,
        target: &[u8],
    ) -> io::Result<()> {
        let fields = header.as_old_mut();
        self.fill(&mut fields.name, name.as_os_str().as_bytes(), EntryType::GNULongName)?;
        self.fill(&mut fields.linkname, target, EntryType::GNULongLink)?;
        header.set_entry_type(kind);
        header.set_cksum();
        self.out.write_all(header.as_bytes())
    }

    /// Text that does not fit its field goes ahead, in an entry of its own.
    fn fill(&mut self, field: &mut [u8], text: &[u8], overflow: EntryType) -> io::Result<()> {
        let fitting = text.len().min(field.len());
        field[..fitting].copy_from_slice(&text[..fitting]);
        if fitting == text.len() {
            return Ok(());
        }
        let (mut header, size) = (Header::new_gnu(), text.len() as u64 + 1);
        header.set_size(size);
        self.header(header, overflow, "././@LongLink".as_ref(), b"")?;
        self.out.write_all(&[text, b"\0"].concat())?;
        self.pad(size)
    }

    fn pad(&mut self, size: u64) -> io::Result<()> {
        self.out.write_all(
            &[0; RECORD_BYTES][..(size.next_multiple_of(RECORD_BYTES as u64) - size) as usize],
        )
    }
}
