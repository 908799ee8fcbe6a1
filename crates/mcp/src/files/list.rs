//! `list_directory`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{AtFlags, Dir, FileType, statat};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{FileError, Roots, push_line};

pub(super) const DESCRIPTION: &str =
    "List a directory in order of name, up to 1000 entries. Directories end in a slash.";

const MAX_ENTRIES: usize = 1000;

/// The arguments of `list_directory`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListDirectory {
    /// The directory, absolute or relative to the workspace; the workspace by default.
    pub path: Option<String>,
}

impl Roots {
    /// The entries of a directory, one to a line.
    pub fn list_directory(&self, input: &ListDirectory) -> Result<String, FileError> {
        let given = input.path.as_deref().unwrap_or(".");
        let (path, directory) = self.open(given)?;
        let (mut first, mut total) = (BTreeSet::new(), 0);
        for entry in Dir::read_from(&directory).map_err(FileError::io(given))? {
            let entry = entry.map_err(FileError::io(given))?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." || !self.allows(&path.join(name)) {
                continue;
            }
            total += 1;
            first.insert(name.to_owned());
            if first.len() > MAX_ENTRIES {
                first.pop_last();
            }
        }
        let mut answer = String::new();
        let shown = first.iter().take_while(|&name| {
            let is_directory = statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW)
                .is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Directory);
            let name = name.to_string_lossy().replace('\n', "\\n");
            push_line(&mut answer, &if is_directory { name + "/" } else { name })
        });
        Ok(match shown.count() {
            0 => "[empty directory]\n".to_owned(),
            shown if shown < total => {
                answer + &format!("[truncated: {shown} of {total} entries]\n")
            }
            _ => answer,
        })
    }
}
