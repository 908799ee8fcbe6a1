//! Writes directories as a tar stream.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags};
use tar::{EntryType, Header};

use super::credentials::{Masker, is_login};
use super::{ArchiveError, git};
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
    pub(super) unsearched: Vec<String>,
}

/// Writes `home` as `home/` and `workspace` as `work/`. Masked copies of Git's files are made in `scratch`.
pub(super) fn pack(
    home: &Path,
    workspace: &Path,
    masker: &Masker,
    scratch: &Path,
    out: impl Write,
) -> Result<Packed, ArchiveError> {
    let mut packer = Packer {
        out,
        masker,
        buffer: masker.buffer(),
        scratch,
        substitutes: HashMap::new(),
        first_names: HashMap::new(),
        packed: Packed::default(),
    };
    let failed = |(path, cause)| ArchiveError::Io { path, cause };
    tree::walk(home, |entry| match Path::new("home").join(entry.path) {
        name if is_login(entry.path) || entry.path == Path::new(UNPACKED_PROGRAMS) => {
            Ok(packer.omit(&name))
        }
        name => packer.add(home, entry, &name),
    })
    .map_err(failed)?;
    tree::walk(workspace, |entry| {
        packer.add(workspace, entry, &Path::new("work").join(entry.path))
    })
    .map_err(failed)?;
    let end = packer.out.write_all(&[0; 2 * RECORD_BYTES]).and_then(|()| packer.out.flush());
    end.map_err(ArchiveError::at(workspace))?;
    Ok(packer.packed)
}

struct Packer<'a, W> {
    out: W,
    masker: &'a Masker,
    buffer: Vec<u8>,
    scratch: &'a Path,
    /// By name, what takes the place of the files of a Git pack that holds a credential. `None` leaves one out.
    substitutes: HashMap<PathBuf, Option<File>>,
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

    fn add(&mut self, root: &Path, entry: &Entry<'_>, name: &Path) -> io::Result<Descend> {
        let stat = &entry.stat;
        let mut header = Header::new_gnu();
        header.set_mode(u32::from(stat.st_mode) & 0o7777);
        header.set_uid(stat.st_uid.into());
        header.set_gid(stat.st_gid.into());
        header.set_mtime(stat.st_mtime.try_into().unwrap_or(0));
        header.set_size(0);
        match entry.kind() {
            FileType::Directory => {
                if entry.path.ends_with("objects/pack") && !self.masker.is_empty() {
                    self.mask_packs(&root.join(entry.path), name)?;
                }
                self.header(header, EntryType::Directory, name, b"")?;
            }
            FileType::Symlink => {
                let target = fs::readlinkat(entry.parent, entry.name, Vec::new())?;
                self.header(header, EntryType::Symlink, name, target.as_bytes())?;
            }
            FileType::RegularFile => match self.substitutes.remove(name) {
                Some(Some(masked)) => self.substitute(header, masked, name)?,
                Some(None) => return Ok(self.omit(name)),
                None => match self.earlier_name(entry, name) {
                    Some(first) => {
                        self.header(header, EntryType::Link, name, first.as_os_str().as_bytes())?
                    }
                    None => self.file(header, entry, name)?,
                },
            },
            _ => return Ok(self.omit(name)),
        }
        self.packed.entries += 1;
        Ok(Descend::Yes)
    }

    /// Finds substitutes for the Git packs in `directory`, whose name in the archive is `name`.
    fn mask_packs(&mut self, directory: &Path, name: &Path) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in directory.read_dir()? {
            let entry = entry?;
            files.extend(entry.file_type()?.is_file().then(|| PathBuf::from(entry.file_name())));
        }
        for file in files.iter().filter(|file| file.extension() == Some("pack".as_ref())) {
            // The agent wrote these bytes, and no fault in them may cost the archive.
            let searching = AssertUnwindSafe(|| {
                let mut pack = git::Pack::open(&directory.join(file)).ok()?;
                Some((pack.search(self.masker).ok()?, pack))
            });
            let has_index = files.contains(&file.with_extension("idx"));
            let searched = has_index.then(|| catch_unwind(searching).ok()).flatten().flatten();
            let Some((tainted, mut pack)) = searched else {
                self.packed.unsearched.push(name.join(file).display().to_string());
                continue;
            };
            if tainted.is_empty() {
                continue;
            }
            let [pack, index] = pack.rewrite(&tainted, self.masker, self.scratch)?;
            // Git does without the files that go by the old offsets.
            let own = [("pack", Some(pack)), ("idx", Some(index)), ("rev", None), ("bitmap", None)];
            let own = own.map(|(extension, masked)| (file.with_extension(extension), masked));
            let shared = files.iter().filter(|it| it.as_os_str().as_bytes().starts_with(b"multi-"));
            for (file, masked) in own.into_iter().chain(shared.map(|file| (file.clone(), None))) {
                self.substitutes.insert(name.join(file), masked);
            }
        }
        Ok(())
    }

    fn substitute(&mut self, mut header: Header, mut masked: File, name: &Path) -> io::Result<()> {
        let size = masked.stream_position()?;
        header.set_size(size);
        self.header(header, EntryType::Regular, name, b"")?;
        masked.rewind()?;
        io::copy(&mut masked, &mut self.out)?;
        self.packed.masked.push(name.display().to_string());
        self.pad(size)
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
        let mut file = File::from(fs::openat(entry.parent, entry.name, flags, Mode::empty())?);
        if git::is_loose_object(name) && !self.masker.is_empty() {
            match git::search_loose(&file, self.masker, &mut self.buffer) {
                Ok(false) => {}
                Ok(true) => {
                    let masked =
                        git::mask_loose(&file, self.masker, &mut self.buffer, self.scratch)?;
                    return self.substitute(header, masked, name);
                }
                Err(_) => self.packed.unsearched.push(name.display().to_string()),
            }
            file.rewind()?;
        }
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
