//! `cargo xtask release` and `cargo xtask dist`. See `docs/releasing.md`.

mod changelog;
pub(crate) mod dist;
mod features;
mod order;
mod publish;
mod rehearsal;
mod version;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use jiff::ZonedDateTime;
use semver::Version;

use crate::process::{cargo, read, run};
use crate::workspace::Workspace;
use publish::Attempt;

pub(crate) use rehearsal::rehearse;

/// The package of the command.
const CLI: &str = "agentcore-cli";

/// Rehearses, commits, tags and publishes. If that stopped after the tag, it publishes the rest.
pub(crate) fn release(workspace: &Workspace, version: &Version) -> Result<()> {
    let root = harness::workspace_root();
    let tag = format!("v{version}");
    let attempt = attempt_at(root, &tag)?;
    let order = order::of(workspace)?;
    if attempt == Attempt::First {
        rehearse(workspace, version)?;
        ensure!(attempt_at(root, &tag)? == attempt, "{tag} was made during the dry run");
        write_version(root, version)?;
        let message = format!("--message=Release {version}");
        run(git(root).args(["commit", "--quiet", "--all", &message]))?;
        run(git(root).args(["tag", "--annotate", &message, &tag]))?;
    }
    publish::to_crates_io(&order, attempt)?;
    eprintln!("published {version}; `git push --follow-tags` now builds its binaries");
    Ok(())
}

fn attempt_at(root: &Path, tag: &str) -> Result<Attempt> {
    let changes = read(git(root).args(["status", "--porcelain"]))?;
    ensure!(changes.is_empty(), "commit or remove these changes first:\n{changes}");
    let tags = |filter: &[&str]| read(git(root).args(["tag", "--list", tag]).args(filter));
    if tags(&[])?.is_empty() {
        return Ok(Attempt::First);
    }
    ensure!(
        !tags(&["--points-at=HEAD"])?.is_empty(),
        "{tag} is another commit: check it out to finish that release, or choose a later version"
    );
    Ok(Attempt::Resumed)
}

/// Edits the manifest, the lock file and the changelog under `root`.
fn write_version(root: &Path, version: &Version) -> Result<()> {
    let (manifest, log) = (root.join("Cargo.toml"), root.join("CHANGELOG.md"));
    let new_manifest = version::set(&fs::read_to_string(&manifest)?, version)?;
    let new_log =
        changelog::release(&fs::read_to_string(&log)?, version, ZonedDateTime::now().date())?;
    fs::write(manifest, new_manifest)?;
    fs::write(log, new_log)?;
    run(cargo("update").current_dir(root).args(["--quiet", "--workspace"]))
}

fn git(dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir);
    command
}

/// Makes `dir` a repository with all its files in one commit, whatever the user's git is set to do.
fn commit_as_nobody(dir: &Path) -> Result<()> {
    let identity = ["-c", "user.name=xtask", "-c", "user.email=xtask@example.invalid"];
    let steps: [&[&str]; 3] =
        [&["init", "--quiet"], &["add", "--all"], &["commit", "--quiet", "--message=Rehearse"]];
    steps.into_iter().try_for_each(|step| {
        run(git(dir).env("GIT_CONFIG_GLOBAL", "/dev/null").args(identity).args(step))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clean_tree_is_released_and_only_at_its_tag_resumed() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path();
        let refusal = || attempt_at(root, "v1.0.0").unwrap_err().to_string();
        fs::write(root.join("first"), "").unwrap();
        commit_as_nobody(root).unwrap();
        assert_eq!(attempt_at(root, "v1.0.0").unwrap(), Attempt::First);

        run(git(root).args(["update-ref", "refs/tags/v1.0.0", "HEAD"])).unwrap();
        assert_eq!(attempt_at(root, "v1.0.0").unwrap(), Attempt::Resumed);

        fs::write(root.join("second"), "").unwrap();
        assert!(refusal().contains("?? second"));
        commit_as_nobody(root).unwrap();
        assert!(refusal().starts_with("v1.0.0 is another commit"));
    }
}
