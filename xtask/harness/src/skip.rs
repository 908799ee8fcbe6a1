//! Declaring that this host cannot run a test.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::{env, thread};

/// Names the file to which [`skip`] appends lines of the form `TEST<tab>REASON`.
pub const SKIP_LOG_VARIABLE: &str = "HARNESS_SKIP_LOG";

/// Whether this is a CI run, where nothing may be skipped.
pub fn in_ci() -> bool {
    env::var_os("CI").is_some_and(|value| value == "true")
}

/// Declares that this host cannot run the current test: `return harness::skip("Landlock is off")`.
///
/// `cargo xtask test` lists every such test with its reason.
///
/// # Panics
/// With `CI=true`.
pub fn skip(reason: impl Display) {
    let thread = thread::current();
    let test = thread.name().unwrap_or("an unnamed test");
    let reason = reason.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    match env::var_os(SKIP_LOG_VARIABLE) {
        Some(log) => File::options()
            .create(true)
            .append(true)
            .open(log)
            .and_then(|mut log| log.write_all(format!("{test}\t{reason}\n").as_bytes()))
            .expect("the log of skipped tests should be writable"),
        None => eprintln!("skipped {test}: {reason}"),
    }
    assert!(!in_ci(), "CI must run every test, but this host cannot run {test}: {reason}");
}
