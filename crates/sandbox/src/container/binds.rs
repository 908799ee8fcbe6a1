//! A plan of the session's file system, as mounts over an image.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use agentcore_grants::{Origin, Policy, Refusal, RefusalKind};

use crate::Error;
use crate::boxed::{Stage, unsupported};
use crate::linux::plan::{Content, Node, Plan, Source, Usage};
use crate::process::VCS_STUB;

/// By target.
#[derive(Debug)]
pub(super) struct Binds(BTreeMap<PathBuf, Bind>);

#[derive(Debug, Clone)]
struct Bind {
    source: PathBuf,
    usage: Usage,
    /// The device and inode of the directory that was checked.
    identity: Option<(u64, u64)>,
}

fn path_of(text: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(text.to_bytes()))
}

impl Binds {
    /// Makes the plan's masks in `stage`. The root, `/proc` and `/dev` are the engine's to provide.
    pub(super) fn new(plan: &Plan, stage: &Stage) -> Result<Self, Error> {
        let masks = stage.directory("masks")?;
        let root = plan.mounts.iter().find_map(|mount| match &mount.source {
            Source::Stage(name) if path_of(&mount.name) == "/" => Some(path_of(name)),
            _ => None,
        });
        let mut links = Vec::new();
        for (name, node) in &plan.stage {
            let place = masks.join(path_of(name));
            match (root.and_then(|root| path_of(name).strip_prefix(root).ok()), node) {
                (Some(link), Node::Link(to)) if !link.starts_with("dev") => {
                    links.push((Path::new("/").join(link), path_of(to)));
                }
                (Some(_), _) => {}
                (_, Node::Directory) => drop(stage.directory(place)?),
                (_, Node::Link(to)) => {
                    symlink(path_of(to), &place)
                        .map_err(|e| Error::setup(format!("create {place:?}"), e))?;
                }
                (_, Node::File(Content::Script(text))) => {
                    drop(stage.file(place, 0o555, text.as_bytes())?)
                }
                (_, Node::File(Content::Text(text))) => {
                    drop(stage.file(place, 0o444, text.as_bytes())?)
                }
                (_, Node::File(Content::Empty)) => drop(stage.file(place, 0o444, b"")?),
            }
        }

        let mut binds = Self(BTreeMap::new());
        for mount in &plan.mounts {
            let target = path_of(&mount.name);
            let (source, identity) = match &mount.source {
                _ if target == "/" || target.starts_with("/proc") => continue,
                Source::Host { path, identity } => (path_of(path).to_owned(), *identity),
                Source::Stage(name) => (masks.join(path_of(name)), None),
                Source::Fresh(_) => continue,
            };
            binds.0.insert(target.to_owned(), Bind { source, usage: mount.usage, identity });
        }
        binds.0.retain(|target, _| !crate::linux::plan::is_standard_device(target));
        binds.protect_inner_mounts()?;
        links.into_iter().for_each(|(link, destination)| binds.alias(&link, destination));
        Ok(binds)
    }

    fn around(&self, path: &Path) -> Option<(&Path, &Bind)> {
        let found = path.ancestors().find_map(|outer| self.0.get_key_value(outer));
        found.map(|(target, bind)| (target.as_path(), bind))
    }

    /// An engine makes only the top of a mount read-only, and not the host's mounts inside it.
    fn protect_inner_mounts(&mut self) -> Result<(), Error> {
        let table =
            fs::read("/proc/self/mountinfo").map_err(|e| Error::setup("list the mounts", e))?;
        let table = String::from_utf8_lossy(&table);
        let points = table.lines().filter_map(|line| line.split(' ').nth(4));
        let unescape = |point: &str| {
            point
                .replace("\\040", " ")
                .replace("\\011", "\t")
                .replace("\\012", "\n")
                .replace("\\134", "\\")
        };
        for source in points.map(unescape).map(PathBuf::from) {
            let read_only = self.0.iter().filter(|(_, bind)| bind.usage == Usage::Read);
            let shown = read_only.filter_map(|(target, bind)| {
                let inner = target.join(source.strip_prefix(&bind.source).ok()?);
                (self.around(&inner)?.0 == target && inner != *target).then_some(inner)
            });
            for target in shown.collect::<Vec<_>>() {
                if source.exists() {
                    self.own(target, source.clone());
                }
            }
        }
        Ok(())
    }

    /// No link can be made in an image, so all that it leads to is mounted a second time in its place.
    fn alias(&mut self, link: &Path, destination: &Path) {
        let mut copies: BTreeMap<PathBuf, Bind> = BTreeMap::new();
        if let Some((outer, bind)) = self.around(destination)
            && let Ok(within) = destination.strip_prefix(outer)
        {
            let source = bind.source.iter().chain(within).collect();
            copies.insert(link.to_owned(), Bind { source, usage: bind.usage, identity: None });
        }
        for (target, bind) in &self.0 {
            if let Ok(within) = target.strip_prefix(destination) {
                copies.insert(link.iter().chain(within).collect(), bind.clone());
            }
        }
        self.0.extend(copies.into_iter().filter(|(_, bind)| bind.source.exists()));
    }

    /// Adds something of ours, read-only.
    pub(super) fn own(&mut self, target: impl Into<PathBuf>, source: PathBuf) {
        self.0.insert(target.into(), Bind { source, usage: Usage::Read, identity: None });
    }

    /// Takes out these installations, with whatever is mounted inside them, unless something there is granted.
    pub(super) fn leave_out(&mut self, policy: &Policy, installations: &[PathBuf]) {
        for path in installations.iter().filter_map(|path| path.canonicalize().ok()) {
            let mut within = policy.mounts().filter(|mount| mount.target().starts_with(&path));
            let is_installation =
                within.next().is_some_and(|mount| mount.origin() == Origin::Installation);
            if is_installation && within.all(|mount| mount.origin() != Origin::Granted) {
                self.0.retain(|target, _| !target.starts_with(&path));
            }
        }
    }

    /// Covers the image's own version control programs, wherever no mount does already.
    pub(super) fn mask(
        &mut self,
        parts: BTreeSet<(PathBuf, bool)>,
        stage: &Stage,
    ) -> Result<(), Error> {
        let (stub, empty) =
            (stage.file("no-vcs", 0o555, VCS_STUB.as_bytes())?, stage.directory("empty")?);
        for (path, is_directory) in parts {
            if self.around(&path).is_none() {
                self.own(path, if is_directory { &empty } else { &stub }.clone());
            }
        }
        Ok(())
    }

    /// Parents first.
    pub(super) fn arguments(&self) -> Result<Vec<String>, Refusal> {
        let argument = |(target, bind): (&PathBuf, &Bind)| match bind.usage {
            Usage::Read | Usage::System => read_only(&bind.source, target),
            Usage::Write => writable(&bind.source, target),
            Usage::ReadDevice => {
                Ok(format!("--device={}:{}:r", plain(&bind.source)?, plain(target)?))
            }
            Usage::Device => Ok(format!("--device={}:{}:rw", plain(&bind.source)?, plain(target)?)),
        };
        self.0.iter().map(argument).collect()
    }

    pub(super) fn writable_targets(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|(_, bind)| bind.usage == Usage::Write).map(|(target, _)| &**target)
    }

    /// What the container must find at each target, as `DEVICE:INODE:PATH`.
    pub(super) fn identities(&self) -> Result<Vec<String>, Refusal> {
        let mounts =
            self.0.iter().filter(|(_, b)| !matches!(b.usage, Usage::Device | Usage::ReadDevice));
        let identify = |(target, Bind { source, identity, .. }): (&PathBuf, &Bind)| {
            let found = fs::symlink_metadata(source).ok();
            let found = found.filter(|_| source.canonicalize().is_ok_and(|real| real == *source));
            let found = found.ok_or_else(|| replaced(source))?;
            let (device, inode) = identity.unwrap_or((found.dev(), found.ino()));
            Ok(format!("{device}:{inode}:{}", plain(target)?))
        };
        mounts.map(identify).collect()
    }
}

pub(super) fn replaced(path: &Path) -> Refusal {
    Refusal::new(
        RefusalKind::PolicyChanged,
        format!("{path:?} has been removed or replaced since the grants were checked"),
        "check that the change is wanted, then start again; the engine must run on this machine's own kernel",
    )
}

fn writable(source: &Path, target: &Path) -> Result<String, Refusal> {
    Ok(format!("--mount=type=bind,source={},target={}", plain(source)?, plain(target)?))
}

pub(super) fn read_only(source: &Path, target: &Path) -> Result<String, Refusal> {
    Ok(writable(source, target)? + ",readonly")
}

/// The engines read a mount as a line of CSV, and quote it differently.
pub(super) fn plain(path: &Path) -> Result<&str, Refusal> {
    path.to_str().filter(|text| !text.contains([',', '"', '\n', '\r'])).ok_or_else(|| {
        unsupported(
            format!("a container cannot mount {path:?}: it has a comma, quote or line break, or is not Unicode"),
            "rename it, or use the placement os (--sandbox os)",
        )
    })
}
