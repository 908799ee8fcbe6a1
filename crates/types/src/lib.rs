//! Data that the agentcore crates share. Only [`text`] does I/O.
//!
//! A [`Profile`] says how to run an agent. A running session yields [`Event`]s and closes with one
//! [`Report`], whose [`Ending`] says why it stopped.
//!
//! ```
//! use agentcore_types::{Price, Usage};
//!
//! let price: Price = "3,15".parse()?;
//! let usage = Usage { input: 1_000, output: 200, ..Usage::default() };
//! assert_eq!(price.cost(&usage).to_string(), "$0.0060");
//! # Ok::<(), agentcore_types::ParseError>(())
//! ```

mod change;
mod cost;
mod ending;
mod event;
mod keyword;
mod mcp;
mod outcome;
mod profile;
mod report;
mod work;

pub mod duration;
pub mod names;
pub mod text;

pub use change::{Branch, Change, ChangeKind, Check, lossy_path};
pub use cost::{Price, Usage, Usd};
pub use ending::{Ending, mentions_capacity};
pub use event::{Denial, DenialReason, Event};
pub use keyword::ParseError;
pub use mcp::{McpServer, McpTransport};
pub use outcome::{InvalidOutcome, Outcome, ValidOutcomes};
pub use profile::{Effort, Placement, Profile, Tool, VcsLevel};
pub use report::{Attempt, REPORT_VERSION, Report};
pub use work::WorkRef;
