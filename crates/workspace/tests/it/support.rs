//! Scratch repositories, driven by the real programs in an empty environment.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use agentcore_types::VcsLevel;
use agentcore_workspace::{
    Attach, Change, ChangeKind, Repo, Settings, View, ViewRequest, Worktrees,
};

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
    /// The same files in a jj repository, with the bookmark `main`.
    #[cfg(feature = "jj")]
    pub(crate) fn jj(colocated: bool) -> Self {
        let scratch = Self::plain();
        scratch.sh(if colocated { "jj git init --colocate" } else { "jj git init --no-colocate" });
        scratch.sh("mkdir src; echo a >a.txt; echo b >src/b.txt; jj commit -m first; jj bookmark create main -r @-");
        scratch
    }

    /// Runs a script in the user's repository.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        sh(&self.repo, script)
    }

    pub(crate) fn open(&self) -> Repo {
        open(&self.repo)
    }

    pub(crate) fn worktrees(&self) -> Worktrees {
        Worktrees::new(&self.open(), &self.root.join("home")).unwrap()
    }

    /// The user's index, stash, current branch and files, for checking that they were left alone.
    pub(crate) fn users_state(&self) -> String {
        self.sh("cksum .git/index .git/HEAD; git stash list; git rev-parse HEAD")
            + &contents(&self.repo)
    }

    #[track_caller]
    pub(crate) fn assert_sound(&self) {
        assert_eq!(self.sh("git fsck --strict --no-dangling 2>&1"), "");
    }

    /// A writable view of `dir` in `root/view`, which needs no mounts.
    pub(crate) fn writable_view(&self, dir: &Path, hidden: &[&str]) -> View {
        let request =
            ViewRequest::new(dir, VcsLevel::Write).attach(Attach::Environment).hidden(hidden);
        request.build(&self.root.join("view"), &Settings::isolated()).unwrap()
    }
}

pub(crate) fn open(dir: &Path) -> Repo {
    Repo::discover(dir, &Settings::isolated()).unwrap()
}

/// Runs a script as a session with this view would.
#[track_caller]
pub(crate) fn session(view: &View, dir: &Path, script: &str) -> String {
    output(shell(dir, script).envs(view.env.iter().cloned()))
}

/// Every path below `dir` but its own metadata, with its type, mode and content.
pub(crate) fn contents(dir: &Path) -> String {
    let find = "find . -mindepth 1 \\( -path ./.git -o -path ./.jj \\) -prune -o";
    sh(
        dir,
        &format!(
            "{find} -printf '%p %y %m %l\\n' | sort; {find} -type f -exec cksum {{}} + | sort"
        ),
    )
}

/// Changes in the form of `git diff --name-status`, on one line.
pub(crate) fn summary(changes: &[Change]) -> String {
    let describe = |change: &Change| match &change.kind {
        ChangeKind::Added => format!("A {}", change.path.display()),
        ChangeKind::Modified => format!("M {}", change.path.display()),
        ChangeKind::Deleted => format!("D {}", change.path.display()),
        ChangeKind::Renamed { from } => format!("R {} {}", from.display(), change.path.display()),
    };
    changes.iter().map(describe).collect::<Vec<_>>().join(", ")
}

pub(crate) fn shell(dir: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(dir).env_clear().env("PATH", harness::tools::path());
    command.envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/empty-home")),
        ("GIT_EDITOR", "true"),
        ("LC_ALL", "C"),
    ]);
    command.envs([
        ("JJ_CONFIG", ""),
        ("JJ_USER", "Tester"),
        ("JJ_EMAIL", "tester@example.com"),
        ("JJ_EDITOR", "true"),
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
