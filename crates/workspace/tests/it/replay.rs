//! Replay in a git checkout, and what it shares with jj.

use std::path::PathBuf;

use agentcore_workspace::{
    Acquire, Error, Provider, ReplayError, ReplayRequest, ReplayState, Result,
};

use crate::support::{Scratch, contents, open, sh};

/// Tags `base`, commits `ours` on `main` and each of `theirs` on `topic`, and ends on `main`.
pub(crate) fn diverged(base: &str, ours: &str, theirs: &[&str]) -> Scratch {
    let scratch = Scratch::git();
    let commit = |script: &str, name: &str| {
        format!("{script}; git add -A; git commit -q --allow-empty -m {name}; ")
    };
    let topic: String =
        theirs.iter().enumerate().map(|(at, script)| commit(script, &format!("t{at}"))).collect();
    let (base, ours) = (commit(base, "base"), commit(ours, "ours"));
    scratch.sh(&format!(
        "{base}git tag base; git switch -qc topic; {topic}git switch -q main; {ours}"
    ));
    scratch
}

pub(crate) fn request() -> ReplayRequest {
    ReplayRequest::new("base", "topic", "main")
}

/// Three commits, of which the second conflicts in `a.txt`.
pub(crate) fn conflicting() -> Scratch {
    diverged(":", "echo ours >a.txt", &["echo 1 >one", "echo theirs >a.txt", "echo 3 >three"])
}

#[track_caller]
pub(crate) fn unresolved(result: Result<ReplayState>) -> Vec<PathBuf> {
    match result {
        Err(Error::Replay(ReplayError::Unresolved(state))) => state.conflicts().to_vec(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn ids_are_those_that_git_gives_and_no_branch_moves() {
    let scratch =
        diverged("seq 20 >n", "sed -i 1d n; echo same >s", &["echo 21 >>n", ":", "echo same >s"]);
    let branches = scratch.sh("touch untracked; git for-each-ref");
    let state = scratch.open().replay().unwrap().start(&request()).unwrap();
    let candidate = state.candidate().unwrap().to_string();
    assert_eq!(
        scratch.sh("git status -sb; git rev-parse HEAD"),
        format!("## HEAD (no branch)\n?? untracked\n{candidate}")
    );
    assert_eq!(scratch.sh("git for-each-ref"), branches);
    assert_eq!(scratch.open().replay().unwrap().status().unwrap(), None);
    assert_eq!(scratch.open().replay_commits(&request()).unwrap(), state);
    let picked = "git switch -qd main; git cherry-pick --keep-redundant-commits base..topic >/dev/null; git rev-parse HEAD";
    assert_eq!(scratch.sh(picked), candidate);
    scratch.assert_sound();
}

#[test]
fn a_conflict_is_a_state_and_strays_stay_out_of_the_resolution() {
    let scratch = conflicting();
    let replay = || scratch.open().replay().unwrap();
    let state = replay().start(&request()).unwrap();
    assert_eq!(state.conflicts(), [PathBuf::from("a.txt")]);
    assert_eq!(
        state.commits.iter().map(|commit| commit.copy.is_some()).collect::<Vec<_>>(),
        [true, false, false]
    );
    assert_eq!(scratch.sh("git status -s"), "UU a.txt");
    assert_eq!(replay().status().unwrap(), Some(state.clone()));
    assert!(
        matches!(replay().start(&request()), Err(Error::Replay(ReplayError::UnderWay(found))) if *found == state)
    );
    scratch.sh("git add a.txt");
    assert_eq!(unresolved(replay().resume(&[])), state.conflicts());

    scratch.sh("echo both >a.txt; touch stray wanted");
    assert!(replay().resume(&["wanted".into()]).unwrap().candidate().is_some());
    assert_eq!(
        scratch.sh("git status -s; git show --format=%s --name-only HEAD~1"),
        "?? stray\nt1\n\na.txt\nwanted"
    );
    assert!(matches!(replay().resume(&[]), Err(Error::Replay(ReplayError::NoReplay))));
    assert!(matches!(replay().abort(), Err(Error::Replay(ReplayError::NoReplay))));
}

#[test]
fn conflicts_without_markers_are_not_taken_as_resolved() {
    let base = "printf '0\\0' >bin; ln -s 0 link";
    let theirs = "printf '2\\0' >bin; ln -sf 2 link; rm a.txt; echo edit >src/b.txt";
    let scratch = diverged(
        base,
        "printf '1\\0' >bin; ln -sf 1 link; echo edit >a.txt; rm src/b.txt",
        &[theirs],
    );
    let replay = scratch.open().replay().unwrap();
    let all = ["a.txt", "bin", "link", "src/b.txt"].map(PathBuf::from);
    assert_eq!(replay.start(&request()).unwrap().conflicts(), all);
    assert_eq!(unresolved(replay.resume(&[])), all);
    scratch.sh("rm a.txt; git checkout -q --theirs bin; git add link");
    assert_eq!(unresolved(replay.resume(&[])), all[3..]);
    assert!(replay.resume(&all[3..]).unwrap().candidate().is_some());
    assert_eq!(scratch.sh("git status -s; git ls-files; head -c1 bin"), "bin\nlink\nsrc/b.txt\n2");
}

#[test]
fn abort_returns_to_the_branch_and_its_files() {
    let scratch = conflicting();
    scratch.sh("echo mine >untracked");
    let (before, replay) = (contents(&scratch.repo), scratch.open().replay().unwrap());
    replay.start(&request()).unwrap();
    scratch.sh("echo half >a.txt; rm -r src; git switch -qfd base");
    assert!(matches!(replay.resume(&[]), Err(Error::Replay(ReplayError::Moved))));
    scratch.sh("echo half >a.txt; rm -r src");
    replay.abort().unwrap();
    assert_eq!(contents(&scratch.repo), before);
    assert_eq!(scratch.sh("git status -sb"), "## main\n?? untracked");
}

#[test]
fn bad_ranges_and_work_in_the_way_are_refused() {
    let scratch = conflicting();
    scratch.sh("git branch merged $(git commit-tree -m merge -p topic -p main main^{tree})");
    let replay = scratch.open().replay().unwrap();
    let refusal = |request| match replay.start(&request) {
        Err(Error::Replay(error)) => error,
        other => panic!("{other:?}"),
    };
    assert!(matches!(
        refusal(ReplayRequest::new("main", "topic", "main")),
        ReplayError::NotAnAncestor(..)
    ));
    assert!(matches!(refusal(ReplayRequest::new("base", "merged", "main")), ReplayError::Merge(_)));
    scratch.sh("echo mine >one");
    assert!(
        matches!(refusal(request()), ReplayError::InTheWay(paths) if paths == [PathBuf::from("one")])
    );
    scratch.sh("rm one; echo mine >src/b.txt");
    assert!(matches!(refusal(request()), ReplayError::Uncommitted(_)));
    scratch.sh("git add .; echo b >src/b.txt");
    assert!(matches!(refusal(request()), ReplayError::Uncommitted(_)));
    scratch.sh("git add .");
    let empty = replay.start(&ReplayRequest::new("topic", "topic", "base")).unwrap();
    assert_eq!(empty.candidate(), Some(empty.onto));
}

#[test]
fn it_replays_from_a_subdirectory_a_linked_worktree_and_a_shallow_clone() {
    let scratch = diverged("seq 20 >n", "sed -i 1d n", &["echo 21 >>n"]);
    scratch.sh("git worktree add -qd ../linked; git gc -q; cd ..; \
                git clone -q --depth 2 --no-single-branch file://$PWD/repo shallow; \
                git -C shallow branch -q topic origin/topic");
    let expected = scratch.open().replay_commits(&request()).unwrap().candidate().unwrap();
    for name in ["repo/src", "linked", "shallow"] {
        let dir = scratch.root.join(name);
        open(&dir).replay().unwrap().start(&request()).unwrap();
        let check = "git status -s; git fsck --strict --no-dangling; git rev-parse HEAD";
        assert_eq!(sh(&dir, check), expected.to_string(), "{name}");
    }
}

#[test]
fn a_workspace_replays_apart_from_the_user_s_checkout() {
    let scratch = conflicting();
    let before = scratch.users_state();
    let workspace = scratch.worktrees().acquire(&Acquire::new("w")).unwrap();
    workspace.replay().unwrap().start(&request()).unwrap();
    assert!(matches!(workspace.commit("markers"), Err(Error::Replay(ReplayError::UnderWay(_)))));
    sh(&workspace.info().path, "echo both >a.txt; git commit -qam 'by hand'");
    let candidate = workspace.replay().unwrap().resume(&[]).unwrap().candidate().unwrap();
    assert_eq!(workspace.release().unwrap().saved.unwrap().commit, candidate);
    assert_eq!(scratch.sh(&format!("git log --format=%s main..{candidate}")), "t2\nt1\nt0");
    assert_eq!(scratch.users_state(), before);
}

#[cfg(feature = "jj")]
pub(crate) mod with_jj {
    use super::*;

    pub(crate) const LOG: &str =
        "jj log --no-graph -T 'description.first_line() ++ if(conflict, \"!\") ++ \"|\"'";

    /// [`conflicting`] as a jj repository.
    pub(crate) fn conflicting_jj(colocated: bool) -> Scratch {
        let scratch = conflicting();
        let plain = "cd ..; mv repo origin; git -C origin config core.bare true; mkdir repo; cd repo; \
                     jj git init --git-repo ../origin/.git; jj new main";
        scratch.sh(if colocated { "jj git init --colocate" } else { plain });
        scratch
    }

    #[test]
    fn a_conflict_is_resolved_in_the_working_copy() {
        for colocated in [false, true] {
            let scratch = conflicting_jj(colocated);
            let bookmarks = scratch.sh("jj bookmark list");
            let replay = || scratch.open().replay().unwrap();
            let state = replay().start(&request()).unwrap();
            assert_eq!(state.conflicts(), [PathBuf::from("a.txt")]);
            assert_eq!(scratch.sh(&format!("{LOG} -r '@-::  ~ @'")), "t2!|t1!|");
            assert_eq!(replay().status().unwrap(), Some(state.clone()));
            assert_eq!(unresolved(replay().resume(&[])), state.conflicts());
            scratch.sh("sed -i '$d' a.txt");
            assert_eq!(unresolved(replay().resume(&[])), state.conflicts());

            scratch.sh("echo both >a.txt; touch stray");
            let candidate = replay().resume(&[]).unwrap().candidate().unwrap();
            assert_eq!(scratch.sh("jj log --no-graph -r @- -T commit_id"), candidate.to_string());
            assert_eq!(
                scratch.sh(&format!("jj diff -s; cat a.txt three; {LOG} -r main..@-")),
                "A stray\nboth\n3\nt2|t1|t0|"
            );
            assert_eq!(scratch.sh(&format!("{LOG} -r 'conflicts()'; jj bookmark list")), bookmarks);
        }
    }

    #[test]
    fn abort_abandons_the_copies_and_keeps_earlier_edits() {
        for edit in [":", "echo mine >mine"] {
            let scratch = conflicting_jj(true);
            let before = (
                scratch.sh(&format!("{edit}; {LOG} -r 'all()' | tr '|' '\\n' | sort")),
                contents(&scratch.repo),
            );
            let replay = scratch.open().replay().unwrap();
            replay.start(&request()).unwrap();
            scratch.sh("echo half >src/b.txt");
            replay.abort().unwrap();
            assert_eq!(
                (
                    scratch.sh(&format!("{LOG} -r 'all()' | tr '|' '\\n' | sort")),
                    contents(&scratch.repo)
                ),
                before
            );
            assert_eq!(replay.status().unwrap(), None);
        }
    }

    #[test]
    fn a_workspace_of_ours_replays() {
        let scratch = conflicting_jj(true);
        let workspace = scratch.worktrees().acquire(&Acquire::new("w")).unwrap();
        workspace.replay().unwrap().start(&request()).unwrap();
        sh(&workspace.info().path, "echo both >a.txt");
        let candidate = workspace.replay().unwrap().resume(&[]).unwrap().candidate().unwrap();
        assert_eq!(workspace.release().unwrap().saved, None);
        assert_eq!(
            scratch.sh(&format!("{LOG} -r 'main..{candidate} & ::visible_heads()'")),
            "t2|t1|t0|"
        );
    }
}
