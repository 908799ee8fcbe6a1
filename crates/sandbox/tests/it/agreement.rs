//! What the policy says of a path is what the kernel does, on generated trees of mounts.

use std::cell::Cell;

use agentcore_grants::{Access, Placement};
use agentcore_sandbox::{Mechanism, Sandbox};
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};

use crate::scene::{Scene, block_on, brokered, confined, output};

const DIRECTORIES: [&str; 7] = ["t", "t/a", "t/a/a", "t/a/a/a", "t/a/b", "t/b", "t/b/a"];

/// Gives whether the host took the policy.
async fn compare(chosen: Vec<(usize, bool, Access)>) -> bool {
    let scene = Scene::new();
    let mut files = DIRECTORIES.map(|directory| scene.file(&format!("{directory}/file"))).to_vec();
    std::os::unix::fs::symlink("../a/a", scene.path("t/b/link")).unwrap();
    let grants = chosen.into_iter().fold(scene.grants(), |grants, (index, whole, access)| {
        let path = if whole { scene.path(DIRECTORIES[index]) } else { files[index].clone() };
        match access {
            Access::Hidden => grants.hide(path),
            Access::Read => grants.read(path),
            Access::Write => grants.write(path),
        }
    });
    files.push(scene.path("t/b/link/file"));
    let sandbox = match Sandbox::prepare(scene.policy(Placement::Os, grants), scene.setup()).await {
        Err(refusal) if refusal.to_string().contains("inside the writable") => return false,
        prepared => prepared.unwrap(),
    };
    let probe = |file| {
        format!(
            "a=Hidden; (read l < {file:?}) 2>&- && a=Read; (: >> {file:?}) 2>&- && a=Write; echo {file:?} $a\n"
        )
    };
    // Without a file system of its own, a session can follow a link that is outside its grants to a file inside.
    let follows_any_link = sandbox.declaration().mechanism == Mechanism::Landlock;
    let said = |file: &std::path::PathBuf| {
        let judged = if follows_any_link { file.canonicalize().unwrap() } else { file.clone() };
        format!("{} {:?}\n", file.display(), sandbox.policy().access(judged))
    };
    let done = output(&sandbox, &files.iter().map(probe).collect::<String>()).await;
    assert_eq!(done, files.iter().map(said).collect::<String>());
    true
}

fn compare_many(cases: u32) -> u32 {
    let access = prop_oneof![Just(Access::Hidden), Just(Access::Read), Just(Access::Write)];
    let grants =
        prop::collection::vec((0..DIRECTORIES.len(), prop::bool::weighted(0.7), access), 0..7);
    let compared = Cell::new(0);
    let mut runner = TestRunner::new(Config { cases, ..harness::proptest_config() });
    let result = runner.run(&grants, |chosen| {
        compared.set(compared.get() + u32::from(block_on(compare(chosen))));
        Ok(())
    });
    result.unwrap();
    compared.get()
}

#[test]
fn namespaces_do_what_the_policy_says() {
    let mut able = false;
    confined(async { able = true });
    assert!(!able || compare_many(96) == 96);
}

#[test]
fn landlock_does_what_the_policy_says_or_refuses() {
    harness::Isolation::new().without_user_namespaces().run(|| {
        let mut able = false;
        brokered(async { able = true });
        assert!(!able || compare_many(160) > 80);
    });
}
