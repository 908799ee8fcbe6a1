//! What a session may do with each of the host's paths.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentcore_grants::{Access, Mount, Policy};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};

use crate::{Error, Setup};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    pub(crate) access: Access,
    /// The device and inode of the directory that was checked.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "Seatbelt goes by name"))]
    pub(crate) identity: Option<(u64, u64)>,
}

impl From<&Mount> for Place {
    fn from(mount: &Mount) -> Self {
        Self { access: mount.access(), identity: mount.directory_identity() }
    }
}

#[derive(Debug)]
pub(crate) struct Paths {
    /// The innermost decides.
    places: BTreeMap<PathBuf, Place>,
    home: PathBuf,
    /// Links that stand in for mounts in the private home, by their path from it.
    links: Vec<(PathBuf, PathBuf)>,
}

impl Paths {
    pub(crate) fn new(policy: &Policy, setup: &Setup) -> Self {
        let places = policy.mounts().map(|mount| (mount.source().to_owned(), mount.into()));
        let mut paths = Self::of(places, &setup.home);
        for mount in policy.home_mounts().iter().filter(|mount| mount.access() != Access::Hidden) {
            if policy.access(mount.source()) < mount.access() {
                paths.places.entry(mount.source().to_owned()).or_insert(mount.into());
            }
            paths.links.push((mount.target().to_owned(), mount.source().to_owned()));
        }
        let private = Place { access: Access::Write, identity: None };
        paths.places.extend([&setup.home, &setup.temp].map(|path| (path.clone(), private)));
        paths
    }

    pub(super) fn of(places: impl IntoIterator<Item = (PathBuf, Place)>, home: &Path) -> Self {
        Self { places: places.into_iter().collect(), home: home.to_owned(), links: Vec::new() }
    }

    /// Each path before those inside it.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Path, Place)> {
        self.places.iter().map(|(path, place)| (path.as_path(), *place))
    }

    pub(crate) fn with(&self, access: Access) -> impl Iterator<Item = &Path> {
        self.iter().filter(move |(_, place)| place.access == access).map(|(path, _)| path)
    }

    /// The writable paths, less devices, whose nodes are the host's.
    #[cfg(target_os = "linux")]
    pub(crate) fn writable(&self) -> Vec<PathBuf> {
        let is_device = |path: &&Path| path.starts_with("/dev") && !path.starts_with("/dev/shm");
        self.with(Access::Write).filter(|path| !is_device(path)).map(Into::into).collect()
    }

    /// Before each launch, since an earlier command may have removed a link, or planted one on the way.
    pub(crate) fn link_into_home(&self) -> Result<(), Error> {
        for (within, source) in &self.links {
            let failed = |e| Error::setup(format!("create {:?}", self.home.join(within)), e);
            self.link(within, source).map_err(failed)?;
        }
        Ok(())
    }

    fn link(&self, within: &Path, source: &Path) -> io::Result<()> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let unless_present = |made| if made == Err(Errno::EXIST) { Ok(()) } else { made };
        let mut directory = fs::open(&self.home, flags, Mode::empty())?;
        for name in within.parent().into_iter().flatten() {
            unless_present(fs::mkdirat(&directory, name, Mode::RWXU))?;
            directory = fs::openat(&directory, name, flags, Mode::empty())?;
        }
        unless_present(fs::symlinkat(source, directory, within.file_name().ok_or(Errno::INVAL)?))
    }
}
