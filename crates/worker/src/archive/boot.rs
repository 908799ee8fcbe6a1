//! One run of a worker, from its first manifest to its sealed archive.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use agentcore_grants::Environment;
use jiff::Timestamp;
use serde::Serialize;

use super::credentials::Masker;
use super::verify::{boots_of, checked};
use super::{
    ARCHIVE, ArchiveError, BOOTS, Contents, MANIFEST_VERSION, Manifest, PARTIAL, Seal, Status,
    compress, pack,
};
use crate::tree;

/// A running worker's claim on its state. Dropped without [`seal`](Self::seal), it is a crashed boot.
#[derive(Debug)]
pub struct Boot {
    directory: PathBuf,
    manifest: Manifest,
    masker: Masker,
    _lock: Lock,
}

/// A boot with a finished archive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Sealed {
    /// The boot's directory.
    pub directory: PathBuf,
    /// What its manifest says of the archive.
    #[serde(flatten)]
    pub seal: Seal,
}

impl Boot {
    /// Records that a worker runs on `state`, which no other may then do. The credentials are read now, from `host`.
    pub fn begin(
        state: &Path,
        contents: Contents,
        host: &Environment,
    ) -> Result<Self, ArchiveError> {
        let boots = std::path::absolute(state.join(BOOTS)).map_err(ArchiveError::at(state))?;
        check_places(&boots, &contents)?;
        let masker = masker(&contents, host)?;
        fs::create_dir_all(state).map_err(ArchiveError::at(state))?;
        DirBuilder::new()
            .mode(0o700)
            .recursive(true)
            .create(&boots)
            .map_err(ArchiveError::at(&boots))?;
        let _lock = Lock::take(state)?;

        let started_at = Timestamp::now();
        let id = format!("{}-{:04x}", started_at.strftime("%Y%m%d-%H%M%S%.6f"), fastrand::u16(..));
        let manifest =
            Manifest { version: MANIFEST_VERSION, started_at, contents, status: Status::Running };
        // Made aside, so that no crash leaves a boot without a manifest.
        let aside = tempfile::Builder::new()
            .prefix(".")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(&boots);
        let aside = aside.map_err(ArchiveError::at(&boots))?;
        let directory = boots.join(id);
        manifest.write(aside.path())?;
        fs::rename(aside.path(), &directory)
            .and_then(|()| sync(&boots))
            .map_err(ArchiveError::at(&directory))?;
        Ok(Self { directory, manifest, masker, _lock })
    }

    /// The boot's directory.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Takes back a boot in which no agent has run, and which so has nothing to lose.
    pub(crate) fn withdraw(self) {
        // One that stays only asks to be salvaged.
        let _ = fs::remove_dir_all(&self.directory);
    }

    /// Archives the home and the workspace, which nothing may be changing. It blocks until all is on disk.
    pub fn seal(self) -> Result<Sealed, ArchiveError> {
        seal(self.directory, self.manifest, &self.masker, Occasion::Shutdown)
    }
}

/// How [`salvage`] departs from what a boot recorded.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Salvage {
    /// Where the home is now, as when its volume is mounted elsewhere.
    pub home: Option<PathBuf>,
    /// Where the workspace is now.
    pub workspace: Option<PathBuf>,
    /// Goes on without masking the credentials that can no longer be read.
    pub unmasked: bool,
}

/// Archives the home and the workspace as they are now, for each boot of `state` that has no sound archive.
pub fn salvage(
    state: &Path,
    options: &Salvage,
    host: &Environment,
) -> Result<Vec<Sealed>, ArchiveError> {
    let absolute = |path: &Path| std::path::absolute(path).map_err(ArchiveError::at(path));
    let boots = boots_of(&absolute(state)?)?;
    let _lock = Lock::take(state)?;
    let salvage_one = |directory: PathBuf| {
        let mut manifest = Manifest::read(&directory)?;
        let contents = &mut manifest.contents;
        contents.home = absolute(options.home.as_ref().unwrap_or(&contents.home))?;
        contents.workspace = absolute(options.workspace.as_ref().unwrap_or(&contents.workspace))?;
        contents.credentials.retain(|source| !options.unmasked || source.read(host).is_ok());
        let masker = masker(contents, host)?;
        // A damaged archive may still hold what the workspace no longer does.
        let archive = directory.join(ARCHIVE);
        if matches!(manifest.status, Status::Complete(_)) && archive.exists() {
            fs::rename(&archive, archive.with_added_extension("damaged"))
                .map_err(ArchiveError::at(&archive))?;
        }
        seal(directory, manifest, &masker, Occasion::Salvage)
    };
    boots.into_iter().filter(|directory| checked(directory).is_err()).map(salvage_one).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    Shutdown,
    Salvage,
}

fn seal(
    directory: PathBuf,
    mut manifest: Manifest,
    masker: &Masker,
    occasion: Occasion,
) -> Result<Sealed, ArchiveError> {
    let sealed = write_archive(&directory, &manifest.contents, masker, occasion).and_then(|seal| {
        manifest.status = Status::Complete(seal.clone());
        manifest.write(&directory).map(|()| seal)
    });
    if let Err(error) = &sealed {
        // On a full disk, this makes the room for the manifest. If that fails too, it still says `running`.
        let _ = fs::remove_file(directory.join(PARTIAL));
        manifest.status = Status::Failed { error: error.to_string() };
        let _ = manifest.write(&directory);
    }
    Ok(Sealed { directory, seal: sealed? })
}

fn write_archive(
    directory: &Path,
    contents: &Contents,
    masker: &Masker,
    occasion: Occasion,
) -> Result<Seal, ArchiveError> {
    check_places(directory, contents)?;
    let (partial, archive) = (directory.join(PARTIAL), directory.join(ARCHIVE));
    let _ = fs::remove_file(&partial);
    let file = File::options().write(true).create_new(true).mode(0o600).open(&partial);
    let packing =
        |blocks| pack::pack(&contents.home, &contents.workspace, masker, directory, blocks);
    let (written, packed) = file
        .and_then(|file| compress::into_file(&file, packing))
        .map_err(ArchiveError::at(&archive))?;
    let pack::Packed { entries, omitted, masked, unsearched } = packed?;
    fs::rename(&partial, &archive)
        .and_then(|()| sync(directory))
        .map_err(ArchiveError::at(&archive))?;
    let compress::Written { bytes, sha256 } = written;
    let salvaged = occasion == Occasion::Salvage;
    Ok(Seal {
        finished_at: Timestamp::now(),
        bytes,
        sha256,
        entries,
        salvaged,
        omitted,
        masked,
        unsearched,
    })
}

fn masker(contents: &Contents, host: &Environment) -> Result<Masker, ArchiveError> {
    let values = contents.credentials.iter().map(|source| source.read(host));
    values.collect::<Result<Vec<_>, _>>().map(Masker::new).map_err(ArchiveError::UnknownCredential)
}

fn check_places(destination: &Path, contents: &Contents) -> Result<(), ArchiveError> {
    let sources = [contents.home.as_path(), &contents.workspace];
    if let Some(link) = sources.into_iter().chain([destination]).find_map(tree::link_on_the_way) {
        return Err(ArchiveError::Link(link.to_owned()));
    }
    let existing = destination
        .ancestors()
        .find_map(|ancestor| ancestor.canonicalize().ok())
        .unwrap_or_default();
    for source in sources {
        if existing.starts_with(source.canonicalize().map_err(ArchiveError::at(source))?) {
            return Err(ArchiveError::InsideSource(source.to_owned()));
        }
    }
    Ok(())
}

fn sync(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

/// Held on a state's `shutdown` directory by whoever may write there.
#[derive(Debug)]
pub(super) struct Lock(File);

impl Lock {
    pub(super) fn take(state: &Path) -> Result<Self, ArchiveError> {
        let boots = state.join(BOOTS);
        let directory = File::open(&boots).map_err(ArchiveError::at(&boots))?;
        match directory.try_lock() {
            Ok(()) => Ok(Self(directory)),
            Err(TryLockError::WouldBlock) => Err(ArchiveError::InUse(state.to_owned())),
            Err(TryLockError::Error(cause)) => Err(ArchiveError::Io { path: boots, cause }),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A child that another thread has forked may share the descriptor for a moment, so closing is not enough.
        let _ = self.0.unlock();
    }
}
