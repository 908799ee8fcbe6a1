//! Temporal's SDK is large, and only those who ask for it compile it.

use std::process::Command;

fn compiles_temporal(args: &[&str]) -> bool {
    let mut tree = Command::new(env!("CARGO"));
    let tree = tree
        .args(["tree", "--prefix=none"])
        .args(args)
        .current_dir(harness::workspace_root())
        .output()
        .unwrap();
    assert!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
    String::from_utf8_lossy(&tree.stdout).lines().any(|line| line.starts_with("temporalio"))
}

#[test]
fn only_the_feature_brings_temporal_in() {
    assert!(!compiles_temporal(&["--workspace"]));
    assert!(compiles_temporal(&["--package=agentcore-cli", "--features=temporal"]));
}
