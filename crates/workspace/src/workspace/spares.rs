//! Released checkouts, kept so that the next workspace need not write every file.
//!
//! A spare is a directory with `files` and the `index` of their first checkout. Whatever has been
//! touched since then no longer matches that index, and is written again.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::bstr::BString;

use super::{digest, names_in};
use crate::disk;
use crate::error::{At, Result};
use crate::files::{Checkout, Conversion, Files, Untracked, Walk};
use crate::git::Git;
use crate::lock::Lock;

pub(super) struct Spares {
    dir: PathBuf,
    /// Starts the names of the spares that were written under the same settings as are in force now.
    prefix: String,
    most: usize,
}

impl Spares {
    pub(super) fn new(git: &Git, home: &Path, most: usize) -> Result<Self> {
        let config = git.config_snapshot();
        let keys = ["core.autocrlf", "core.eol", "core.symlinks"].map(|key| config.string(key));
        let attributes = disk::read_regular(&git.layout.common_dir.join("info/attributes"))?;
        let settings =
            format!("{:?}", (keys, attributes, &git.settings.filters, git.layout.uses_jj()));
        let dir = home.join("spares");
        disk::private_dir(&dir)?;
        Ok(Self { dir, prefix: digest(settings.as_bytes()), most })
    }

    /// Makes the new directory `root` hold exactly the files of `commit`.
    pub(super) fn check_out(
        &self,
        git: &Git,
        root: &Path,
        commit: Option<ObjectId>,
        conversion: Conversion,
    ) -> Result<Files> {
        let checkout = Checkout { git, root, conversion };
        if let Some(known) = self.take(git, root)? {
            if let Ok(Some(files)) = reset(&checkout, known, Files::of(git, commit)?) {
                return Ok(files);
            }
            disk::remove(root)?;
        }
        fs::create_dir(root).at(root)?;
        checkout.switch(&Files::default(), Files::of(git, commit)?)
    }

    /// Moves a spare's files to `root`, and returns its index.
    fn take(&self, git: &Git, root: &Path) -> Result<Option<Files>> {
        let _turn = Lock::directory(&self.dir)?;
        for name in names_in(&self.dir).iter().filter(|name| name.starts_with(&self.prefix)) {
            let spare = self.dir.join(name);
            let known = Files::read(git, &spare.join("index")).unwrap_or_default();
            let moved = fs::rename(spare.join("files"), root);
            disk::remove(&spare)?;
            if moved.is_ok() {
                return Ok(Some(known));
            }
        }
        Ok(None)
    }

    /// Takes over the checkout at `root` and its first `index`, if there is room. What is `ignored` in it goes now.
    pub(super) fn keep(&self, root: &Path, index: &Path, ignored: &[BString]) -> Result<()> {
        let ignored =
            ignored.iter().map(|path| disk::path(path)).chain([".git", ".jj"].map(Path::new));
        if ignored.map(|path| disk::remove(&root.join(path))).any(|removed| removed.is_err()) {
            return Ok(());
        }
        let _turn = Lock::directory(&self.dir)?;
        if names_in(&self.dir).len() < self.most && index.exists() {
            let spare = tempfile::Builder::new()
                .prefix(&self.prefix)
                .tempdir_in(&self.dir)
                .at(&self.dir)?
                .keep();
            fs::rename(index, spare.join("index")).at(index)?;
            fs::rename(root, spare.join("files")).at(root)?;
        }
        Ok(())
    }

    pub(super) fn clear(&self) -> Result<()> {
        let _turn = Lock::directory(&self.dir)?;
        names_in(&self.dir).iter().try_for_each(|name| disk::remove(&self.dir.join(name)))
    }
}

/// Makes a spare hold exactly `wanted`. Returns `None` if it is better to start afresh.
fn reset(checkout: &Checkout<'_>, mut known: Files, wanted: Files) -> Result<Option<Files>> {
    if !known.same_attributes(&wanted) {
        return Ok(None);
    }
    // A directory stays only for the files in it that are wanted, so that none is left empty.
    let mut wanted_paths = wanted.0.iter().map(|entry| &entry.path).peekable();
    known.0.retain(|entry| {
        while wanted_paths.next_if(|path| **path < entry.path).is_some() {}
        wanted_paths.peek() == Some(&&entry.path)
    });
    let listing = Walk::new(checkout.root, Untracked::Note).list(checkout.git, known)?;
    let top = checkout.root.metadata().at(checkout.root)?.permissions().mode();
    if !listing.unstorable.is_empty()
        || listing.directory_modes.iter().any(|mode| *mode != top & 0o7777)
    {
        return Ok(None);
    }
    listing
        .left_out
        .iter()
        .try_for_each(|path| disk::remove(&checkout.root.join(disk::path(path))))?;
    checkout.switch(&listing.files, wanted).map(Some)
}
