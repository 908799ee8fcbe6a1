//! What the session finds at each path: the policy's mounts, and what the sandbox provides.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentcore_grants::{Access, Mount, Origin, Policy};

use super::{Content, FileSystem, Node, Usage, c_path};
use crate::process::VCS_STUB;
use crate::{Error, Setup};

pub(super) const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// What the kernel shows in `/proc` to root alone, such as the layout of its memory.
static ROOTS_PROC_FILES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let names = [
        "kmsg",
        "kpagecgroup",
        "kpagecount",
        "kpageflags",
        "pagetypeinfo",
        "slabinfo",
        "timer_list",
        "vmallocinfo",
    ];
    names.iter().map(|name| Path::new("/proc").join(name)).filter(|path| path.is_file()).collect()
});

#[derive(Debug)]
pub(super) enum Entry {
    Host {
        source: PathBuf,
        usage: Usage,
        directory: bool,
        identity: Option<(u64, u64)>,
    },
    /// The session's home or temporary directory, in which mount points may be made.
    Private {
        source: PathBuf,
        identity: (u64, u64),
    },
    /// Made in the stage: the root, a mask, a link or a generated file.
    Made(Node),
    Fresh(FileSystem),
}

impl Entry {
    pub(super) fn is_directory(&self) -> bool {
        match self {
            Self::Host { directory, .. } => *directory,
            Self::Made(node) => matches!(node, Node::Directory),
            Self::Private { .. } | Self::Fresh(_) => true,
        }
    }

    fn private(source: &Path) -> Result<Self, Error> {
        let found = fs::metadata(source).map_err(|e| Error::setup(format!("use {source:?}"), e))?;
        Ok(Self::Private { source: source.to_owned(), identity: (found.dev(), found.ino()) })
    }

    fn granted(mount: &Mount) -> Self {
        let source = mount.source();
        let is_device = source.starts_with("/dev")
            && fs::metadata(source).is_ok_and(|found| found.file_type().is_char_device());
        let usage = match mount.access() {
            Access::Hidden if mount.is_directory() => return Self::Made(Node::Directory),
            Access::Hidden if mount.origin() == Origin::VcsProgram => {
                return Self::Made(Node::File(Content::Script(VCS_STUB)));
            }
            Access::Hidden => return Self::Made(Node::File(Content::Empty)),
            Access::Read if is_device => Usage::ReadDevice,
            Access::Write if is_device => Usage::Device,
            Access::Read if mount.origin() == Origin::System && mount.is_directory() => {
                // The kernel's own file systems take no id map.
                if source.starts_with("/sys") { Usage::Read } else { Usage::System }
            }
            Access::Read => Usage::Read,
            Access::Write => Usage::Write,
        };
        let (directory, identity) = (mount.is_directory(), mount.directory_identity());
        Self::Host { source: source.to_owned(), usage, directory, identity }
    }
}

#[derive(Debug, Default)]
pub(super) struct Tree {
    pub(super) entries: BTreeMap<PathBuf, Entry>,
    pub(super) watched: BTreeSet<PathBuf>,
    pub(super) temp: PathBuf,
}

impl Tree {
    pub(super) fn new(policy: &Policy, setup: &Setup) -> Result<Self, Error> {
        let mut tree = Self::default();
        tree.provide(policy, setup)?;
        let in_home = policy.home_mounts().iter().map(|m| (setup.home.join(m.target()), m));
        for (target, mount) in policy.mounts().map(|m| (m.target().to_owned(), m)).chain(in_home) {
            tree.grant(target, mount);
        }
        for endpoint in policy.endpoints() {
            let mask = Entry::Made(Node::File(Content::Empty));
            if let Some((_, Entry::Host { usage: Usage::Read, .. }, _)) = tree.around(endpoint)
                && tree.on_host(endpoint).is_some_and(|path| path.exists())
            {
                tree.entries.entry(endpoint.to_owned()).or_insert(mask);
            }
        }
        for link in policy.links() {
            if matches!(
                tree.around(&link.path),
                Some((_, Entry::Made(_) | Entry::Private { .. }, _))
            ) {
                let node = Node::Link(c_path(&link.destination));
                tree.entries.entry(link.path.clone()).or_insert(Entry::Made(node));
            }
        }
        tree.name_the_user(policy, &setup.home);
        Ok(tree)
    }

    /// The innermost entry that has `path` strictly inside it, and the path from there.
    pub(super) fn around<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Entry, &'a Path)> {
        path.ancestors().skip(1).find_map(|outer| {
            Some((outer, self.entries.get(outer)?, path.strip_prefix(outer).ok()?))
        })
    }

    /// The host's path for what would show at `path` with no entry there.
    fn on_host(&self, path: &Path) -> Option<PathBuf> {
        match self.around(path)? {
            (_, Entry::Host { source, .. } | Entry::Private { source, .. }, within) => {
                Some(source.join(within))
            }
            _ => None,
        }
    }

    fn put(&mut self, path: impl Into<PathBuf>, entry: Entry) {
        self.entries.insert(path.into(), entry);
    }

    fn provide(&mut self, policy: &Policy, setup: &Setup) -> Result<(), Error> {
        self.put("/", Entry::Made(Node::Directory));
        self.put("/proc", Entry::Fresh(FileSystem::Processes));
        self.put("/dev", Entry::Made(Node::Directory));
        self.put("/dev/pts", Entry::Fresh(FileSystem::Terminals));
        self.put("/dev/shm", Entry::Fresh(FileSystem::SharedMemory));
        // The place for a shared terminal.
        self.put("/dev/console", Entry::Made(Node::File(Content::Empty)));
        for device in DEVICES {
            let (source, usage) = (device.into(), Usage::Device);
            self.put(device, Entry::Host { source, usage, directory: false, identity: None });
        }
        for (link, destination) in DEVICE_LINKS {
            self.put(link, Entry::Made(Node::Link(c_path(destination.as_ref()))));
        }
        if rustix::process::geteuid().is_root() {
            for path in ROOTS_PROC_FILES.iter() {
                self.put(path, Entry::Made(Node::File(Content::Empty)));
            }
        }

        self.put(&setup.home, Entry::private(&setup.home)?);
        self.put(&setup.temp, Entry::private(&setup.temp)?);
        self.temp = setup.temp.clone();
        if !policy.mounts().any(|mount| mount.target() == "/tmp" && policy.reads("/tmp")) {
            self.put("/tmp", Entry::private(&setup.temp)?);
            self.temp = "/tmp".into();
        }
        Ok(())
    }

    fn grant(&mut self, target: PathBuf, mount: &Mount) {
        let mut entry = Entry::granted(mount);
        let underneath = self.on_host(&target);
        let outer = self.around(&target);
        let outer_usage = match outer {
            Some((_, Entry::Host { usage, .. }, _)) => Some(*usage),
            _ => None,
        };
        let is_private = matches!(self.entries.get(&target), Some(Entry::Private { .. }));
        match &mut entry {
            Entry::Host { source, usage, .. } => {
                // A mount that changes nothing would only make renames across it fail.
                let redundant = underneath.as_ref() == Some(source) && outer_usage == Some(*usage);
                if redundant && !self.entries.contains_key(&target) {
                    return;
                }
            }
            // There is nothing to hide where the host's file does not show.
            _ if is_private
                || !underneath.as_ref().is_some_and(|path| {
                    path == mount.source() || outer_usage.is_some() && path.exists()
                }) =>
            {
                return;
            }
            _ => {}
        }

        let widens = mount.access() == Access::Write && !mount.is_relocated();
        if let (Some((outer, Entry::Host { source, usage, .. }, within)), false) = (outer, widens) {
            let steps = within.ancestors().filter(|step| !step.as_os_str().is_empty());
            let steps: Vec<_> = steps.map(|step| (outer.join(step), source.join(step))).collect();
            let usage = *usage;
            for (inside, source) in steps {
                if !matches!(mount.origin(), Origin::VcsProgram | Origin::Unreadable) {
                    self.watched.insert(source.clone());
                }
                // A mount point cannot be renamed, which keeps the way to the target as it is.
                if usage == Usage::Write && inside != target {
                    self.put(
                        inside,
                        Entry::Host { source, usage, directory: true, identity: None },
                    );
                }
            }
        }
        self.put(target, entry);
    }

    /// Replaces the system's lists of accounts with ones that know this user, and give the private home as theirs.
    fn name_the_user(&mut self, policy: &Policy, home: &Path) {
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let home = home.to_str().filter(|home| !home.contains([':', '\n'])).unwrap_or("/");
        let has_bash = policy.runs("/bin/bash") && Path::new("/bin/bash").exists();
        let shell = if has_bash { "/bin/bash" } else { "/bin/sh" };
        let lists = [
            (
                "/etc/passwd",
                uid,
                format!("{gid}::{home}:{shell}"),
                "nobody:x:65534:65534::/:/bin/false",
            ),
            ("/etc/group", gid, String::new(), "nogroup:x:65534:"),
        ];
        for (path, id, rest, unmapped) in lists {
            if !policy.mounts().any(|m| m.target() == path && m.origin() == Origin::System) {
                continue;
            }
            let (hosts, id) = (fs::read_to_string(path).unwrap_or_default(), id.to_string());
            let ours = hosts.lines().find(|line| line.split(':').nth(2) == Some(&id));
            let name = ours.and_then(|line| line.split(':').next()).unwrap_or("agent");
            let text = format!("{name}:x:{id}:{rest}\n{unmapped}\n");
            self.put(path, Entry::Made(Node::File(Content::Text(text))));
        }
    }
}
