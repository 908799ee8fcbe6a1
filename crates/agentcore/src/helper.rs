//! Lets your own program run the roles that need a process of ours, so that no `agentcore` command need be installed.
//!
//! ```no_run
//! fn main() {
//!     agentcore::helper::run_if_asked();
//!     // The rest of the program, which may now use the agent `native`.
//! }
//! ```
#![expect(clippy::needless_doctest_main, reason = "the place in `main` is the point")]

use std::ffi::OsString;

use agentcore_agent::helper;

/// If this process was started as a helper, runs that role and exits. Otherwise it returns at once, and runners
/// in this process will start this program when they need a helper.
///
/// Call it first in `main`, before any thread or runtime exists.
#[expect(clippy::print_stderr, reason = "a helper is a program, and has nowhere else to report")]
pub fn run_if_asked() {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_none_or(|first| first != helper::MARKER) {
        return helper::offer_own_program();
    }
    let role = args.next().unwrap_or_default();
    let outcome = run(&role.to_string_lossy(), &args.collect::<Vec<_>>());
    std::process::exit(outcome.map_or_else(
        |error| {
            eprintln!("{error}");
            1
        },
        |()| 0,
    ));
}

fn run(role: &str, args: &[OsString]) -> Result<(), String> {
    match (role, args) {
        #[cfg(feature = "native")]
        ("native", [settings]) => {
            agentcore_native::run(settings).map_err(|error| error.to_string())
        }
        _ => Err(format!("this program was built without the helper role {role:?}")),
    }
}
