//! The pinned programs that `cargo xtask tools` installs from the files in `xtask/tools`.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The commands of the real agents, which are also the names of their tools.
pub const AGENTS: [&str; 6] = ["claude", "codex", "copilot", "gemini", "opencode", "pi"];

/// Where the system's own programs are looked for. No directory under a home is among them.
pub const SYSTEM_DIRS: [&str; 5] = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"];

/// The directory that holds every tool, with links resolved, so that it can be granted to a sandbox.
pub fn root() -> PathBuf {
    let root = crate::workspace_root().join("target/tools");
    root.canonicalize().unwrap_or(root)
}

/// The directory of links to every tool's programs.
pub fn bin_dir() -> PathBuf {
    root().join("bin")
}

/// The path of a pinned program, such as `claude`, `node`, `rg`, `jj` or `bwrap`.
///
/// # Panics
/// If it is not installed.
pub fn program(name: &str) -> PathBuf {
    installed(bin_dir().join(name))
}

/// Where the tool of `xtask/tools/NAME.toml` is installed: a conda prefix, or the parent of a `node_modules`.
///
/// # Panics
/// If it is not installed.
pub fn dir(name: &str) -> PathBuf {
    installed(root().join(name))
}

/// A value for `PATH`: the pinned programs, then [`SYSTEM_DIRS`].
pub fn path() -> OsString {
    let dirs = std::iter::once(bin_dir()).chain(SYSTEM_DIRS.map(PathBuf::from));
    env::join_paths(dirs).expect("the checkout's path should hold no colon")
}

/// A command that runs a TypeScript file of `fixtures/peers` with the pinned Node.
pub fn peer(script: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program("node"));
    command.arg(crate::fixture("peers").join(script));
    command
}

/// Every file of this name in [`SYSTEM_DIRS`], in their order.
pub fn on_system(name: &str) -> impl Iterator<Item = PathBuf> {
    SYSTEM_DIRS.iter().map(move |dir| Path::new(dir).join(name)).filter(|path| path.is_file())
}

fn installed(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{} is not installed: run `cargo xtask tools`", path.display());
    path
}
