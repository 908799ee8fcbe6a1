//! The session's file system as a list of steps, worked out beforehand because a child may not allocate.
//!
//! The launch mounts a small tmpfs, the *stage*, and makes in it the session's root directory and the empty
//! files and directories that hide things. Each is then bound, read-only, where it belongs.

mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentcore_grants::Policy;

use self::tree::{Entry, Tree};
use crate::{Error, Setup};

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// What to make in the stage, parents first.
    pub(crate) stage: Vec<(CString, Node)>,
    /// Mount points and links to make in the session's private directories, by directory.
    pub(crate) private: BTreeMap<PathBuf, BTreeMap<PathBuf, Node>>,
    /// Parents first.
    pub(crate) mounts: Vec<Mount>,
    /// Paths of the host whose replacement would undo a mount.
    pub(crate) watched: BTreeSet<PathBuf>,
    /// The value of `TMPDIR`.
    pub(crate) temp: PathBuf,
}

#[derive(Debug, Clone)]
pub(crate) enum Node {
    Directory,
    File(Content),
    Link(CString),
}

#[derive(Debug, Clone)]
pub(crate) enum Content {
    Empty,
    Text(String),
    Script(&'static str),
}

#[derive(Debug)]
pub(crate) struct Mount {
    /// From the stage.
    pub(crate) target: CString,
    /// As the session and its user know it.
    pub(crate) name: CString,
    pub(crate) source: Source,
    pub(crate) usage: Usage,
    /// What to make in it once it is mounted, from the stage and parents first.
    pub(crate) contents: BTreeMap<CString, Node>,
}

#[derive(Debug)]
pub(crate) enum Source {
    Host { path: CString, identity: Option<(u64, u64)> },
    Stage(CString),
    Fresh(FileSystem),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileSystem {
    Processes,
    Terminals,
    SharedMemory,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    Read,
    /// Read, and by root's sessions only as far as any user can.
    System,
    Write,
    /// The device can be read, and its node cannot be changed.
    ReadDevice,
    /// The device can be read and written, and its node cannot be changed.
    Device,
}

/// Where in the stage the session's root is assembled.
pub(crate) const ROOT: &CStr = c"root";

impl Plan {
    pub(crate) fn new(policy: &Policy, setup: &Setup) -> Result<Self, Error> {
        let tree = Tree::new(policy, setup)?;
        let mut plan = Self::default();
        let mut stage = BTreeMap::from([(PathBuf::from("root"), Node::Directory)]);
        let mut staged: BTreeMap<&Path, PathBuf> = BTreeMap::new();

        for (number, (path, entry)) in tree.entries.iter().enumerate() {
            let own_node = match entry {
                Entry::Made(node) => Some(node.clone()),
                _ => None,
            };
            let mount_point = || match entry.is_directory() {
                true => Node::Directory,
                false => Node::File(Content::Empty),
            };
            match tree.around(path) {
                Some((outer, Entry::Made(_), within)) => {
                    let place = staged[outer].join(within);
                    add(&mut stage, &place, own_node.clone().unwrap_or_else(mount_point));
                    if own_node.is_some() {
                        staged.insert(path, place);
                        continue;
                    }
                }
                Some((_, Entry::Private { source, .. }, within)) => {
                    let nodes = plan.private.entry(source.clone()).or_default();
                    if let Entry::Made(link @ Node::Link(_)) = entry {
                        add(nodes, within, link.clone());
                        continue;
                    }
                    add(nodes, within, mount_point());
                }
                Some((outer, Entry::Fresh(FileSystem::SharedMemory), within)) => {
                    let mut nodes = BTreeMap::new();
                    add(&mut nodes, within, mount_point());
                    let name = c_path(outer);
                    for mount in plan.mounts.iter_mut().filter(|mount| mount.name == name) {
                        let placed = |(path, node): (&PathBuf, &Node)| {
                            (in_root(&outer.join(path)), node.clone())
                        };
                        mount.contents.extend(nodes.iter().map(placed));
                    }
                }
                _ => {}
            }

            let host = |path: &Path, identity| Source::Host { path: c_path(path), identity };
            let (source, usage) = match entry {
                Entry::Host { source, usage, identity, .. } => (host(source, *identity), *usage),
                Entry::Private { source, identity } => {
                    (host(source, Some(*identity)), Usage::Write)
                }
                Entry::Fresh(FileSystem::Processes) => {
                    (Source::Fresh(FileSystem::Processes), Usage::Read)
                }
                Entry::Fresh(other) => (Source::Fresh(*other), Usage::Write),
                Entry::Made(node) => {
                    let place = PathBuf::from(number.to_string());
                    stage.insert(place.clone(), node.clone());
                    let source = Source::Stage(c_path(&place));
                    staged.insert(path, place);
                    (source, Usage::Read)
                }
            };
            let (target, name) = (in_root(path), c_path(path));
            plan.mounts.push(Mount { target, name, source, usage, contents: BTreeMap::new() });
        }
        plan.stage = stage.into_iter().map(|(path, node)| (c_path(&path), node)).collect();
        (plan.watched, plan.temp) = (tree.watched, tree.temp);
        Ok(plan)
    }
}

fn in_root(path: &Path) -> CString {
    c_path(&Path::new("root").iter().chain(path.iter().skip(1)).collect::<PathBuf>())
}

fn add(nodes: &mut BTreeMap<PathBuf, Node>, path: &Path, node: Node) {
    for parent in path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
        nodes.entry(parent.to_owned()).or_insert(Node::Directory);
    }
    nodes.insert(path.to_owned(), node);
}

/// No file has a NUL in its name, and the empty path that stands for such a name cannot be opened.
pub(crate) fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap_or_default()
}

/// Whether `path` is one of the devices that every session has.
pub(crate) fn is_standard_device(path: &Path) -> bool {
    path == "/dev" || tree::DEVICES.iter().any(|device| path == *device)
}
