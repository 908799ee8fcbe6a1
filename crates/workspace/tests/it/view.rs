//! The private git directory, as the real git finds it.

use std::path::Path;

use agentcore_types::VcsLevel;
use agentcore_workspace::{
    Access, Attach, Error, Settings, Unsupported, View, ViewRequest, untracked,
};

use crate::support::{Scratch, output, sh, shell};

fn build(scratch: &Scratch, request: ViewRequest) -> View {
    request.build(&scratch.root.join("view"), &Settings::isolated()).unwrap()
}

/// Runs a script in a mount namespace that has the view's mounts and masks.
fn mounted(view: &View, dir: &Path, script: &str) -> String {
    // Sources are put aside first, since a mount over `.git` covers the objects in it.
    let aside = tempfile::tempdir().unwrap();
    let (mut first, mut second) = (String::new(), String::new());
    for (number, mount) in view.mounts.iter().enumerate() {
        let (source, target, held) =
            (&mount.source, &mount.target, aside.path().join(number.to_string()));
        let make = if source.is_dir() { "mkdir" } else { "touch" };
        let access = if mount.access == Access::ReadOnly { "ro" } else { "rw" };
        first += &format!("{make} {held:?}; mount --bind {source:?} {held:?}; ");
        second += &format!("mount --bind -o {access} {held:?} {target:?}; ");
    }
    for path in view.hidden.iter().filter(|path| path.is_dir()) {
        second += &format!("mount -t tmpfs -o ro none {path:?}; ");
    }
    let mut command = shell(dir, r#"unshare -rm sh -ec "$SCRIPT" 2>&1"#);
    output(
        command
            .env("SCRIPT", format!("{first}{second}cd {dir:?}; {script}"))
            .envs(view.env.iter().cloned()),
    )
}

#[test]
fn history_is_shown_and_configuration_is_not() {
    let scratch = Scratch::git();
    sh(
        &scratch.repo,
        "git remote add origin https://user:SECRET@example.com/x; git tag -am v v1; git pack-refs --all",
    );
    sh(&scratch.repo, "git branch loose; echo SECRET >.git/hooks/pre-commit; echo edit >>a.txt");
    let view = build(&scratch, ViewRequest::new(&scratch.repo, VcsLevel::Read));
    let script = "git status -sb; git describe; git log --format=%s loose; ! grep -r SECRET .git; ! touch .git/x 2>&-";
    assert_eq!(mounted(&view, &scratch.repo, script), "## main\n M a.txt\nv1\nfirst");
    assert!(view.hidden.is_empty() && view.env.is_empty());
}

#[test]
fn masked_files_and_files_outside_the_directory_look_unchanged() {
    let scratch = Scratch::git();
    sh(&scratch.repo, "echo k >'src/[k] ey'; git update-index --split-index");
    let dir = scratch.repo.join("src");
    let view = build(&scratch, ViewRequest::new(&dir, VcsLevel::Write).hidden(["b.txt", "[k] ey"]));
    let script = "rm ../a.txt; : >b.txt; echo c >c.txt; git add -A; git commit -qam c; git show --format= --name-only";
    assert_eq!(mounted(&view, &dir, script), "src/c.txt");
    assert_eq!(sh(&scratch.repo, "git log --all --format=%s"), "first");
}

#[test]
fn odd_shapes_work() {
    let scratch = Scratch::git();
    sh(&scratch.repo, "git commit -q --allow-empty -m second; git worktree add -q ../linked");
    sh(
        &scratch.root,
        "git clone -q --depth 1 file://$PWD/repo shallow; git clone -q --shared repo shared",
    );
    sh(&scratch.root, "git init -q unborn; git init -q --object-format=sha256 wide");
    for (name, commits) in
        [("linked", 3), ("shallow", 2), ("shared", 3), ("unborn", 1), ("wide", 1)]
    {
        let dir = scratch.root.join(name);
        let request = ViewRequest::new(&dir, VcsLevel::Write);
        let view = request
            .build(&scratch.root.join(format!("view-{name}")), &Settings::isolated())
            .unwrap();
        let script = "git status -s; git commit -q --allow-empty -m new; git rev-list --count HEAD";
        assert_eq!(mounted(&view, &dir, script), commits.to_string(), "{name}");
    }
}

#[test]
fn submodules_and_nested_repositories_are_read_only() {
    let scratch = Scratch::git();
    sh(
        &scratch.repo,
        "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib",
    );
    sh(
        &scratch.repo,
        "git commit -qm lib; git clone -q ../lib vendor/sub; echo vendor >.git/info/exclude",
    );
    let view = build(
        &scratch,
        ViewRequest::new(&scratch.repo, VcsLevel::Write).repositories(["lib", "vendor/sub"]),
    );
    let script = "git status -s; for d in lib vendor/sub; do git -C $d log --format=%s; git -C $d remote; \
                  if git -C $d config a.b c 2>&-; then echo wrote; fi; done";
    assert_eq!(mounted(&view, &scratch.repo, script), "first\nfirst");
}

#[test]
fn a_planted_repository_cannot_bring_another_into_view() {
    let scratch = Scratch::git();
    sh(
        &scratch.root,
        "git clone -q repo private; mkdir repo/pointer; git init -q repo/borrower; git init -q repo/pipe",
    );
    sh(
        &scratch.root,
        "echo gitdir: $PWD/private/.git >repo/pointer/.git; rm repo/pipe/.git/config",
    );
    sh(&scratch.root, "echo $PWD/private/.git/objects >repo/borrower/.git/objects/info/alternates");
    sh(&scratch.root, "mkfifo repo/pipe/.git/config");
    sh(&scratch.repo, "git init -qb main branch; mkfifo branch/.git/refs/heads/main");
    let view = build(
        &scratch,
        ViewRequest::new(&scratch.repo, VcsLevel::Read)
            .repositories([".", "pipe", "pointer", "borrower", "branch"]),
    );
    assert_eq!(
        view.hidden,
        ["borrower", "branch", "pipe", "pointer"].map(|name| scratch.repo.join(name).join(".git"))
    );
    assert_eq!(view.mounts.len(), 2);
}

#[test]
fn without_mounts_the_environment_leads_to_the_private_directory() {
    let scratch = Scratch::git();
    let view = build(
        &scratch,
        ViewRequest::new(&scratch.repo, VcsLevel::Write).attach(Attach::Environment),
    );
    assert!(view.mounts.iter().all(|mount| mount.source == mount.target));
    assert_eq!(view.hidden, [scratch.repo.join(".git")]);
    let mut session =
        shell(&scratch.repo, "git commit -q --allow-empty -m new; git log --format=%s");
    assert_eq!(output(session.envs(view.env)), "new\nfirst");
    assert_eq!(sh(&scratch.repo, "git log --format=%s"), "first");
}

#[test]
fn level_none_only_hides() {
    let scratch = Scratch::git();
    let view = build(&scratch, ViewRequest::new(&scratch.repo, VcsLevel::None));
    assert_eq!((view.mounts, view.hidden), (vec![], vec![scratch.repo.join(".git")]));
}

#[test]
fn a_reftable_is_refused_by_name() {
    let scratch = Scratch::plain();
    sh(&scratch.repo, "git init -q --ref-format=reftable");
    let result =
        ViewRequest::new(&scratch.repo, VcsLevel::Read).build(&scratch.root, &Settings::isolated());
    assert!(matches!(result, Err(Error::Unsupported(Unsupported::Reftable))));
}

#[test]
fn each_file_is_judged_by_its_nearest_repository() {
    let scratch = Scratch::git();
    sh(
        &scratch.repo,
        "git init -q sub; touch .env src/.env sub/.env ../.env; git add src; git -C sub add .env",
    );
    let files = ["../.env", ".env", "src/.env", "sub/.env"].map(|path| scratch.repo.join(path));
    assert_eq!(untracked(&files, &Settings::isolated()), files[..2]);
}
