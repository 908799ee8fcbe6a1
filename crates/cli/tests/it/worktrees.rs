//! `run --worktree`, and the VCS level `write`.

use std::fs;

use agentcore_testkit::{Action, Rig};
use harness::isolated;
use rustix::process::{Pid, Signal, kill_process};

use crate::command::{agentcore, git};
use crate::project::{
    branch, bytes_of, changed, crash, fake, file_at, jj, repository, run, start_hanging,
};

const COMMIT: &str = "echo new > c.txt && git add c.txt && git commit -qm Mine";

#[test]
fn a_real_agent_works_on_the_carried_edits_and_resumes_on_its_branch() {
    isolated(|| {
        let rig = repository(Rig::new("claude"));
        rig.write("a.txt", "edited\n");
        rig.write(".env", "TOKEN=1\n");
        let index = fs::read(rig.project().join(".git/index")).unwrap();
        rig.script([
            Action::shell("cat a.txt > copy.txt; ls -a; git log --format=%s"),
            Action::say("Copied."),
        ]);
        let first = agentcore(&rig, &["run", "--json", "-a", "claude", "--worktree", "copy"])
            .exits(0)
            .report();
        let seen = &rig.tool_results()[0];
        assert!(seen.contains("Begin") && !seen.contains(".env"), "{seen}");
        assert_eq!(changed(&first), ["added copy.txt"]);

        rig.script([Action::shell("cat copy.txt copy.txt > twice.txt"), Action::say("Again.")]);
        let second = agentcore(&rig, &["run", "--resume", "last", "again"]).exits(0);
        assert!(rig.last_request().contains("Copied."));
        assert!(
            second.stderr.contains("A twice.txt") && second.stderr.contains(branch(&first)),
            "{}",
            second.stderr
        );
        assert_eq!(file_at(&rig, branch(&first), "twice.txt"), "edited\nedited\n");
        assert!(!git(&rig, &["ls-tree", branch(&first)]).contains(".env"));
        assert_eq!(fs::read(rig.project().join(".git/index")).unwrap(), index);
        assert_eq!(git(&rig, &["status", "--short", "--branch"]), "## main\n M a.txt\n?? .env\n");
        assert_eq!(git(&rig, &["worktree", "list"]).lines().count(), 1);
    });
}

#[test]
fn a_cancelled_run_leaves_its_work_and_an_idle_one_leaves_no_branch() {
    isolated(|| {
        let rig = repository(fake());
        assert!(run(&rig, "true", &["--worktree"]).exits(0).report()["branch"].is_null());
        let child = start_hanging(&rig, "echo half > a.txt", &["--worktree"]);
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
        let branches = git(&rig, &["branch", "--list", "agentcore/*"]);
        assert_eq!(file_at(&rig, branches.trim(), "a.txt"), "half\n");
        assert!(agentcore(&rig, &["undo", "last"]).exits(2).stderr.contains(branches.trim()));
    });
}

#[test]
fn grants_follow_into_the_worktree_and_the_rest_of_the_state_stays_hidden() {
    isolated(|| {
        let rig = repository(fake());
        rig.write("private.txt", "mine\n");
        let marker = rig.write(rig.root().join("state/marker"), "x");
        let script = format!(
            "! grep -q two sub/b.txt && ! test -e private.txt && ! cat {marker:?} && git status && touch ok"
        );
        let flags = [
            "--worktree",
            "--hide",
            "sub/b.txt",
            "--hide",
            "private.txt",
            "--read",
            rig.root().to_str().unwrap(),
        ];
        let report = run(&rig, &script, &flags).exits(0).report();
        assert_eq!(changed(&report), ["added ok"]);
        assert_eq!(
            git(&rig, &["ls-tree", "-r", "--name-only", branch(&report)]),
            "a.txt\nok\nsub/b.txt\n"
        );
    });
}

#[test]
fn it_runs_from_a_subdirectory_a_linked_worktree_a_shallow_clone_and_a_new_repository() {
    isolated(|| {
        let rig = repository(fake());
        git(&rig, &["commit", "-qm", "Second", "--allow-empty"]);
        git(&rig, &["worktree", "add", "-q", "../linked"]);
        git(
            &rig,
            &[
                "clone",
                "-q",
                "--depth=1",
                &format!("file://{}", rig.project().display()),
                "../shallow",
            ],
        );
        git(&rig, &["init", "-q", "../new"]);
        for (dir, path) in [
            ("sub", "sub/c.txt"),
            ("../linked", "c.txt"),
            ("../shallow", "c.txt"),
            ("../new", "c.txt"),
        ] {
            for place in [&["--worktree"][..], &[]] {
                let flags = [&["-C", dir, "--vcs", "write"], place].concat();
                let report = run(&rig, COMMIT, &flags).exits(0).report();
                assert_eq!(changed(&report), [format!("added {path}")], "{flags:?}");
                assert_eq!(
                    git(&rig, &["-C", dir, "log", "-1", "--format=%s", branch(&report)]),
                    "Mine\n"
                );
                git(&rig, &["-C", dir, "fsck", "--strict"]);
            }
        }
    });
}

#[test]
fn in_a_jj_repository_the_result_is_a_bookmark() {
    isolated(|| {
        for colocation in ["--colocate", "--no-colocate"] {
            let rig = fake();
            jj(&rig, &["git", "init", colocation]);
            rig.write("a.txt", "one\n");
            jj(&rig, &["commit", "-m", "Begin"]);
            rig.write("a.txt", "edited\n");
            let script = format!("{COMMIT} && cp a.txt copy.txt");
            let report = run(&rig, &script, &["--worktree", "--vcs", "write"]).exits(0).report();
            assert_eq!(changed(&report), ["added c.txt", "added copy.txt"]);
            let shown = jj(
                &rig,
                &["file", "show", "-r", &format!("{:?}", branch(&report)), "c.txt", "copy.txt"],
            );
            assert_eq!(shown, "new\nedited\n");
            assert_eq!(jj(&rig, &["workspace", "list"]).lines().count(), 1);
            assert_eq!(jj(&rig, &["diff", "--summary"]), "M a.txt\n");
        }
    });
}

#[test]
fn a_real_agents_commits_carry_the_supplied_identity() {
    isolated(|| {
        let rig = repository(Rig::new("codex"));
        rig.script([Action::shell(format!("{COMMIT} && echo more > d.txt")), Action::say("Done.")]);
        let flags =
            ["--worktree", "--vcs", "write", "--author", "Night Shift <night@example.invalid>"];
        let report =
            agentcore(&rig, &[&["run", "--json", "-a", "codex", "add files"][..], &flags].concat())
                .exits(0)
                .report();
        let log = git(&rig, &["log", "--format=%an: %s", branch(&report)]);
        assert_eq!(log, "Night Shift: add files\nNight Shift: Mine\nTest: Begin\n");
    });
}

#[test]
fn a_session_that_wrecks_all_the_metadata_it_can_reach_leaves_the_repository_intact() {
    const DELETE: &str =
        r#"rm -rf "$G"/* "$G"/.[!.]* .git; cat "$G"/objects/info/alternates | xargs rm -rf"#;
    const POISON: &str = r#"git config core.fsmonitor "touch $CANARY"; git config core.hooksPath "$PWD"
        git update-ref refs/heads/main HEAD; git tag planted; echo / > "$G/commondir"; echo 'gitdir: /' > .git
        find "$G/" .git $(cat "$G"/objects/info/alternates) -type f ! -name config |
            while read -r file; do chmod u+w "$file"; echo junk > "$file"; done"#;
    isolated(|| {
        for attack in [DELETE, POISON] {
            for place in [&["--worktree"][..], &[]] {
                let rig = repository(fake());
                let (canary, before) =
                    (rig.root().join("canary"), bytes_of(&rig.project().join(".git")));
                let script = format!(
                    "{COMMIT} && G=$(git rev-parse --absolute-git-dir) && CANARY={canary:?} && ({attack}; true)"
                );
                let report =
                    run(&rig, &script, &[&["--vcs", "write"], place].concat()).exits(0).report();

                assert!(report["notices"].to_string().contains("not imported"), "{report}");
                let after = bytes_of(&rig.project().join(".git"));
                assert!(before.iter().all(|(path, bytes)| after.get(path) == Some(bytes)));
                git(&rig, &["fsck", "--strict"]);
                git(&rig, &["status"]);
                assert!(!canary.exists() && git(&rig, &["tag"]).is_empty());
                let kept = if place.is_empty() {
                    rig.read("c.txt")
                } else {
                    file_at(&rig, branch(&report), "c.txt")
                };
                assert_eq!(kept, "new\n");
            }
        }
    });
}

#[test]
fn the_commits_and_files_of_a_run_that_died_are_recovered() {
    isolated(|| {
        for (place, subjects) in
            [(&["--worktree"][..], "do it\nMine\nBegin\n"), (&[], "Mine\nBegin\n")]
        {
            let rig = repository(fake());
            crash(
                &rig,
                &format!("{COMMIT} && touch loose"),
                &[&["--vcs", "write"], place].concat(),
            );
            let pruned = agentcore(&rig, &["workspace", "prune", "--json"]).exits(0).report();
            assert_eq!(
                git(&rig, &["log", "--format=%s", branch(&pruned["recovered"][0])]),
                subjects
            );
            assert_eq!(agentcore(&rig, &["workspace", "prune"]).exits(0).stdout, "");
        }
    });
}

#[test]
fn resuming_goes_on_from_the_sessions_own_commits() {
    isolated(|| {
        for place in [&["--worktree"][..], &[]] {
            let rig = repository(fake());
            crash(&rig, COMMIT, &[&["--vcs", "write"], place].concat());
            let again = "git commit -qm Again --allow-empty";
            let report =
                run(&rig, again, &["--vcs", "write", "--resume", "last"]).exits(0).report();
            assert_eq!(git(&rig, &["log", "--format=%s", branch(&report)]), "Again\nMine\nBegin\n");
        }
    });
}

#[test]
fn recovery_does_not_follow_a_git_file_that_the_session_planted() {
    isolated(|| {
        let rig = repository(fake());
        git(&rig, &["clone", "-q", ".", "../other"]);
        let plant = format!("echo gitdir: {}/other/.git > .git", rig.root().display());
        crash(&rig, &format!("{COMMIT} && {plant}"), &["-C", "sub", "--vcs", "write"]);
        let pruned = agentcore(&rig, &["workspace", "prune", "--json"]).exits(0).report();
        assert_eq!(file_at(&rig, branch(&pruned["recovered"][0]), "sub/c.txt"), "new\n");
        assert_eq!(git(&rig, &["-C", "../other", "branch"]), "* main\n");
    });
}

#[test]
fn commits_beside_the_sessions_head_are_named() {
    isolated(|| {
        let rig = repository(fake());
        let script = format!(
            "git checkout -qb side && {COMMIT} && git checkout -q - && echo x >a.txt && git stash -q"
        );
        let report = run(&rig, &script, &["--worktree", "--vcs", "write"]).exits(0).report();
        assert!(report["notices"].to_string().contains("refs/heads/side, refs/stash"), "{report}");
        let report = run(&rig, COMMIT, &["--worktree", "--vcs", "write"]).exits(0).report();
        assert!(!report["notices"].to_string().contains("not imported"), "{report}");
        let pruned = agentcore(&rig, &["sessions", "prune", "--all"]).exits(0).stdout;
        assert!(
            pruned.contains("were not imported") && pruned.ends_with("removed 1 session\n"),
            "{pruned}"
        );
    });
}
