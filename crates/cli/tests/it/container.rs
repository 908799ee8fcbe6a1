//! The placement `container`, from the command line and on a real Podman.

use agentcore_testkit::{Action, FakeAgent, Rig};
use harness::{Podman, isolated};

use crate::command::{agentcore, commit_project, git};
use crate::project::{branch, file_at};

#[test]
fn a_task_and_its_check_run_in_the_image_with_the_default_grants() {
    isolated(|| {
        let Some(podman) = Podman::new() else { return };
        let programs = ["bash", "git"].map(|name| harness::tools::on_system(name).next().unwrap());
        let image = podman.image("tools", &programs);
        let boxed =
            ["--sandbox", "container", "--engine", "podman", "--image", &image, "--pids", "99"];
        let work = "cat .env > notes.txt; git log --format=%H -1 >> notes.txt";
        let rig = Rig::with_fake(FakeAgent::new().runs(work).answers("Done."));
        commit_project(&rig);
        rig.write(".env", "SECRET\n");

        agentcore(&rig, &[&["explain"], &boxed[..]].concat()).exits(0);
        let check = ["--check", "readlink /bin/ls | grep busybox", "--json", "Go."];
        let report = agentcore(&rig, &[&["run"], &boxed[..], &check].concat()).exits(0).report();
        assert_eq!(report["placement"], "container");
        assert_eq!(rig.read("notes.txt").trim(), git(&rig, &["rev-parse", "HEAD"]).trim());

        let script =
            ["--", "sh", "-c", "cd /sys/fs/cgroup; cat pids.max pids/pids.max 2>&-; exit 3"];
        assert_eq!(
            agentcore(&rig, &[&["exec"], &boxed[..], &script].concat()).exits(3).stdout,
            "99\n"
        );
        assert_eq!(podman.containers(), [""; 0]);

        let misplaced = agentcore(&rig, &["run", "--image", &image, "Go."]).exits(2);
        assert!(misplaced.stderr.contains("--sandbox container"), "{}", misplaced.stderr);
    });
}

#[test]
fn the_hosts_agents_commit_in_a_worktree() {
    isolated(|| {
        let Some(podman) = Podman::new() else { return };
        let programs = ["bash", "git"].map(|name| harness::tools::on_system(name).next().unwrap());
        let guests = [
            env!("CARGO_BIN_EXE_agentcore").into(),
            harness::tools::program("node").canonicalize().unwrap(),
        ];
        let image = podman.image_for("tools", &programs, &guests);
        for agent in ["native", "pi"] {
            let rig = Rig::new(agent);
            commit_project(&rig);
            let work = "readlink /bin/ls > ls && git add ls && git commit -qm Look";
            rig.script([Action::shell(work), Action::say("Done.")]);
            let boxed = ["--sandbox", "container", "--engine", "podman", "--image", &image];
            let flags = ["run", "--agent", agent, "--worktree", "--vcs", "write", "--json", "Go."];
            let report = agentcore(&rig, &[&flags[..], &boxed].concat()).exits(0).report();
            assert_eq!(
                git(&rig, &["log", "-1", "--format=%s", branch(&report)]).trim(),
                "Look",
                "{agent}"
            );
            assert_eq!(file_at(&rig, branch(&report), "ls").trim(), "busybox", "{agent}");
        }
    });
}

#[test]
fn explain_and_doctor_see_an_engine_that_run_could_not_use() {
    use std::os::unix::fs::PermissionsExt;
    isolated(|| {
        let mut rig = Rig::with_fake(FakeAgent::new().answers("Done."));
        rig.host.set("PATH", rig.root().join("bin"));
        let all_say = |cause: &str| {
            for verb in ["run", "explain"] {
                let line =
                    [verb, "-a", "claude", "--sandbox", "container", "--image", "any", "Go."];
                let said = agentcore(&rig, &line).exits(2).stderr;
                assert!(said.contains(cause), "{verb}: {said}");
            }
            let found = &agentcore(&rig, &["doctor", "--json"]).report()["placements"][0];
            assert!(found["problem"].as_str().unwrap().contains(cause), "{found}");
        };
        all_say("no docker or podman");
        let podman = rig.write("../bin/podman", "#!/bin/sh\necho its storage is gone; exit 125");
        std::fs::set_permissions(podman, PermissionsExt::from_mode(0o755)).unwrap();
        all_say("its storage is gone");
    });
}
