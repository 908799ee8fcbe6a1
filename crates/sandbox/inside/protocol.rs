//! What the supervisor and a container's first process agree on. Both are compiled from this file.
//!
//! The supervisor sends records, each a tag, a length of four bytes and that many bytes, and last [`GO`].
//! It gets one line back, and the connection then stays open for as long as the container may live.

/// Where the program is mounted.
#[allow(dead_code, reason = "only the supervisor uses it")]
pub(crate) const PROGRAM: &str = "/.agentcore/init";
/// The socket on which the supervisor waits for it.
pub(crate) const CONTROL: &str = "/.agentcore/control";
/// The directory of the sockets to which ports are relayed, each named after its port.
pub(crate) const PORTS: &str = "/.agentcore/ports";

/// The command, or its next argument.
pub(crate) const ARGUMENT: u8 = b'A';
/// `NAME=VALUE`
pub(crate) const VARIABLE: u8 = b'V';
/// A port to relay, in decimal.
pub(crate) const PORT: u8 = b'P';
/// `DEVICE:INODE:PATH`, of what must be mounted there.
pub(crate) const IDENTITY: u8 = b'I';
/// `cpus`, `memory` or `pids`: a limit that must be in force.
pub(crate) const LIMIT: u8 = b'L';
/// The seccomp program for the command.
pub(crate) const FILTER: u8 = b'F';
/// Let the command reach the sockets of other processes only in [`WRITABLE`] paths.
pub(crate) const GUARD_SOCKETS: u8 = b'S';
/// The path of a writable mount.
pub(crate) const WRITABLE: u8 = b'W';
/// Start the command.
pub(crate) const GO: u8 = b'G';

/// The answer that the command runs.
pub(crate) const STARTED: &str = "started";
/// The answer that it cannot run, with the system's error number.
pub(crate) const NOT_RUN: &str = "not-run";
/// The answer that something else is mounted, with the path.
pub(crate) const REPLACED: &str = "replaced";
/// The answer that a limit is not in force, with its name.
pub(crate) const UNLIMITED: &str = "unlimited";
/// The answer that Landlock cannot guard sockets here, with the cause.
pub(crate) const UNGUARDED: &str = "unguarded";
/// The answer that anything else went wrong, with the cause.
pub(crate) const FAILED: &str = "failed";

/// The argument that asks what the image has. The names of programs follow it.
pub(crate) const SURVEY: &str = "survey";
/// In the survey's output: `NAME PATH`, a file that is the program.
pub(crate) const FILE: &str = "file";
/// In the survey's output: `NAME PATH`, a directory of the program's parts.
pub(crate) const DIRECTORY: &str = "directory";
/// In the survey's output: `NAME PATH`, the program as `PATH` has it.
pub(crate) const ON_PATH: &str = "on-path";
