//! What the workspace's tests and benchmarks share.
//!
//! - [`isolated`] is the only way to start a real agent, or anything that starts one.
//! - [`tools`] finds the pinned programs that `cargo xtask tools` installs.
//! - [`Podman`] is a real container engine, with images made on the spot.
//! - [`skip()`] declares that this host cannot run a test.
//! - [`bench`](mod@bench) times our code beside its peers.
//!
//! ```no_run
//! harness::isolated(|| {
//!     // Only loopback exists here, and HOME is a throwaway directory.
//!     let node = std::process::Command::new("node").arg("--version").output().unwrap();
//!     assert!(node.stdout.starts_with(b"v26."));
//! });
//! ```

#![expect(
    clippy::print_stdout,
    clippy::print_stderr,
    reason = "the harness reports to the developer"
)]

pub mod bench;
mod isolation;
mod podman;
mod skip;
pub mod tools;

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

pub use isolation::{DUMMY_KEY, Isolation, is_isolated, isolated, isolated_async};
pub use podman::Podman;
pub use skip::{SKIP_LOG_VARIABLE, in_ci, skip};

/// The root of the checkout.
pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("this crate lies two levels below the root")
}

/// A path under `fixtures/`.
pub fn fixture(relative: impl AsRef<Path>) -> PathBuf {
    workspace_root().join("fixtures").join(relative)
}

/// Settings for property tests that try the same cases on every run and write no files.
///
/// Use it as `#![proptest_config(harness::proptest_config())]`. `PROPTEST_RNG_SEED` and
/// `PROPTEST_CASES` explore further.
pub fn proptest_config() -> Config {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(0x5eed);
    }
    config
}
