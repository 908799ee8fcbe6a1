//! The samples of each stored format can be opened.

use std::path::Path;

use agentcore_workspace::{Checkpoint, Error, InPlace, Provider, Settings};

use crate::support::Scratch;

/// Copies a sample to `name` in `dir`, which is a shell pattern from the repository.
fn place(scratch: &Scratch, sample: &str, dir: &str, name: &str) {
    let sample = harness::fixture(format!("workspace/{sample}.json"));
    scratch.sh(&format!("cd {dir}; mkdir -p $(dirname {name}); cp {sample:?} {name}"));
}

#[test]
fn samples_open() {
    let (scratch, settings) = (Scratch::git(), Settings::isolated());
    let in_place = InPlace::new(&scratch.repo, &scratch.root.join("in-place"), &settings).unwrap();
    let worktrees = scratch.worktrees();
    place(&scratch, "in-place", "../in-place/*", "checkpoints/sample/workspace.json");
    place(&scratch, "worktree", "../home/*", "records/sample.json");
    for provider in [&in_place as &dyn Provider, &worktrees] {
        assert_eq!(provider.list().unwrap()[0].branch.as_deref(), Some("result"));
    }
    place(&scratch, "checkpoint", "..", "store/checkpoint.json");
    assert_eq!(
        Checkpoint::open(&scratch.root.join("store"), &settings).unwrap().uncovered(),
        [Path::new("big.iso")]
    );
    place(&scratch, "replay-git", ".git", "agentcore-replay.json");
    assert_eq!(
        scratch.open().replay().unwrap().status().unwrap().unwrap().conflicts(),
        [Path::new("a.txt")]
    );
    place(&scratch, "signing", ".git", "agentcore-sign/sample.json");
    assert_eq!(
        scratch.open().signer().status("sample").unwrap().head().unwrap().to_string(),
        "c".repeat(40)
    );
    place(&scratch, "view", "..", "view/view.json");
    scratch.sh(&format!("mkdir -p ../view/top/git; echo {} >../view/top/git/HEAD", "a".repeat(40)));
    assert_eq!(scratch.open().import(&scratch.root.join("view"), "result").unwrap(), None);

    scratch.sh("sed -i 's/\"version\": 1/\"version\": 2/' .git/agentcore-replay.json");
    assert!(matches!(scratch.open().replay().unwrap().status(), Err(Error::Record { .. })));
}

#[cfg(feature = "jj")]
#[test]
fn the_sample_of_a_jj_replay_opens() {
    let scratch = crate::replay::with_jj::conflicting_jj(true);
    let replay = scratch.open().replay().unwrap();
    replay.start(&crate::replay::request()).unwrap();
    place(&scratch, "replay-jj", ".jj/repo", "agentcore-replay-*.json");
    assert_eq!(replay.status().unwrap().unwrap().onto.to_string(), "c".repeat(40));
}
