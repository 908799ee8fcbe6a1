//! Capability checks for agent sessions. This crate looks at the file system, and starts and writes nothing.
//!
//! [`Grants`] say what a session may have and an [`Ask`] says what it wants. [`Grants::verify`] is the only
//! way to a [`Policy`], which is what a sandbox enforces. Nothing is granted implicitly.
//!
//! ```
//! use agentcore_grants::{Ask, Environment, Grants};
//!
//! let project = tempfile::tempdir()?;
//! let secret = project.path().join(".env");
//! std::fs::write(&secret, "KEY=1")?;
//!
//! let grants = Grants::new().system().write(project.path()).hide(&secret).host("*.crates.io:443".parse()?);
//! let policy = grants.verify(&Ask::new(project.path()), &Environment::new())?;
//!
//! assert!(policy.writes(project.path().join("new.rs")));
//! assert!(!policy.reads(&secret));
//! assert!(policy.network().allows_host("index.crates.io", 443));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod ask;
mod boxes;
mod environment;
mod grants;
mod layout;
mod mount;
mod network;
mod placement;
mod policy;
mod refusal;
mod resolve;
mod scan;
mod services;
mod system;
mod tools;
mod vcs;

pub use agentcore_types::{Placement, VcsLevel};
pub use ask::Ask;
pub use boxes::BoxOptions;
pub use environment::Environment;
pub use grants::Grants;
pub use mount::{Access, Link, Mount, Origin};
pub use network::{HostRule, InvalidHost, Network, is_public};
pub use policy::Policy;
pub use refusal::{Refusal, RefusalKind};
pub use scan::Scan;
pub use services::DaggerEngine;
pub use system::SYSTEM_PATHS;
pub use tools::Tools;
pub use vcs::VCS_PROGRAMS;
