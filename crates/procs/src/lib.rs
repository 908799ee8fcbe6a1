//! Start, own, find and stop whole process trees.
//!
//! A [`Tree`] is a command and all that it starts, including what calls `setsid` or forks twice. None of it
//! outlives the command, the handle, or the process that holds the handle. [`Discovery`] finds the processes of
//! sessions from another process, and an [`Identity`] signals one without mistaking a recycled id for it.
//!
//! macOS lets no process adopt orphans. There a process survives if it leaves the command's process group and
//! its parent exits.
//!
//! ```
//! use agentcore_procs::{Command, Stdio};
//! use tokio::io::AsyncReadExt;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let script = "sleep 600 & echo started";
//! let mut tree = Command::new("sh").args(["-c", script]).stdout(Stdio::Piped).spawn().await?;
//!
//! let mut output = String::new();
//! tree.stdout.take().ok_or("no pipe")?.read_to_string(&mut output).await?;
//! assert_eq!(output, "started\n");
//! assert!(tree.wait().await?.success()); // and `sleep` is gone
//! # Ok(()) }
//! ```

mod command;
mod discovery;
mod disposition;
mod ending;
mod error;
mod identity;
mod record;
mod tree;

#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod posix;

#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(not(target_os = "linux"))]
use posix as platform;

pub use command::{Command, Stdio};
pub use discovery::{Discovery, Found, FoundProcess, StaleRecords};
pub use error::SpawnError;
pub use identity::Identity;
pub use record::Record;
pub use tree::{Killer, PipeReader, PipeWriter, Signal, Tree};
