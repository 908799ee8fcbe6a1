//! Runs a coding agent unattended: confined to its grants, behind a gateway that holds the key, and with one
//! truthful ending.
//!
//! ```no_run
//! use agentcore_agent::{Request, Runner};
//! use agentcore_grants::Grants;
//! use agentcore_types::{Event, Profile};
//!
//! # async fn example() -> Result<(), agentcore_agent::Error> {
//! let grants = Grants::new().system().env("PATH").write("/srv/project").tool("read").tool("edit").tool("shell");
//! let request = Request::new(Profile::new("codex"), "/srv/project", grants, "Fix the failing test.");
//!
//! let mut session = Runner::from_env()?.start(request).await?;
//! while let Some(event) = session.next().await {
//!     if let Event::ToolCall { name, .. } = event {
//!         println!("{name}");
//!     }
//! }
//! let report = session.finish().await;
//! println!("{}: {}", report.ending, report.text);
//! # Ok(()) }
//! ```
//!
//! A runner knows only the environment that it is given, and each refusal comes with a remedy:
//!
//! ```
//! use agentcore_agent::{Runner, store::Store};
//! use agentcore_grants::Environment;
//!
//! let runner = Runner::new(Store::new("/srv/state"), Environment::from_iter([("PATH", "/nowhere")]));
//! let codex = runner.backend_for("codex")?;
//! let missing = runner.locate(&*codex).unwrap_err();
//! assert!(missing.remedy().is_some_and(|remedy| remedy.contains("@openai/codex")));
//! # Ok::<(), agentcore_agent::Error>(())
//! ```
//!
//! Nothing is granted implicitly here. `agentcore-task` adds the defaults of the `agentcore` command: toolchains, a
//! private view of git, and hidden `.env` files. To add an agent, see [`backend`].

mod assist;
mod attempt;
mod boxes;
mod chain;
mod completer;
mod enclosure;
mod enforcer;
mod error;
mod exec;
mod generated;
mod host_tools;
mod installation;
mod instructions;
mod inventory;
mod login;
mod personal;
mod plan;
mod probe;
mod records;
mod request;
mod restricted;
mod route;
mod runner;
mod servers;
mod session;
mod skills;
mod step;
mod summary;
mod transcript;
mod unpacked;

pub mod backend;
pub mod backends;
pub mod helper;
pub mod store;

pub use agentcore_gateway::TapeMode;
pub use completer::Completer;
pub use enforcer::{Boundary, Enforce, Enforcer};
pub use error::Error;
pub use exec::{Exec, Executed, Execution};
pub use inventory::AgentStatus;
pub use personal::UserTrust;
pub use plan::{Limits, Plan};
pub use request::{Lifetime, Request};
pub use route::Route;
pub use runner::Runner;
pub use session::{Control, ControlError, MAX_LINE_BYTES, Session};
pub use step::UsedUp;
pub use summary::{Explanation, Summary};
pub use transcript::Transcript;
