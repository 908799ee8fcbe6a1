//! jj workspaces, as the real jj finds them.

use agentcore_types::VcsLevel;
use agentcore_workspace::{Acquire, Provider, Settings, ViewRequest, untracked};

use crate::support::{Scratch, session, sh, summary};

const LOG: &str = "jj log --no-graph -T 'description.first_line() ++ \"|\"'";

#[test]
fn a_workspace_is_jj_s_own_and_its_work_ends_on_a_bookmark() {
    for colocated in [false, true] {
        let scratch = Scratch::jj(colocated);
        scratch.sh("echo edit >>a.txt");
        let workspace =
            scratch.worktrees().acquire(&Acquire::new("one").branch("fix").carry_edits()).unwrap();
        let dir = workspace.info().path.clone();
        assert_eq!(scratch.sh("jj workspace list | grep -c '^one-'"), "1");
        assert_eq!(sh(&dir, "jj diff -s; cat a.txt"), "a\nedit");

        sh(&dir, "echo new >new.txt; jj status");
        assert_eq!(summary(&workspace.changes().unwrap()), "A new.txt");
        let commit = workspace.commit("Do it").unwrap().unwrap();
        assert_eq!(
            sh(&dir, "jj diff -s; jj log --no-graph -r '@- & fix' -T commit_id"),
            commit.to_string()
        );
        let released = workspace.release().unwrap();
        assert_eq!((released.branch.as_deref(), released.saved), (Some("fix"), None));
        if colocated {
            assert_eq!(scratch.sh("git rev-parse fix"), commit.to_string());
            scratch.assert_sound();
        }
        assert_eq!(
            scratch.sh(&format!("{LOG} -r 'all() ~ @ ~ root()'")),
            "Do it|Carry over uncommitted edits|first|"
        );
        assert_eq!(scratch.sh("jj workspace list | wc -l; jj diff -s"), "1\nM a.txt");
    }
}

#[test]
fn unsaved_edits_survive_a_rewrite_of_their_commit_elsewhere() {
    let scratch = Scratch::jj(false);
    let workspace = scratch.worktrees().acquire(&Acquire::new("w").from("main")).unwrap();
    sh(&workspace.info().path, "echo work >work.txt");
    scratch.sh("echo rewritten >a.txt; jj squash");
    let saved = workspace.release().unwrap().saved.unwrap();
    assert_eq!(scratch.sh(&format!("jj diff -s -r {}", saved.reference)), "A work.txt");
}

#[test]
fn a_new_repository_and_a_wrecked_dot_jj_work() {
    let scratch = Scratch::plain();
    scratch.sh("jj git init --no-colocate");
    let provider = scratch.worktrees();
    let workspace = provider.acquire(&Acquire::new("w").branch("b")).unwrap();
    sh(
        &workspace.info().path,
        "echo x >x; echo /nowhere >.jj/repo; echo junk >.jj/working_copy/checkout",
    );
    workspace.commit("Root").unwrap().unwrap();
    assert_eq!(sh(&workspace.info().path, &format!("{LOG} -r @-")), "Root|");
    workspace.release().unwrap();
    let reused = provider.acquire(&Acquire::new("again").branch("b")).unwrap();
    assert_eq!(sh(&reused.info().path, "jj diff -s; ls"), "x");
}

#[test]
fn a_session_commits_with_git_and_jj_gets_the_commits() {
    let scratch = Scratch::jj(false);
    let view = scratch.writable_view(&scratch.repo, &[]);
    assert_eq!(view.hidden, [scratch.repo.join(".jj")]);
    assert_eq!(
        session(
            &view,
            &scratch.repo,
            "git status -s; echo 1 >>a.txt; git commit -qam agent; git log --format=%s"
        ),
        "agent\nfirst"
    );
    scratch.open().import(&scratch.root.join("view"), "result").unwrap().unwrap();
    assert_eq!(scratch.sh(&format!("{LOG} -r '::result ~ root()'")), "agent|first|");
}

#[test]
fn a_colocated_view_hides_jj_s_metadata() {
    let scratch = Scratch::jj(true);
    let view = ViewRequest::new(&scratch.repo, VcsLevel::Read)
        .build(&scratch.root.join("view"), &Settings::isolated());
    assert_eq!(view.unwrap().hidden, [scratch.repo.join(".jj")]);
}

#[test]
fn revsets_resolve_and_a_file_that_jj_picked_up_by_itself_is_untracked() {
    for colocated in [false, true] {
        let scratch = Scratch::jj(colocated);
        let (main, change) = (
            scratch.sh("jj log --no-graph -r main -T commit_id"),
            scratch.sh("jj log --no-graph -r main -T change_id"),
        );
        scratch.sh("echo KEY >.env; jj status");
        let history = scratch.open().history().unwrap();
        for revision in ["@-", "main", "HEAD", &change, &main, "description(glob:'first*')"] {
            assert_eq!(history.resolve(revision).unwrap().to_string(), main, "{revision}");
        }
        assert!(history.resolve("all()").is_err());
        let paths = [".env", "a.txt"].map(|name| scratch.repo.join(name));
        assert_eq!(untracked(&paths, &Settings::isolated()), paths[..1]);
    }
}
