//! Serves any coding agent over the Agent Client Protocol: to an editor, or as a supervised worker.
//!
//! ```no_run
//! use agentcore_acp::Server;
//! use agentcore_agent::Runner;
//! use agentcore_task::Task;
//! use agentcore_worker::Served;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! // The client gives the directory and the prompts.
//! let codex = Served::new(Runner::from_env()?, || Ok(Task::new("", "").agent("codex")))?;
//! Server::new(codex).serve_stdio().await?;
//! # Ok(()) }
//! ```
//!
//! A worker's settings come from a file, then variables, then `KEY=VALUE` pairs:
//!
//! ```
//! use agentcore_grants::Environment;
//! use agentcore_worker::Config;
//!
//! let host = Environment::from_iter([("AGENTCORE_HARNESS_AGENT", "codex")]);
//! let config = Config::load(Some("/dev/null".as_ref()), &host, &["state=/srv/worker".into()])?;
//! assert_eq!(config.harness.agent.as_deref(), Some("codex"));
//! assert_eq!(config.socket(), std::path::Path::new("/srv/worker/acp.sock"));
//! # Ok::<(), agentcore_worker::Error>(())
//! ```
//!
//! A [`Worker`] serves the same on a socket, as an unprivileged user and from one [`Config`], and leaves an
//! [`archive`] when it stops. [`install`] puts one harness into an image, and [`check`] confirms it.

pub mod archive;
mod config;
mod error;
mod install;
mod secret;
mod serve;
mod socket;
mod supervisor;
mod team;
mod tree;

pub use config::{Config, DEFAULT_CONFIG, Forge, Harness, Secret, Team};
pub use error::Error;
pub use install::{Checked, DEFAULT_PREFIX, Release, check, install};
pub use secret::SecretSource;
pub use serve::{Conversation, Permissions, Served, prune_histories};
pub use socket::Socket;
pub use supervisor::{Worker, serve_connection};
pub use team::filter_server;
