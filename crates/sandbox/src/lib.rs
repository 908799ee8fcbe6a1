//! Enforce a verified [`Policy`](agentcore_grants::Policy) on any command.
//!
//! [`check`] says, before anything is written, whether this host can hold a policy and by what means.
//! [`Sandbox::prepare`] sets up the session's network, and [`Sandbox::spawn`] starts any number of commands in it.
//!
//! ```
//! use agentcore_grants::{Ask, Environment, Grants};
//! use agentcore_sandbox::{Sandbox, Setup};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (project, home, temp) = (tempfile::tempdir()?, tempfile::tempdir()?, tempfile::tempdir()?);
//! let grants = Grants::new().system().read(project.path());
//! let policy = grants.verify(&Ask::new(project.path()), &Environment::new())?;
//! # if agentcore_sandbox::check(&policy).await.is_err() { return Ok(()) }
//!
//! let sandbox = Sandbox::prepare(policy, Setup::new(home.path(), temp.path())).await?;
//! let mut process = sandbox.spawn(sandbox.command("touch").arg("file")).await?;
//! assert!(!process.wait().await?.success());
//! # Ok(()) }
//! ```

mod apparmor;
mod boxed;
mod canary;
mod claude;
mod declaration;
mod error;
mod host;
mod hosted;
mod listener;
mod mechanism;
mod process;
mod programs;
mod sandbox;
mod sbx;

#[cfg(target_os = "linux")]
mod container;
#[cfg(target_os = "linux")]
mod linux;

pub use agentcore_procs::{Command, Killer, PipeReader, PipeWriter, Signal, SpawnError, Stdio};
pub use apparmor::apparmor_profile;
pub use boxed::{BoxKind, FoundBox, check_box, find_boxes};
pub use canary::{Canary, Verdict, try_canaries};
pub use declaration::{Area, Declaration, Part};
pub use error::Error;
pub use host::Abilities;
pub use listener::{Listener, Socket};
pub use mechanism::{Mechanism, check};
pub use process::{Breach, Process};
pub use programs::{try_programs, try_programs_for};
pub use sandbox::{Sandbox, Setup};
pub use sbx::{Slot, check_sbx, has_sbx_record};
