//! A repository whose configuration names a program for everything.

use agentcore_types::VcsLevel;
use agentcore_workspace::{Acquire, Checkpoint, Provider, Repo, Settings, ViewRequest, Worktrees};

use crate::replay::{diverged, request};
use crate::sign::{ssh_key, two_commits};
use crate::support::{Scratch, sh};

#[test]
fn no_hook_monitor_driver_filter_editor_or_pager_is_started() {
    let scratch = diverged(
        "echo '* filter=f diff=d merge=m' >.gitattributes; seq 30 >n",
        "echo ours >a.txt; mv n moved; echo 31 >>moved",
        &["echo theirs >a.txt"],
    );
    ssh_key(&scratch);
    scratch.sh("printf '#!/bin/sh\\ntouch %s/../ran; exit 1\\n' $PWD >../trap; chmod +x ../trap; mkdir -p .git/hooks");
    scratch.sh("for hook in pre-commit post-commit post-checkout reference-transaction post-index-change; do cp ../trap .git/hooks/$hook; done");
    let keys = "core.fsmonitor core.editor core.pager sequence.editor diff.external diff.d.command diff.d.textconv \
                filter.f.clean filter.f.smudge filter.f.process merge.m.driver";
    scratch.sh(&format!(
        "for key in {keys}; do git config $key $PWD/../trap; done; git config merge.default m"
    ));

    let (repo, settings) = (scratch.open(), Settings::isolated());
    let replay = repo.replay().unwrap();
    replay.start(&request()).unwrap();
    scratch.sh("echo both >a.txt");
    replay.resume(&[]).unwrap().candidate().unwrap();
    let mut checkpoint =
        Checkpoint::take(&scratch.repo, &scratch.root.join("store"), &[], &settings).unwrap();
    scratch.sh("echo edit >>a.txt; mv moved n; echo 32 >>n");
    checkpoint.seal().unwrap();
    checkpoint.commit("in-place", "x").unwrap().unwrap();
    let history = repo.history().unwrap();
    assert_eq!(
        history
            .diff(history.head().unwrap().unwrap(), history.working_copy(&[]).unwrap())
            .unwrap()
            .changes
            .len(),
        2
    );
    let workspace =
        scratch.worktrees().acquire(&Acquire::new("w").branch("b").carry_edits()).unwrap();
    sh(&workspace.info().path, "echo more >>a.txt");
    workspace.diff().unwrap();
    workspace.commit("x").unwrap().unwrap();
    workspace.release().unwrap();
    checkpoint.undo().unwrap();
    repo.signer().sign("op", &two_commits()).unwrap();
    ViewRequest::new(&scratch.repo, VcsLevel::Write)
        .build(&scratch.root.join("view"), &settings)
        .unwrap();
    assert!(!scratch.root.join("ran").exists());

    scratch.sh("git status || :");
    assert!(scratch.root.join("ran").exists(), "the real git falls into the trap");
}

#[test]
fn a_filter_runs_only_if_it_is_allowed() {
    let scratch = Scratch::git();
    scratch.sh("echo '*.txt filter=upper' >.gitattributes; git add .; git commit -qm attributes");
    scratch.sh(
        "git config filter.upper.smudge 'tr a-z A-Z'; git config filter.upper.clean 'tr A-Z a-z'",
    );
    for (settings, expected) in
        [(Settings::isolated(), "a\nNEW"), (Settings::isolated().allow_filter("upper"), "A\nnew")]
    {
        let repo = Repo::discover(&scratch.repo, &settings).unwrap();
        let workspace = Worktrees::new(&repo, &scratch.root.join("home"))
            .unwrap()
            .acquire(&Acquire::new("w"))
            .unwrap();
        sh(&workspace.info().path, "echo NEW >new.txt");
        workspace.commit("x").unwrap();
        assert_eq!(
            sh(&workspace.info().path, "cat a.txt; git cat-file blob HEAD:new.txt"),
            expected
        );
        workspace.release().unwrap();
    }
}

#[test]
fn a_poisoned_dot_git_in_a_workspace_is_never_read() {
    let scratch = Scratch::git();
    let workspace = scratch.worktrees().acquire(&Acquire::new("w").branch("b")).unwrap();
    sh(&workspace.info().path, "rm .git; git init -q; echo '[broken' >.git/config; echo work >new");
    workspace.commit("Work").unwrap().unwrap();
    workspace.release().unwrap();
    assert_eq!(scratch.sh("git ls-tree --name-only b"), "a.txt\nnew\nsrc");
}
