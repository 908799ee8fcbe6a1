//! What the policy says of a path is what the kernel does, on generated trees of mounts.

use agentcore_grants::{Access, Placement};
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};

use crate::scene::{Scene, block_on, confined, output};

const DIRECTORIES: [&str; 7] = ["t", "t/a", "t/a/a", "t/a/a/a", "t/a/b", "t/b", "t/b/a"];

async fn compare(chosen: Vec<(usize, bool, Access)>) {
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
    let sandbox = scene.sandbox(Placement::Os, grants).await;
    let probe = |file| {
        format!(
            "a=Hidden; (read l < {file:?}) 2>&- && a=Read; (: >> {file:?}) 2>&- && a=Write; echo {file:?} $a\n"
        )
    };
    let said = |file: &std::path::PathBuf| {
        format!("{} {:?}\n", file.display(), sandbox.policy().access(file))
    };
    let done = output(&sandbox, &files.iter().map(probe).collect::<String>()).await;
    assert_eq!(done, files.iter().map(said).collect::<String>());
}

#[test]
fn the_kernel_does_what_the_policy_says() {
    let mut able = false;
    confined(async { able = true });
    let access = prop_oneof![Just(Access::Hidden), Just(Access::Read), Just(Access::Write)];
    let grants =
        prop::collection::vec((0..DIRECTORIES.len(), prop::bool::weighted(0.7), access), 0..7);
    let cases = if able { 96 } else { 0 };
    let mut runner = TestRunner::new(Config { cases, ..harness::proptest_config() });
    let result = runner.run(&grants, |chosen| {
        block_on(compare(chosen));
        Ok(())
    });
    result.unwrap();
}
