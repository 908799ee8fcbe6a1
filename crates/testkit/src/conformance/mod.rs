//! What every backend must pass, with its real agent against the scripted model.
//!
//! Each case takes a fresh [`Rig`](crate::Rig) and panics if the backend falls short.
//! [`conformance_tests!`](crate::conformance_tests) makes a test of each.

mod confinement;
mod control;
mod failures;
mod options;
mod tools;
mod work;

pub use confinement::*;
pub use control::*;
pub use failures::*;
pub use options::*;
pub use tools::*;
pub use work::*;

/// The name of every case.
pub const CASES: &[&str] = crate::conformance_tests!(@with names);

/// Defines a `#[test]` for each conformance case.
///
/// `$run` is a function or closure that is given the case, an async function of a [`Rig`](crate::Rig). It makes the
/// rig and a runtime, inside whatever isolation you use, and runs the case to its end.
#[macro_export]
macro_rules! conformance_tests {
    (@with $($then:tt)+) => {
        $crate::conformance_tests! { @$($then)+:
            reads_edits_and_tests_a_project
            a_prompt_reaches_the_model_as_text
            instructions_reach_the_model
            a_system_prompt_can_replace_its_own
            asks_for_the_named_model_and_effort
            resumes_and_refuses_an_unknown_id
            gives_an_answer_that_fits_a_schema
            completes_without_tools
            offers_the_granted_tools_and_no_others
            calls_mcp_servers_over_stdio_and_http
            holds_to_single_mcp_tools
            a_server_that_cannot_start_fails_the_session
            reports_an_outcome
            offers_skills
            takes_a_further_prompt_after_an_interruption
            can_be_steered
            asks_the_caller_for_approval
            asks_before_edits_and_mcp_calls
            cancels_and_leaves_no_survivors
            stops_at_the_turn_limit
            stops_at_the_cost_cap
            a_lasting_401_fails
            a_lasting_429_is_no_capacity
            a_lasting_529_is_no_capacity
            a_lasting_cut_stream_fails
            one_429_is_survived
            a_restricted_turn_reads_and_cannot_write
            planted_project_code_stays_inert
            planted_code_stays_inert_from_a_subdirectory
            the_key_is_invisible
        }
    };
    (@names: $($case:ident)+) => {
        &[$(stringify!($case)),+]
    };
    (@cases $run:path: $($case:ident)+) => {$(
        #[test]
        fn $case() {
            $run($crate::conformance::$case);
        }
    )+};
    ($run:path) => {
        $crate::conformance_tests!(@with cases $run);
    };
}
