//! Code review by agents, in which code checks what the agents say.
//!
//! A [`Reviewer`] has an [`Agent`] condense a [`Change`] into a [`Brief`], and then read it from
//! several [`Angle`]s at once. Code checks every anchor and quote, merges duplicates, and lists each
//! changed file as reviewed or skipped. Every stage is saved, so a review can be resumed,
//! [triaged](Triage) and [verified](Reviewer::verify).
//!
//! ```
//! use agentcore_review::{Agent, Change, Format, Patch, Reply, Reviewer, Turn, async_trait};
//!
//! struct Vague;
//!
//! #[async_trait]
//! impl Agent for Vague {
//!     async fn run(&self, turn: Turn) -> Reply {
//!         let brief = r#"{"summary": "Raises a limit.", "size": "xs"}"#;
//!         Reply::answered("vague", if turn.name == "brief" { brief } else { "Looks good!" })
//!     }
//! }
//!
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! let patch = Patch::parse("--- a/limit\n+++ b/limit\n@@ -1 +1 @@\n-10\n+100\n")?;
//! let dir = tempfile::tempdir()?;
//! let report = Reviewer::new(Vague).review(Change::new(patch), dir.path()).await?;
//! assert!(!report.complete); // prose is not a review
//! println!("{}", report.render(Format::Markdown));
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]

mod agent;
mod angle;
mod answer;
mod brief;
mod budget;
mod change;
mod checks;
mod error;
mod finding;
#[cfg(feature = "workspace")]
mod gather;
mod judge;
mod notes;
mod prepare;
mod progress;
mod prompt;
#[cfg(feature = "jev")]
mod rank;
mod render;
mod report;
#[cfg(feature = "agent")]
mod restricted;
mod reviewer;
mod session;
mod settings;
mod shelf;
mod similar;
mod sources;
mod store;
mod triage;
mod verify;

pub mod eval;
pub mod patch;

pub use agent::{Agent, Reply, Session, Turn};
pub use angle::{Angle, Size};
pub use async_trait::async_trait;
pub use brief::{Area, Brief, Statement};
pub use change::{Change, ContextItem, ContextKind, Reference, Revisions};
pub use error::{Error, Refusal};
pub use finding::{Evidence, Finding, Lines, Placement, Severity};
#[cfg(feature = "workspace")]
pub use gather::Gather;
pub use notes::{Dismissal, Notes, Rule, RuleAction};
pub use patch::Patch;
pub use progress::Progress;
pub use render::Format;
pub use report::{Failure, Files, LeftOut, Omission, Report, SkipReason, SkippedFile};
#[cfg(feature = "agent")]
pub use restricted::Restricted;
pub use reviewer::Reviewer;
pub use settings::{Pin, Settings};
pub use shelf::Shelf;
pub use similar::{Comparator, WordOverlap, Wording};
pub use sources::{Directories, Sources};
pub use store::FORMAT_VERSION;
pub use tokio_util::sync::CancellationToken;
pub use triage::{Action, Decision, Triage};
pub use verify::{Checked, Round, Verdict, Verification};
