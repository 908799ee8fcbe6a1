//! What a running review tells its caller.

use std::fmt;

use serde::Serialize;

use crate::Size;
use crate::render::escape::plain_line;

/// A step of a review. Its `Display` is one line that is safe for a terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Progress {
    /// The change is ready to be read.
    Prepared {
        /// How many files it has.
        files: usize,
        /// How many prompts its diff fills.
        parts: usize,
    },
    /// The brief is written, and each of these angles will read each part.
    Planned {
        /// With the floors applied.
        size: Size,
        /// By name.
        angles: Vec<String>,
    },
    /// An angle has begun on a part.
    Started {
        /// Its name.
        angle: String,
        /// From 1.
        part: usize,
    },
    /// An angle has answered, now or in an earlier run.
    Finished {
        /// Its name.
        angle: String,
        /// From 1.
        part: usize,
        /// How many findings it claims, before any check.
        findings: usize,
    },
    /// An angle gave no usable answer. The others go on.
    Failed {
        /// Its name.
        angle: String,
        /// From 1.
        part: usize,
        /// It may hold an agent's text.
        reason: String,
    },
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use crate::render::count;
        match self {
            Self::Prepared { files, parts } => {
                write!(f, "reading {} in {}", count(*files, "file"), count(*parts, "part"))
            }
            Self::Planned { angles, .. } => write!(f, "angles: {}", angles.join(", ")),
            Self::Started { angle, part } => write!(f, "{angle}, part {part}: started"),
            Self::Finished { angle, part, findings } => {
                write!(f, "{angle}, part {part}: {} to check", count(*findings, "finding"))
            }
            Self::Failed { angle, part, reason } => {
                write!(f, "{angle}, part {part}: failed: {}", plain_line(reason))
            }
        }
    }
}
