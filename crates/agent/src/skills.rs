//! Skills: folders of instructions that the system prompt lists, and that the agent reads when it needs one.
//!
//! Agents' own loaders differ, and would bring in the project's skills, and a plugin's hooks and servers, too.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Error;

const MANIFEST: &str = "SKILL.md";
const MAX_DESCRIPTION_BYTES: usize = 2048;
const MAX_BYTES: u64 = 64 * 1024 * 1024;

/// The skills of one session.
#[derive(Debug)]
pub(crate) struct Skills {
    /// Their folders on the host, by name.
    folders: BTreeMap<OsString, PathBuf>,
    /// Where the session finds their copies.
    directory: PathBuf,
}

impl Skills {
    /// Each source is a skill's own folder, or a folder or plugin whose `skills/` holds several.
    /// The copies will go under `config`.
    pub(crate) fn find(sources: &[String], config: &Path) -> Result<Self, Error> {
        let mut skills = BTreeMap::new();
        for source in sources {
            let refuse = |cause: String| Error::Skill { source_name: source.clone(), cause };
            let found = folders(Path::new(source)).map_err(|error| refuse(error.to_string()))?;
            if found.is_empty() {
                return Err(refuse(format!("it has no {MANIFEST}, and no skills/NAME/{MANIFEST}")));
            }
            for folder in found {
                let name = folder.file_name().unwrap_or_default().to_owned();
                if skills.insert(name.clone(), folder.clone()).is_some_and(|other| other != folder)
                {
                    return Err(refuse(format!("another skill is called {name:?} too")));
                }
            }
        }
        Ok(Self { folders: skills, directory: config.join("skills") })
    }

    /// Where the session finds them, if there are any.
    pub(crate) fn directory(&self) -> Option<&Path> {
        (!self.folders.is_empty()).then_some(&self.directory)
    }

    /// The section of the system prompt that tells the model of them.
    pub(crate) fn listing(&self) -> Option<String> {
        let mut listing = String::from(
            "# Skills\n\nWhen a task fits one of these, read its file first and follow it.",
        );
        for (name, folder) in &self.folders {
            let text = fs::read_to_string(folder.join(MANIFEST)).unwrap_or_default();
            let path = self.directory.join(name).join(MANIFEST);
            listing.push_str(&format!("\n\n## {}\n\n{}", path.display(), front_matter(&text)));
        }
        self.directory().map(|_| listing)
    }

    pub(crate) fn copy(&self) -> Result<(), Error> {
        let mut room = MAX_BYTES;
        self.folders.iter().try_for_each(|(name, folder)| {
            let failed = |error: io::Error| Error::Skill {
                source_name: folder.display().to_string(),
                cause: error.to_string(),
            };
            copy_tree(folder, &self.directory.join(name), &mut room).map_err(failed)
        })
    }
}

/// The YAML that names and describes a skill, which a model reads as it stands; without any, the first line.
fn front_matter(text: &str) -> String {
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines().map(str::trim_end);
    let mut head = match lines.next() {
        Some("---") => lines.take_while(|line| *line != "---").collect::<Vec<_>>().join("\n"),
        first => first.unwrap_or_default().to_owned(),
    };
    head.truncate(head.floor_char_boundary(MAX_DESCRIPTION_BYTES));
    head
}

fn folders(source: &Path) -> io::Result<Vec<PathBuf>> {
    let source = source.canonicalize()?;
    let is_skill =
        |folder: &Path| folder.join(MANIFEST).symlink_metadata().is_ok_and(|file| file.is_file());
    if is_skill(&source) {
        return Ok(vec![source]);
    }
    let nested = source.join("skills");
    let collection =
        if nested.symlink_metadata().is_ok_and(|dir| dir.is_dir()) { nested } else { source };
    let mut found = Vec::new();
    for entry in fs::read_dir(collection)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() && is_skill(&entry.path()) {
            found.push(entry.path());
        }
    }
    Ok(found)
}

/// Links are copied as links, so one that leads out of the skill shows the session nothing new.
fn copy_tree(from: &Path, to: &Path, room: &mut u64) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
        if [".git", ".jj", ".env"].iter().any(|name| entry.file_name() == *name) {
            continue;
        }
        if kind.is_dir() {
            copy_tree(&entry.path(), &target, room)?;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, target)?;
        } else if kind.is_file() {
            let too_large = || {
                io::Error::other(format!("the skills come to more than {} MiB", MAX_BYTES >> 20))
            };
            *room = room.checked_sub(entry.metadata()?.len()).ok_or_else(too_large)?;
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
