//! The `workspace` commands.

use agentcore_testkit::Rig;
use harness::isolated;

use crate::command::{Ran, agentcore, git, program};
use crate::project::{fake, file_at, repository};

#[track_caller]
fn workspace(rig: &Rig, args: &[&str], status: i32) -> String {
    agentcore(rig, &[&["workspace"], args].concat()).exits(status).stdout.trim_end().to_owned()
}

#[test]
fn a_workspace_is_made_committed_and_released_without_losing_work() {
    isolated(|| {
        let rig = repository(fake());
        let dir = workspace(&rig, &["new", "fix", "--from", "main"], 0);
        assert_eq!(workspace(&rig, &["list"], 0), format!("fix\tagentcore/fix\t{dir}"));
        rig.write(format!("{dir}/a.txt"), "fixed\n");
        assert!(workspace(&rig, &["diff", "fix"], 0).ends_with("-one\n+fixed"));
        let commit = workspace(&rig, &["commit", "fix", "-m", "Fix"], 0);
        assert_eq!(git(&rig, &["rev-parse", "agentcore/fix"]).trim(), commit);

        rig.write(format!("{dir}/a.txt"), "unsaved\n");
        let released =
            agentcore(&rig, &["workspace", "release", "fix", "--json"]).exits(0).report();
        assert_eq!(
            file_at(&rig, released["saved"]["reference"].as_str().unwrap(), "a.txt"),
            "unsaved\n"
        );
        assert_eq!(workspace(&rig, &["list", "--json"], 0), "[]");
        workspace(&rig, &["diff", "fix"], 2);
    });
}

#[test]
fn a_replay_stops_at_a_conflict_and_its_result_is_signed() {
    isolated(|| {
        let rig = repository(fake());
        for (branch, text) in [("topic", "theirs\n"), ("trunk", "ours\n")] {
            git(&rig, &["switch", "-qc", branch, "main"]);
            rig.write("a.txt", text);
            git(&rig, &["commit", "-qam", branch]);
        }
        let dir = workspace(&rig, &["new", "w"], 0);
        let start = ["replay", "w", "--old-base", "main", "--head", "topic", "--onto", "trunk"];
        assert_eq!(workspace(&rig, &start, 1), "conflict: a.txt");
        assert_eq!(workspace(&rig, &["replay", "w", "--status"], 1), "conflict: a.txt");
        rig.write(format!("{dir}/a.txt"), "both\n");
        let candidate = workspace(&rig, &["replay", "w", "--continue"], 0);

        Ran::of(&mut program(
            &rig,
            "ssh-keygen",
            &["-q", "-t", "ed25519", "-N", "", "-f", "../key"],
        ))
        .exits(0);
        let signers =
            rig.write(rig.root().join("signers"), &format!("* {}", rig.read("../key.pub")));
        for (name, value) in [
            ("user.name", "Test"),
            ("user.email", "test@example.invalid"),
            ("gpg.format", "ssh"),
            ("user.signingKey", rig.root().join("key").to_str().unwrap()),
            ("gpg.ssh.allowedSignersFile", signers.to_str().unwrap()),
        ] {
            git(&rig, &["config", name, value]);
        }
        let sign = ["sign", "op", "--base", "main", "--head", &candidate];
        let signed = workspace(&rig, &sign, 0);
        git(&rig, &["verify-commit", &signed, &format!("{signed}^")]);
        assert_eq!(git(&rig, &["log", "--format=%s", &signed]), "topic\ntrunk\nBegin\n");
        assert_eq!(
            (file_at(&rig, &signed, "a.txt").as_str(), workspace(&rig, &sign, 0)),
            ("both\n", signed)
        );
    });
}

#[test]
fn pruning_names_work_that_was_moved_aside_until_it_is_taken_away() {
    isolated(|| {
        let rig = repository(fake());
        let dir = workspace(&rig, &["new", "w"], 0);
        git(&rig, &["init", "-q", &format!("{dir}/own")]);
        workspace(&rig, &["release", "w"], 0);
        let pruned = agentcore(&rig, &["workspace", "prune", "--json"]).exits(0).report();
        let kept = std::path::Path::new(pruned["kept"][0].as_str().unwrap());
        std::fs::rename(kept.join("own"), rig.root().join("rescued")).unwrap();
        assert!(workspace(&rig, &["prune"], 0).contains(kept.to_str().unwrap()));

        std::fs::remove_dir_all(kept).and_then(|()| std::fs::create_dir(kept)).unwrap();
        assert_eq!((workspace(&rig, &["prune"], 0).as_str(), kept.exists()), ("", false));
    });
}
