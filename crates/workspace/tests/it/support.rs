//! Scratch repositories, driven by the real programs in an empty environment.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) struct Scratch {
    _dir: tempfile::TempDir,
    pub root: PathBuf,
    /// A directory in `root` for the user's repository.
    pub repo: PathBuf,
}

impl Scratch {
    pub(crate) fn plain() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        fs::create_dir(root.join("repo")).unwrap();
        Self { _dir: dir, repo: root.join("repo"), root }
    }

    /// A git repository on `main` with no commit.
    pub(crate) fn unborn() -> Self {
        let scratch = Self::plain();
        sh(&scratch.repo, "git init -qb main");
        scratch
    }

    /// A git repository with `a.txt` and `src/b.txt` in one commit.
    pub(crate) fn git() -> Self {
        let scratch = Self::unborn();
        sh(
            &scratch.repo,
            "mkdir src; echo a >a.txt; echo b >src/b.txt; git add .; git commit -qm first",
        );
        scratch
    }
}

pub(crate) fn shell(dir: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-ec", script])
        .current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    command.envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("HOME", "/nonexistent"),
        ("GIT_EDITOR", "true"),
        ("LC_ALL", "C"),
    ]);
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "Tester")
            .env(format!("GIT_{role}_EMAIL"), "tester@example.com");
        command.env(format!("GIT_{role}_DATE"), "1700000000 +0100");
    }
    command
}

/// Runs a command that must succeed, and returns its output without the final newline.
#[track_caller]
pub(crate) fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{command:?} failed:\n{stdout}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    stdout.trim_end().to_owned()
}

#[track_caller]
pub(crate) fn sh(dir: &Path, script: &str) -> String {
    output(&mut shell(dir, script))
}
