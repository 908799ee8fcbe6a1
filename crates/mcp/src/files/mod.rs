//! Reading, listing and searching files, locked to given roots.
//!
//! The methods of [`Roots`] are plain blocking functions, and [`Roots::tools`] wraps them as tools.
//! Each answer has at most [`MAX_ANSWER_BYTES`] and says so when something was left out.

mod list;
mod read;
mod roots;
mod search;

use std::io;
use std::path::PathBuf;

pub use list::ListDirectory;
pub use read::ReadFile;
pub use roots::Roots;
use schemars::JsonSchema;
pub use search::SearchFiles;
use serde::de::DeserializeOwned;

use crate::Tool;

/// The size of the largest answer.
pub const MAX_ANSWER_BYTES: usize = 256 << 10;

/// What an answer's lines may fill, which leaves room for a closing note.
const ROOM: usize = MAX_ANSWER_BYTES - 256;

/// Why a file could not be read, listed or searched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// No root was given.
    #[error("at least one root directory is needed")]
    NoRoots,
    /// The path leads out of the roots, or to something hidden.
    #[error("{0:?} is outside what may be read")]
    Outside(PathBuf),
    /// The path is a directory, a pipe or a device.
    #[error("{0:?} is not a regular file")]
    NotAFile(PathBuf),
    /// The file has a NUL byte near its start.
    #[error("{0:?} is not a UTF-8 text file")]
    Binary(PathBuf),
    /// The regular expression or the glob is malformed.
    #[error("invalid pattern: {0}")]
    Pattern(String),
    /// The system refused.
    #[error("cannot read {path:?}: {cause}")]
    Io {
        /// The path as it was given.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
}

impl FileError {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::Outside(_) => Some("give a path inside the workspace".to_owned()),
            Self::Pattern(_) => {
                Some("put a backslash before a character meant literally".to_owned())
            }
            _ => None,
        }
    }

    fn io<E: Into<io::Error>>(path: impl Into<PathBuf>) -> impl FnOnce(E) -> Self {
        |cause| Self::Io { path: path.into(), cause: cause.into() }
    }
}

impl Roots {
    /// The tools `read_file`, `list_directory` and `search_files`.
    pub fn tools(&self) -> Vec<Tool> {
        vec![
            self.tool("read_file", read::DESCRIPTION, Self::read_file),
            self.tool("list_directory", list::DESCRIPTION, Self::list_directory),
            self.tool("search_files", search::DESCRIPTION, Self::search_files),
        ]
    }

    fn tool<I: DeserializeOwned + JsonSchema + Send + 'static>(
        &self,
        name: &str,
        description: &str,
        run: fn(&Self, &I) -> Result<String, FileError>,
    ) -> Tool {
        let roots = self.clone();
        let handler = move |input: I| {
            let roots = roots.clone();
            async move { Ok(tokio::task::spawn_blocking(move || run(&roots, &input)).await??) }
        };
        Tool::new(name, description, handler).read_only()
    }
}

/// Adds a line if there is room for it.
fn push_line(answer: &mut String, line: &str) -> bool {
    let fits = answer.len() + line.len() < ROOM;
    if fits {
        answer.extend([line, "\n"]);
    }
    fits
}

/// A line as text without its ending, cut after `limit` bytes.
fn clip(line: &[u8], limit: usize) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let mut text = String::from_utf8_lossy(&line[..line.len().min(limit + 4)]).into_owned();
    if line.len() > limit {
        text.truncate(text.floor_char_boundary(limit));
        text.push_str(" [line truncated]");
    }
    text
}
