//! The conformance suite on our own agent, which needs the `agentcore` command as its helper.

use agentcore_testkit::Rig;

fn run(case: impl AsyncFnOnce(Rig)) {
    harness::isolated(|| {
        let rig = Rig::new("native");
        let helper = rig.root().join("bin/agentcore");
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_agentcore"), helper).unwrap();
        tokio::runtime::Runtime::new().unwrap().block_on(case(rig));
    });
}

agentcore_testkit::conformance_tests!(run);
