//! Judging metadata that a session may have written, before anything opens it.

use std::fs;
use std::path::Path;

use crate::disk;
use crate::layout::Layout;

/// What a git directory holds that opening it never reads.
const UNREAD: [&str; 4] = ["annex", "hooks", "lfs", "modules"];

/// Whether a `.git`, a `.jj` or a bare repository is a directory that leads to no other repository's files.
///
/// A linked worktree, a submodule and a clone that borrows objects are not.
pub fn is_self_contained(metadata: &Path) -> bool {
    if metadata.is_symlink() || !metadata.is_dir() || !has_no_link_or_pipe(metadata) {
        return false;
    }
    if metadata.file_name().is_none_or(|name| name != ".jj") {
        return ["commondir", "objects/info/alternates"]
            .iter()
            .all(|name| !metadata.join(name).exists());
    }
    let store = metadata.join("repo/store");
    match disk::read_regular(&store.join("git_target")).ok().flatten().as_deref() {
        Some(b"git") => is_self_contained(&store.join("git")),
        Some(b"../../../.git") => true,
        _ => false,
    }
}

/// Whether the files that opening a repository reads are neither links, which could lead anywhere, nor pipes.
pub(crate) fn has_plain_files(layout: &Layout) -> bool {
    !layout.root.join(".git").is_symlink()
        && has_no_link_or_pipe(&layout.common_dir)
        && (layout.git_dir == layout.common_dir || has_no_link_or_pipe(&layout.git_dir))
}

fn has_no_link_or_pipe(top: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;

    let mut pending = vec![top.to_owned()];
    while let Some(dir) = pending.pop() {
        let Ok(entries) = fs::read_dir(&dir) else { return false };
        for entry in entries.flatten() {
            if dir == top && UNREAD.iter().any(|name| entry.file_name() == *name) {
                continue;
            }
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => pending.push(entry.path()),
                Ok(kind) if kind.is_symlink() || kind.is_fifo() => return false,
                _ => {}
            }
        }
    }
    true
}
