//! Version control for unattended agents, in process.
//!
//! A session never gets the user's git directory. [`ViewRequest`] builds a private one over the
//! real objects and says what to mount and what to hide.
//!
//! ```
//! use agentcore_types::VcsLevel;
//! use agentcore_workspace::{Settings, ViewRequest};
//!
//! let (project, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let view = ViewRequest::new(project.path(), VcsLevel::Read).build(scratch.path(), &Settings::isolated())?;
//! assert!(view.mounts.is_empty(), "a plain directory has nothing to show");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod disk;
mod error;
mod git;
mod id;
mod layout;
mod settings;
mod survey;
mod view;

pub use error::{Error, Result, Unsupported};
pub use id::Id;
pub use settings::{Identity, Settings};
pub use survey::{Survey, untracked};
pub use view::{Access, Attach, Mount, View, ViewRequest};
