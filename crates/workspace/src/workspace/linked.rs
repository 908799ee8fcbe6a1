//! The metadata by which git knows a linked worktree.

use std::fs;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use crate::error::{At, Result};
use crate::files::Files;
use crate::git::{Git, Head, branch_ref};
use crate::layout::Layout;
use crate::{Id, disk};

/// Registers the checkout at `layout.root`, whose files `index` describes.
pub(super) fn attach(
    layout: &Layout,
    branch: Option<&str>,
    start: Option<ObjectId>,
    index: &Path,
) -> Result<()> {
    let (admin, dot_git) = (&layout.git_dir, layout.root.join(".git"));
    let line = |prefix: &str, path: &Path| [prefix.as_bytes(), disk::bytes(path), b"\n"].concat();
    let head = match branch {
        Some(branch) => format!("ref: {}\n", branch_ref(branch)?),
        None => start.map(|start| format!("{start}\n")).unwrap_or_default(),
    };
    disk::write(&dot_git, line("gitdir: ", admin))?;
    // Git fails on a half-written entry in `worktrees`, so it is moved there whole.
    let staged = staging_dir(layout);
    disk::remove(&staged)?;
    fs::create_dir_all(&staged).at(&staged)?;
    disk::write(&staged.join("gitdir"), line("", &dot_git))?;
    disk::write(&staged.join("commondir"), "../..\n")?;
    disk::write(&staged.join("HEAD"), head)?;
    let own_index = staged.join("index");
    fs::hard_link(index, &own_index)
        .or_else(|_| fs::copy(index, &own_index).map(drop))
        .at(index)?;
    let all = layout.common_dir.join("worktrees");
    fs::create_dir_all(&all).at(&all)?;
    fs::rename(&staged, admin).at(admin)
}

/// Makes git forget the checkout.
pub(super) fn detach(layout: &Layout) -> Result<()> {
    let staged = staging_dir(layout);
    disk::remove(&staged)?;
    disk::optional(fs::rename(&layout.git_dir, &staged)).at(&layout.git_dir)?;
    disk::remove(&staged)
}

fn staging_dir(layout: &Layout) -> PathBuf {
    layout.common_dir.join(format!(
        "agentcore-staged-{}",
        layout.git_dir.file_name().unwrap_or_default().display()
    ))
}

/// Moves `HEAD`, or the branch that it names, and makes the index match. `known` saves git from reading files again.
pub(super) fn advance(
    git: &Git,
    old: Option<ObjectId>,
    new: ObjectId,
    known: &Files,
) -> Result<()> {
    match git.read_head()? {
        Head::Branch(name) => git.swap_ref(&name, old, Some(new))?,
        Head::Detached(_) => git.write_head(&Head::Detached(Id(new)))?,
    }
    Files::of(git, Some(new))?.with_stats_of(known).write(git, &git.index_file())
}
