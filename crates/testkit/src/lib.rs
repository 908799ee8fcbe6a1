//! For tests of code that runs coding agents, with no key and no network.
//!
//! - A [`Rig`] is a scratch project with a runner whose model is a [`ScriptedServer`].
//! - An [`Action`] is a step of that script that means the same to every agent.
//! - A [`FakeAgent`] stands in for the agent itself, and can misbehave on demand.
//! - A [`FakeEnforcer`] answers turns from a script, and starts no process.
//! - A [`Tether`] shows when a session's processes have started, and when the last is gone.
//! - [`conformance`] is what every backend must pass.
//!
//! With no agent installed:
//!
//! ```
//! use agentcore_agent::{Enforce, Request};
//! use agentcore_grants::Grants;
//! use agentcore_testkit::FakeEnforcer;
//! use agentcore_types::{Ending, Profile};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let project = tempfile::tempdir()?;
//! let fake = FakeEnforcer::new(Profile::new("codex"), project.path(), Grants::new().write(project.path()))?
//!     .ends(Ending::CostCap, "Half done.");
//! let report = fake.run(fake.request("Fix it.")).await?;
//! assert_eq!(report.ending, Ending::CostCap);
//! # Ok(()) }
//! ```
//!
//! With a real one:
//!
//! ```no_run
//! use agentcore_testkit::{Action, Rig};
//! use agentcore_types::Ending;
//!
//! # async fn example() -> Result<(), agentcore_agent::Error> {
//! let rig = Rig::new("codex");
//! rig.script([Action::shell("echo fixed > notes.txt"), Action::say("Done.")]);
//! let report = rig.runner().run(rig.request("Fix it.")).await?;
//! assert_eq!((report.ending, rig.read("notes.txt")), (Ending::Completed, "fixed\n".into()));
//! # Ok(()) }
//! ```

mod action;
mod dialects;
mod fake_agent;
mod fake_enforcer;
mod rig;
mod tether;

pub mod conformance;

pub use action::Action;
pub use agentcore_model::scripted::{Cut, Gate, Received, Reply, ScriptedServer};
pub use dialects::Dialect;
pub use fake_agent::{FakeAgent, Given};
pub use fake_enforcer::FakeEnforcer;
pub use rig::{KEY, Rig};
pub use tether::Tether;
