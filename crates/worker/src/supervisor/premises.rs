//! The directories that a worker hands to its agent's user, and the programs that this user may only run.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Gid, Uid, chownat};
use rustix::io::Errno;

use crate::tree::{self, Descend};
use crate::{Config, Error};

/// Everybody may run it, and only root may read it.
const RUN_ONLY: u32 = 0o711;

pub(super) fn create(config: &Config) -> Result<(), Error> {
    let home = config.home();
    if home.starts_with(&config.workspace) || config.workspace.starts_with(&home) {
        return Err(Error::invalid(
            "the home and the workspace overlap",
            "give each a directory of its own",
        ));
    }
    for (directory, mode) in [(&config.state, 0o755), (&config.workspace, 0o755), (&home, 0o700)] {
        let parents = directory.parent().map_or(Ok(()), fs::create_dir_all);
        parents
            .and_then(|()| DirBuilder::new().mode(mode).recursive(true).create(directory))
            .map_err(Error::at(directory))?;
    }
    Ok(())
}

/// The directory of the reference programs, which is first on a session's `PATH`.
pub(super) fn references(config: &Config) -> PathBuf {
    config.state.join("references")
}

pub(super) fn hand_over(config: &Config, identity: Option<(u32, u32)>) -> Result<(), Error> {
    let Some((uid, gid)) = identity else {
        return match config.references.is_empty() {
            true => Ok(()),
            false => Err(Error::invalid(
                "only root can keep a program from being read",
                "start the worker as root",
            )),
        };
    };
    let directory = references(config);
    if directory.exists() {
        fs::remove_dir_all(&directory).map_err(Error::at(&directory))?;
    }
    for program in &config.references {
        if [config.home(), config.workspace.clone()]
            .iter()
            .any(|handed| program.starts_with(handed))
        {
            let cause = format!(
                "the reference {} is in a directory that the agent owns",
                program.display()
            );
            return Err(Error::invalid(cause, "move it out of the home and the workspace"));
        }
        copy_to_run_only(program, &directory).map_err(Error::at(program))?;
    }
    [config.home(), config.workspace.clone()]
        .iter()
        .try_for_each(|directory| give(directory, uid, gid))
}

fn give(directory: &Path, uid: u32, gid: u32) -> Result<(), Error> {
    let given = tree::walk(directory, |entry| {
        let is_theirs = (entry.stat.st_uid, entry.stat.st_gid) == (uid, gid);
        // Another name of the file may be outside.
        let is_shared = entry.kind() != FileType::Directory && entry.stat.st_nlink > 1;
        if is_theirs || is_shared {
            return Ok(Descend::Yes);
        }
        match chownat(
            entry.parent,
            entry.name,
            Some(Uid::from_raw(uid)),
            Some(Gid::from_raw(gid)),
            AtFlags::SYMLINK_NOFOLLOW,
        ) {
            Ok(()) | Err(Errno::ROFS) => Ok(Descend::Yes),
            Err(error) => Err(error.into()),
        }
    });
    given.map_err(|(path, cause)| Error::Io { path, cause })
}

fn copy_to_run_only(program: &Path, directory: &Path) -> io::Result<()> {
    let (mut source, mut start) = (File::open(program)?, [0; 2]);
    source.read_exact(&mut start)?;
    if &start == b"#!" {
        return Err(io::Error::other(
            "a script cannot be a reference, because its interpreter must read it",
        ));
    }
    fs::create_dir_all(directory)?;
    fs::set_permissions(directory, PermissionsExt::from_mode(0o755))?;
    let path = directory.join(program.file_name().unwrap_or_default());
    let mut copy = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    io::copy(&mut start.chain(source), &mut copy)?;
    copy.set_permissions(PermissionsExt::from_mode(RUN_ONLY))
}
