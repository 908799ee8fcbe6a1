//! Carrying out a [`Plan`]. No path is followed through a symbolic link, since a session may have made it.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use agentcore_procs::linux::{Context, Step, checked};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{self, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{self, Errno};
use rustix::mount::{
    self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};
use rustix::process;

use super::landlock::Ruleset;
use super::stranger::Trees;
use crate::Error;
use crate::linux::plan::{Content, FileSystem, Mount, Node, Plan, ROOT, Source, Usage, c_path};

/// The action that fails when a path is no longer what was checked.
pub(crate) const FIND: &str = "find the checked path";
/// The stage covers the one directory that every host has and no policy can name.
const STAGE: &CStr = c"/proc";

/// Builds the session's file system, and makes it the root.
pub(super) fn enter<'a>(
    plan: &'a Plan,
    trees: &Trees,
    ruleset: &Ruleset,
    terminal: Option<&CStr>,
) -> Step<'a> {
    // Otherwise what the host mounts later would appear inside, and writable.
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change(c"/", private).doing("detach from the host's mounts")?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    mount::mount(c"tmpfs", STAGE, c"tmpfs", flags, c"mode=755").doing("mount a tmpfs")?;
    process::chdir(STAGE).doing("enter the stage")?;
    for (path, node) in &plan.stage {
        make(CWD, path, node).doing_to("create", path)?;
    }
    for (index, step) in plan.mounts.iter().enumerate() {
        if let Some(tree) = trees.get(index) {
            let target = locate(CWD, &step.target).doing_to(FIND, &step.name)?;
            place(tree, &target).doing_to("mount", &step.name)?;
            continue;
        }
        let mounted = attach(step)?;
        for (path, node) in &step.contents {
            make(CWD, path, node).doing_to("create", path)?;
        }
        match (step.name.to_bytes(), step.usage) {
            (b"/", Usage::Read) => ruleset.allow_reading(mounted.as_fd()),
            (_, Usage::Read | Usage::System | Usage::ReadDevice) => Ok(()),
            (_, Usage::Write | Usage::Device) => ruleset.allow_writing(mounted.as_fd()),
        }
        .doing_to("make a Landlock rule for", &step.name)?;
    }
    if let Some(terminal) = terminal {
        // This only lets `ttyname` find a name. The terminal works without it.
        let _ = locate(CWD, terminal)
            .and_then(|source| bind(&source, &locate(CWD, c"root/dev/console")?, Usage::Device));
    }
    process::chdir(ROOT)
        .and_then(|()| process::pivot_root(c".", c"."))
        .and_then(|()| mount::unmount(c".", UnmountFlags::DETACH))
        .doing("change the root directory")
}

pub(super) fn try_proc() -> Step<'static> {
    mount_fresh(FileSystem::Processes, c"/proc").doing("mount /proc")
}

fn attach(step: &Mount) -> Step<'_, OwnedFd> {
    let source = match &step.source {
        Source::Fresh(kind) => {
            let mounted = mount_fresh(*kind, &step.target).and_then(|()| locate(CWD, &step.target));
            return mounted.doing_to("mount", &step.name);
        }
        Source::Stage(path) => locate(CWD, path).doing_to("mount", &step.name)?,
        Source::Host { path, identity } => find(path, *identity).doing_to(FIND, path)?,
    };
    let target = locate(CWD, &step.target).doing_to(FIND, &step.name)?;
    bind(&source, &target, step.usage).doing_to("mount", &step.name)
}

/// Opens a path of the host, provided that it is still what was checked.
pub(super) fn find(path: &CStr, identity: Option<(u64, u64)>) -> io::Result<OwnedFd> {
    let source = locate(CWD, path)?;
    match identity {
        Some(checked) if fs::fstat(&source).map(|s| (s.st_dev, s.st_ino))? != checked => {
            Err(Errno::STALE)
        }
        _ => Ok(source),
    }
}

fn locate(from: BorrowedFd<'_>, path: &CStr) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    fs::openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn bind(source: &OwnedFd, target: &OwnedFd, usage: Usage) -> io::Result<OwnedFd> {
    let tree = detach(source, usage, None)?;
    place(tree.as_fd(), target)?;
    Ok(tree)
}

/// A copy of the mounts at `source` that is not attached anywhere yet.
pub(super) fn detach(
    source: &OwnedFd,
    usage: Usage,
    id_map: Option<BorrowedFd<'_>>,
) -> io::Result<OwnedFd> {
    let whole = OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(source, c"", whole | OpenTreeFlags::OPEN_TREE_CLONE)?;
    let attr_set = MOUNT_ATTR_NOSUID
        | match usage {
            Usage::Read | Usage::System => MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY,
            Usage::Write => MOUNT_ATTR_NODEV,
            Usage::ReadDevice | Usage::Device => MOUNT_ATTR_RDONLY,
        };
    let mut attributes = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    if let Some(map) = id_map {
        attributes.attr_set |= libc::MOUNT_ATTR_IDMAP;
        attributes.userns_fd = map.as_raw_fd() as u64;
        // This copy is taken from the host's own namespace, and would share its later mounts.
        attributes.propagation = libc::MS_PRIVATE;
    }
    // SAFETY: the pointers lead to an empty path, and to attributes of the size given.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            whole.bits(),
            &attributes,
            size_of_val(&attributes),
        )
    })?;
    Ok(tree)
}

fn place(tree: BorrowedFd<'_>, target: &OwnedFd) -> io::Result<()> {
    let by_descriptor =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, c"", target, c"", by_descriptor)
}

fn mount_fresh(kind: FileSystem, target: &CStr) -> io::Result<()> {
    let (name, flags, options) = match kind {
        // Root passes the permission checks on /proc/sys, and the namespace's first process is none of the session's business.
        FileSystem::Processes => {
            let flags = MountFlags::RDONLY | MountFlags::NODEV | MountFlags::NOEXEC;
            (c"proc", flags, c"hidepid=ptraceable")
        }
        FileSystem::Terminals => (c"devpts", MountFlags::NOEXEC, c"ptmxmode=666,mode=620"),
        FileSystem::SharedMemory => (c"tmpfs", MountFlags::NODEV, c"mode=1777"),
    };
    mount::mount(name, target, name, flags | MountFlags::NOSUID, options)
}

fn make(directory: BorrowedFd<'_>, name: &CStr, node: &Node) -> io::Result<()> {
    let (text, mode) = match node {
        Node::Directory => return fs::mkdirat(directory, name, Mode::from(0o755)),
        Node::Link(destination) => return fs::symlinkat(destination.as_c_str(), directory, name),
        Node::File(Content::Empty) => {
            return fs::mknodat(directory, name, fs::FileType::RegularFile, Mode::from(0o644), 0);
        }
        Node::File(Content::Text(text)) => (text.as_str(), 0o644),
        Node::File(Content::Script(text)) => (*text, 0o755),
    };
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    io::write(fs::openat(directory, name, flags, Mode::from(mode))?, text.as_bytes()).map(drop)
}

/// In the supervisor, before each launch, since an earlier command may have moved them.
pub(crate) fn make_private_nodes(plan: &Plan) -> Result<(), Error> {
    for (directory, nodes) in &plan.private {
        for (within, node) in nodes {
            let path = directory.join(within);
            let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { continue };
            let made = locate(CWD, &c_path(parent))
                .and_then(|parent| make(parent.as_fd(), &c_path(Path::new(name)), node));
            match made {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(errno) => return Err(Error::setup(format!("create {path:?}"), errno)),
            }
        }
    }
    Ok(())
}
