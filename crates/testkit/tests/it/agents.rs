//! The conformance suite on each real agent.

macro_rules! conforms {
    ($($agent:ident),+) => {$(
        mod $agent {
            use agentcore_testkit::Rig;

            fn run(case: impl AsyncFnOnce(Rig)) {
                crate::isolated(async { case(Rig::new(stringify!($agent))).await });
            }

            agentcore_testkit::conformance_tests!(run);
        }
    )+};
}

conforms!(claude, codex, opencode, pi, copilot, gemini);
