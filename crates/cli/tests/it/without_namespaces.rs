//! The command on a host like stock Ubuntu 24.04, which gives no user namespaces.

use agentcore::agent::Request;
use agentcore::types::Profile;
use agentcore_testkit::{Action, Rig};
use harness::{Isolation, tools};
use serde_json::{Value, json};

use crate::command::{agentcore, commit_project, git};

const NO_FINDINGS: &str = r#"{"findings": []}"#;

fn on_such_a_host(body: impl FnOnce()) {
    Isolation::new().without_user_namespaces().ordinary_user().run(body);
}

fn rig(agent: &str) -> Rig {
    let mut rig = Rig::new(agent);
    rig.host.set("AGENTCORE_MAX_LANDLOCK_ABI", "4");
    rig
}

fn repository(agent: &str) -> Rig {
    let rig = rig(agent);
    rig.write("notes.txt", "old\n");
    commit_project(&rig);
    rig.write(".env", "TOKEN=SECRET\n");
    rig
}

#[test]
fn exec_works_in_a_plain_directory() {
    on_such_a_host(|| {
        let rig = rig("claude");
        let outside = rig.write(rig.root().join("home/key"), "SECRET\n");
        rig.write(rig.root().join("home/.m2/repository/jar"), "fetched\n");
        let script = format!("echo 1 > made; cat ~/.m2/repository/jar; cat {outside:?}");
        let ran = agentcore(&rig, &["exec", "--", "sh", "-c", &script]).exits(1);
        assert_eq!((ran.stdout.as_str(), rig.read("made").as_str()), ("fetched\n", "1\n"));
    });
}

#[test]
fn a_repository_can_be_read_in_place_and_not_written() {
    on_such_a_host(|| {
        let rig = repository("claude");
        let script = "git log --format=%s; git status --short; cat notes.txt .env .git/config";
        let ran = agentcore(&rig, &["exec", "--read-only", "--", "sh", "-c", script]).exits(1);
        assert_eq!(ran.stdout, "Begin\nold\n");

        let refused = [
            agentcore(&rig, &["exec", "--", "true"]).exits(125),
            agentcore(&rig, &["run", "--agent", "claude", "edit"]).exits(2),
        ];
        for ran in refused {
            let named = [".git", "--worktree", "apparmor_restrict_unprivileged_userns"];
            assert!(named.iter().all(|text| ran.stderr.contains(text)), "{}", ran.stderr);
        }
    });
}

#[test]
fn each_agent_finishes_a_turn() {
    on_such_a_host(|| {
        for agent in tools::AGENTS.into_iter().chain(["native"]) {
            let rig = rig(agent);
            let outside = rig.write(rig.root().join("home/key"), "SECRET\n");
            rig.write("work.sh", &format!("echo new > notes.txt; cat {outside:?} 2>&1"));
            rig.script([Action::shell("sh work.sh; echo END"), Action::say("Done.")]);
            assert_eq!(
                agentcore(&rig, &["run", "--agent", agent, "go"]).exits(0).stdout,
                "Done.\n"
            );
            let seen = &rig.tool_results()[0];
            assert!(seen.contains("Permission denied") && seen.contains("END"), "{agent}: {seen}");
            assert_eq!(rig.read("notes.txt"), "new\n");
        }
    });
}

#[test]
fn the_native_agent_reads_a_granted_file_below_directories_that_it_cannot_list() {
    on_such_a_host(|| {
        let rig = rig("native");
        let file = rig.write(rig.root().join("shelf/guide"), "words\n").display().to_string();
        rig.script([Action::read(&file), Action::say("Done.")]);
        agentcore(&rig, &["run", "--agent", "native", "--read", &file, "go"]).exits(0);
        assert!(rig.tool_results()[0].contains("words"), "{:?}", rig.tool_results());
    });
}

#[test]
fn an_agent_works_on_a_repository_in_a_worktree() {
    on_such_a_host(|| {
        let rig = repository("claude");
        rig.write(
            "work.sh",
            "echo new > notes.txt; git status --short; git log --format=%s; ls -a",
        );
        rig.script([Action::shell("sh work.sh"), Action::say("Done.")]);
        let arguments = ["run", "--worktree", "--json", "--agent", "claude", "go"];
        let report = agentcore(&rig, &arguments).exits(0).report();

        let seen = &rig.tool_results()[0];
        assert!(seen.contains("M notes.txt") && seen.contains("Begin"), "{seen}");
        assert!(!seen.contains(".env"), "{seen}");
        let branch = report["branch"]["name"].as_str().unwrap();
        assert_eq!(git(&rig, &["show", &format!("{branch}:notes.txt")]), "new\n");
        assert_eq!(rig.read("notes.txt"), "old\n");
    });
}

#[test]
fn a_worktrees_commits_are_imported_whatever_becomes_of_its_git_file() {
    on_such_a_host(|| {
        let rig = repository("codex");
        rig.write(
            "work.sh",
            "set -e; git init -q $TMPDIR/other; test -d $TMPDIR/other/.git
             echo new > notes.txt; git commit -qam Mine; echo gitdir: /nowhere > .git",
        );
        rig.script([Action::shell("sh work.sh"), Action::say("Done.")]);
        let flags = ["--worktree", "--vcs", "write", "--agent", "codex", "--json", "go"];
        assert!(
            agentcore(&rig, &[&["explain"], &flags[..]].concat())
                .exits(0)
                .stdout
                .contains("landlock")
        );
        let report = agentcore(&rig, &[&["run"], &flags[..]].concat()).exits(0).report();
        let log = git(&rig, &["log", "--format=%s", report["branch"]["name"].as_str().unwrap()]);
        assert!(log.contains("Mine\n"), "{log}{:?}", rig.tool_results());
        assert_eq!(git(&rig, &["worktree", "list"]).lines().count(), 1);
    });
}

#[test]
fn a_change_is_reviewed_in_place() {
    on_such_a_host(|| {
        let rig = repository("claude");
        rig.write("notes.txt", "new\n");
        let answers = [r#"{"summary": "Notes.", "size": "s"}"#, NO_FINDINGS, NO_FINDINGS];
        rig.script(answers.map(Action::say));
        let ran = agentcore(&rig, &["review", "--agent", "claude", "--format", "json"]).exits(0);
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(report["files"]["reviewed"], json!(["notes.txt"]), "{report}");
        assert!(rig.model.requests().iter().all(|request| !request.contains("SECRET")));
    });
}

#[test]
fn a_restricted_turn_reads_the_project_and_not_its_secrets() {
    on_such_a_host(|| {
        let rig = repository("claude");
        let reads = ["notes.txt", ".env", ".git/config"].map(Action::read);
        rig.script(reads.into_iter().chain([Action::say("Done.")]));
        let request = Request::restricted([Profile::new("claude")], rig.project(), "look").unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { rig.runner().start(request).await.unwrap().finish().await });
        let seen = rig.tool_results();
        assert!(
            seen[0].contains("old") && seen[1..].iter().all(|text| text.contains("EACCES")),
            "{seen:?}"
        );
    });
}

#[test]
fn doctor_shows_what_holds_and_prints_the_profile() {
    on_such_a_host(|| {
        let mut rig = rig("claude");
        rig.host.set("PATH", "/usr/bin:/bin");
        let shown = agentcore(&rig, &["doctor"]).exits(0).stdout;
        let expected = ["a session cannot read a hidden file", "flags=(unconfined) {\n  userns,"];
        assert!(expected.iter().all(|text| shown.contains(text)), "{shown}");
    });
}
