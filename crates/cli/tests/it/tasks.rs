//! What surrounds a run: set-up, the check, changed files, `undo`, and skills from git.

use std::fs;

use agentcore_testkit::{Action, Rig};
use harness::isolated;
use serde_json::{Value, json};

use crate::command::{agentcore, git};
use crate::project::{branch, bytes_of, changed, crash, fake, file_at, repository, run};

fn stored(report: &Value) -> Value {
    let directory = report["directory"].as_str().unwrap();
    serde_json::from_slice(&fs::read(format!("{directory}/result.json")).unwrap()).unwrap()
}

#[test]
fn set_up_and_check_are_confined_and_share_the_sessions_home() {
    isolated(|| {
        let rig = repository(fake());
        let outside = rig.write(rig.root().join("outside"), "x");
        let setup = format!("! cat {outside:?} && echo cached > ~/cache");
        let check =
            format!("! cat {outside:?} && test -z \"$ANTHROPIC_API_KEY\" && cmp ~/cache copy");
        let report =
            run(&rig, "cp ~/cache copy", &["--setup", &setup, "--check", &check]).exits(0).report();
        assert_eq!(
            (report["checks"].as_array().unwrap().len(), &report["checks"][0]["failure"]),
            (1, &Value::Null)
        );
        assert_eq!(stored(&report), report);
    });
}

#[test]
fn a_failed_set_up_starts_no_session_and_leaves_no_worktree() {
    isolated(|| {
        let rig = repository(fake());
        let ran =
            run(&rig, "true", &["--worktree", "--setup", "echo no such package; exit 3"]).exits(2);
        assert!(ran.stderr.contains("status 3:\nno such package"), "{}", ran.stderr);
        assert_eq!(
            git(&rig, &["branch"]) + &agentcore(&rig, &["workspace", "list"]).stdout,
            "* main\n"
        );
        assert_eq!(fs::read_dir(rig.root().join("state/sessions")).unwrap().count(), 0);
    });
}

#[test]
fn a_real_agent_repairs_a_failed_check_in_the_same_conversation() {
    isolated(|| {
        for agent in ["claude", "codex"] {
            let rig = repository(Rig::new(agent));
            rig.script([
                Action::say("All good."),
                Action::shell("touch fixed"),
                Action::say("Repaired."),
            ]);
            let check = "test -e fixed || { echo MISSING-$((6 * 7)); exit 1; }";
            let arguments = [
                "run",
                "--json",
                "-a",
                agent,
                "--worktree",
                "--max-cost",
                "1",
                "--check",
                check,
                "go",
            ];
            let report = agentcore(&rig, &arguments).exits(0).report();

            assert!(
                rig.last_request().contains("MISSING-42")
                    && rig.last_request().contains("All good.")
            );
            assert_eq!((&report["text"], &report["turns"]), (&json!("Repaired."), &json!(3)));
            assert_eq!(report["usage"]["output"], rig.model.billed().output);
            assert_eq!(file_at(&rig, branch(&report), "fixed"), "");
            assert_eq!(stored(&report), report);
        }
    });
}

#[test]
fn a_check_that_still_fails_fails_the_run_after_one_repair() {
    isolated(|| {
        let rig = repository(fake());
        let report = run(&rig, "echo turn >> turns", &["--check", "false"]).exits(1).report();
        assert_eq!(
            (&report["ending"], rig.read("turns")),
            (&json!("failed"), "turn\nturn\n".into())
        );
        assert_eq!(report["checks"].as_array().unwrap().len(), 2);
        agentcore(&rig, &["undo", report["id"].as_str().unwrap()]).exits(0);
        assert!(!rig.project().join("turns").exists());
    });
}

#[test]
fn the_ledger_the_reports_and_the_exit_status_agree_on_a_check() {
    isolated(|| {
        let cases = [
            ("true", 0, &["completed"][..]),
            ("test $(wc -l < turns) = 2", 0, &["failed", "completed"]),
            ("false", 1, &["failed", "failed"]),
        ];
        for (check, status, endings) in cases {
            let rig = fake();
            let report =
                run(&rig, "echo turn >> turns", &["--check", check]).exits(status).report();
            let entries = rig.runner().store().ledger().read_since(jiff::Timestamp::MIN).unwrap();
            assert_eq!(Vec::from_iter(entries.iter().map(|entry| &entry.ending)), endings);
            let listed = agentcore(&rig, &["sessions", "--json"]).exits(0).lines();
            let attempts = report["attempts"].as_array().unwrap_or(&listed);
            for reports in [&listed, attempts] {
                assert_eq!(Vec::from_iter(reports.iter().map(|it| it["ending"].clone())), endings);
            }
        }
    });
}

#[test]
fn a_repair_gets_no_turn_beyond_the_limit() {
    isolated(|| {
        let rig = repository(Rig::new("codex"));
        rig.script([Action::say("All good."), Action::say("Never asked.")]);
        let ran =
            agentcore(&rig, &["run", "-a", "codex", "--max-turns", "1", "--check", "false", "go"])
                .exits(1);
        assert!(
            ran.stderr.contains("no repair turn") && rig.model.remaining() == 1,
            "{}",
            ran.stderr
        );
    });
}

#[test]
fn a_repair_gets_only_the_time_that_is_left() {
    isolated(|| {
        // Both turns together cannot fit the limit, however fast the machine is.
        run(&fake(), "sleep 2", &["--timeout", "4s", "--check", "false"]).exits(124);
    });
}

#[test]
fn undo_restores_what_the_session_changed_and_spares_later_edits() {
    isolated(|| {
        for rig in [repository(fake()), fake()] {
            rig.write("a.txt", "uncommitted\n");
            rig.write("sub/b.txt", "two\n");
            let before = bytes_of(&rig.project());
            let report = run(&rig, "echo x > a.txt; rm sub/b.txt; echo y > 'new \x1b[2J'", &[])
                .exits(0)
                .report();
            assert_eq!(
                changed(&report),
                ["modified a.txt", "added new \x1b[2J", "deleted sub/b.txt"]
            );

            rig.write("a.txt", "later\n");
            assert!(agentcore(&rig, &["undo", "last"]).exits(2).stderr.contains("a.txt"));
            assert!(rig.read("a.txt") == "later\n" && !rig.project().join("sub/b.txt").exists());
            rig.write("a.txt", "x\n");
            assert_eq!(
                agentcore(&rig, &["undo", "last"]).exits(0).stdout,
                "a.txt\nnew \nsub/b.txt\n"
            );
            assert_eq!(bytes_of(&rig.project()), before);
        }
    });
}

#[test]
fn undoing_a_run_that_died_takes_force() {
    isolated(|| {
        let rig = repository(fake());
        crash(&rig, "echo x > a.txt", &[]);
        assert!(agentcore(&rig, &["undo", "last"]).exits(2).stderr.contains("--force"));
        agentcore(&rig, &["undo", "last", "--force"]).exits(0);
        assert_eq!(rig.read("a.txt"), "one\n");
    });
}

#[test]
fn a_directory_too_large_to_copy_still_has_its_changes_listed() {
    isolated(|| {
        let rig = fake();
        for number in 0..10 {
            fs::File::create(rig.project().join(number.to_string()))
                .unwrap()
                .set_len(30 << 20)
                .unwrap();
        }
        let report = run(&rig, "echo x >> 1; rm 2; touch new", &[]).exits(0).report();
        assert_eq!(changed(&report), ["modified 1", "deleted 2", "added new"]);
        assert!(
            report["undoable"].is_null() && report["notices"].to_string().contains("undone"),
            "{report}"
        );
        agentcore(&rig, &["undo", "last"]).exits(2);
    });
}

#[test]
fn a_repository_that_the_session_made_is_reported() {
    isolated(|| {
        let rig = repository(fake());
        git(&rig, &["init", "-q", "old"]);
        let report = run(&rig, "git init -q sub/planted", &[]).exits(0).report();
        assert_eq!(report["created_repositories"], json!(["sub/planted/.git"]));
    });
}

#[test]
fn a_skill_comes_from_git_and_then_from_the_cache() {
    isolated(|| {
        let rig = repository(Rig::new("codex"));
        let publish = |description: &str| {
            rig.write("kit/tidy/SKILL.md", &format!("---\ndescription: {description}\n---\n"));
            git(&rig, &["add", "--all"]);
            git(&rig, &["commit", "-qm", description]);
        };
        let source = format!("file://{}@main", rig.project().display());
        let offered = |refresh: &str| {
            rig.script([Action::say("Done.")]);
            let skill = format!("{source}#kit");
            agentcore(
                &rig,
                &["run", "-a", "codex", "--skill", &skill, "--refresh-skills", refresh, "go"],
            )
            .exits(0);
            ["FIRST-WORDS", "SECOND-WORDS"].map(|words| rig.last_request().contains(words))
        };
        publish("FIRST-WORDS");
        assert_eq!(offered("never"), [true, false]);
        publish("SECOND-WORDS");
        assert_eq!([offered("1h"), offered("always")], [[true, false], [false, true]]);
        git(&rig, &["branch", "--move", "gone"]);
        assert_eq!(offered("always"), [false, true]);
        let outside =
            agentcore(&rig, &["run", "-a", "codex", "--skill", &format!("{source}#.."), "go"])
                .exits(2);
        assert!(outside.stderr.contains("has no directory"), "{}", outside.stderr);
    });
}

#[test]
fn a_planted_repository_that_leads_to_another_is_refused() {
    isolated(|| {
        for plant in [
            "echo gitdir: OTHER >.git",
            "ln -s OTHER .git",
            "git init -q && echo OTHER/objects >.git/objects/info/alternates",
            "mkdir -p .jj/repo/store && printf OTHER >.jj/repo/store/git_target",
            "for name in HEAD objects refs config; do ln -s OTHER/$name; done",
        ] {
            let rig = fake();
            git(&rig, &["init", "-q", "../other"]);
            let other = rig.root().join("other/.git");
            crash(&rig, &plant.replace("OTHER", other.to_str().unwrap()), &[]);
            let refusal = run(&rig, "true", &[]).exits(2).stderr;
            assert!(refusal.contains("leads outside itself"), "{plant}: {refusal}");
            agentcore(&rig, &["exec", "--", "true"]).exits(125);
        }
    });
}

#[test]
fn a_repository_planted_below_by_a_command_or_a_killed_run_is_remembered() {
    isolated(|| {
        let rig = fake();
        git(&rig, &["init", "-q", "../other"]);
        let pointer = format!("gitdir: {}", rig.root().join("other/.git").display());
        let plant = |dir: &str| format!("mkdir -p {dir}; echo {pointer} >{dir}/.git");
        rig.write("before/.git", &pointer);
        agentcore(&rig, &["exec", "--", "sh", "-c", &plant("by/exec")]).exits(0);
        rig.write("between/.git", &pointer);
        crash(&rig, &plant("by/run"), &[]);
        for dir in ["by/exec", "by/run"] {
            let refusal = run(&rig, "true", &["-C", dir]).exits(2).stderr;
            assert!(refusal.contains("leads outside itself"), "{dir}: {refusal}");
        }
        for own in ["before", "between"] {
            run(&rig, "true", &["-C", own]).exits(0);
        }
    });
}

#[test]
fn a_session_cannot_unhide_a_secret_by_adding_it_to_a_repository_of_its_own() {
    isolated(|| {
        let rig = fake();
        rig.write(".env", "SECRET\n");
        rig.write("sub/.env", "SECRET\n");
        let add = "git init -q && git update-index --add --cacheinfo 100644,$(echo | git hash-object -w --stdin),.env";
        run(&rig, &format!("(cd sub && {add}) && {add}"), &[]).exits(0);
        run(&rig, "git ls-files | grep -q env && ! grep SECRET .env sub/.env", &[]).exits(0);
        run(&rig, "! grep SECRET .env", &["-C", "sub"]).exits(0);

        git(&rig, &["add", ".env"]);
        run(&rig, "grep -q SECRET .env", &[]).exits(0);
    });
}

#[test]
fn pruning_removes_the_unpacked_agents_that_are_no_longer_used() {
    isolated(|| {
        let rig = fake();
        let [old, new] = ["old", "new"].map(|name| rig.root().join("state/unpacked").join(name));
        [&old, &new].iter().for_each(|dir| fs::create_dir_all(dir.join("files")).unwrap());
        fs::File::open(&old).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        agentcore(&rig, &["sessions", "prune"]).exits(0);
        assert_eq!(fs::read_dir(old.parent().unwrap()).unwrap().count(), 1);
        assert!(new.exists());
    });
}

#[test]
fn a_plain_command_is_refused_the_level_write() {
    isolated(|| {
        let rig = repository(fake());
        let refusal = agentcore(&rig, &["exec", "--vcs", "write", "--", "touch", "ran"]).exits(125);
        assert!(refusal.stderr.contains("would be lost") && !rig.project().join("ran").exists());
    });
}
