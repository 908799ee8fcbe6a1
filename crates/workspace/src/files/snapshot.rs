//! Storing the content of working files.

use std::io::Read;
use std::path::Path;

use gix::objs::tree::EntryKind;
use gix::objs::{Kind, Write};

use super::convert::{Conversion, Converter};
use super::{Entry, Files, Listing, Walk};
use crate::disk;
use crate::error::{At, During, Result};
use crate::git::Git;

/// A file larger than this is stored as it is read. Only an allowed filter makes it pass through memory.
const STREAM_ABOVE: u64 = 64 << 20;

impl Walk<'_> {
    /// Lists the directory and stores what has changed, so that no entry is stale.
    pub(crate) fn snapshot(
        &self,
        git: &Git,
        known: Files,
        conversion: Conversion,
    ) -> Result<Listing> {
        let mut listing = self.list(git, known)?;
        listing.files.store(git, self.root, conversion)?;
        Ok(listing)
    }
}

impl Files {
    /// Reads and stores every stale file below `root`.
    pub(crate) fn store(&mut self, git: &Git, root: &Path, conversion: Conversion) -> Result<()> {
        // The attributes decide how the rest is read, so they go first.
        let mut raw = Converter::new(git, Conversion::None, self)?;
        for entry in self.0.iter_mut().filter(|entry| entry.stale && entry.is_attributes()) {
            entry.stale = conversion == Conversion::AsGit;
            entry.id = store_file(&mut raw, root, entry)?;
        }
        let stale = self.0.iter().filter(|entry| entry.stale).count();
        if stale == 0 {
            return Ok(());
        }
        let converter = Converter::new(git, conversion, self)?;
        converter.each(self.0.iter_mut().filter(|entry| entry.stale), stale, |converter, entry| {
            entry.id = store_file(converter, root, entry)?;
            entry.stale = false;
            Ok(())
        })
    }
}

fn store_file(converter: &mut Converter, root: &Path, entry: &Entry) -> Result<gix::ObjectId> {
    let path = root.join(disk::path(&entry.path));
    let Some(mut file) = disk::open_regular(&path)? else {
        return converter.git.store(Kind::Blob, disk::bytes(&std::fs::read_link(&path).at(&path)?));
    };
    let size = file.metadata().at(&path)?.len();
    let git = &converter.git;
    if size > STREAM_ABOVE && git.settings.filters.is_empty() && !git.is_buffered() {
        return git
            .objects
            .write_stream(Kind::Blob, size, &mut file.take(size))
            .during("store a file");
    }
    let mut content = Vec::new();
    file.read_to_end(&mut content).at(&path)?;
    let blob =
        if entry.kind == EntryKind::Link { content } else { converter.clean(entry, content)? };
    converter.git.store(Kind::Blob, &blob)
}
