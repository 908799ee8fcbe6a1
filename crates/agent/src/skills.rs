//! Skills: folders of instructions that the system prompt lists, and that the agent reads when it needs one.
//!
//! Agents' own loaders differ, and would bring in the project's skills, and a plugin's hooks and servers, too.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use agentcore_types::names::{is_env_file, is_vcs_metadata};
use agentcore_types::text;

use crate::Error;

const MANIFEST: &str = "SKILL.md";
const MAX_DESCRIPTION_BYTES: usize = 2048;
const MAX_BYTES: u64 = 64 * 1024 * 1024;

/// The skills of one session.
#[derive(Debug)]
pub(crate) struct Skills {
    /// By the names of their folders.
    skills: BTreeMap<OsString, Skill>,
    /// Where the session finds their copies.
    directory: PathBuf,
}

#[derive(Debug)]
struct Skill {
    /// On the host.
    folder: PathBuf,
    /// The name of its `SKILL.md`, in whichever letter case.
    manifest: OsString,
    front_matter: String,
}

impl Skills {
    /// Each source is a skill's own folder, or a folder or plugin whose `skills/` holds several.
    /// The copies will go under `config`.
    pub(crate) fn find(sources: &[String], config: &Path) -> Result<Self, Error> {
        let mut skills = BTreeMap::new();
        for source in sources {
            let refuse = |cause: String| Error::Skill { source_name: source.clone(), cause };
            let found = skills_in(Path::new(source)).map_err(|error| refuse(error.to_string()))?;
            if found.is_empty() {
                return Err(refuse(format!("it has no {MANIFEST}, and no skills/NAME/{MANIFEST}")));
            }
            for skill in found {
                let folder = skill.folder.clone();
                let name = folder.file_name().unwrap_or_default().to_owned();
                if skills.insert(name.clone(), skill).is_some_and(|other| other.folder != folder) {
                    return Err(refuse(format!("another skill is called {name:?} too")));
                }
            }
        }
        Ok(Self { skills, directory: config.join("skills") })
    }

    /// Where the session finds them, if there are any.
    pub(crate) fn directory(&self) -> Option<&Path> {
        (!self.skills.is_empty()).then_some(&self.directory)
    }

    /// The section of the system prompt that tells the model of them.
    pub(crate) fn listing(&self) -> Option<String> {
        let mut listing = String::from(
            "# Skills\n\nWhen a task fits one of these, read its file first and follow it.",
        );
        for (name, Skill { manifest, front_matter, .. }) in &self.skills {
            let path = self.directory.join(name).join(manifest);
            listing.push_str(&format!("\n\n## {}\n\n{front_matter}", path.display()));
        }
        self.directory().map(|_| listing)
    }

    pub(crate) fn copy(&self) -> Result<(), Error> {
        let mut room = MAX_BYTES;
        self.skills.iter().try_for_each(|(name, Skill { folder, .. })| {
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
    let mut lines = text.trim_start().lines().map(str::trim_end);
    let mut head = match lines.next() {
        Some("---") => lines.take_while(|line| *line != "---").collect::<Vec<_>>().join("\n"),
        first => first.unwrap_or_default().to_owned(),
    };
    head.truncate(head.floor_char_boundary(MAX_DESCRIPTION_BYTES));
    head
}

impl Skill {
    /// `None` if the folder is no skill's.
    fn read(folder: &Path) -> io::Result<Option<Self>> {
        let is_manifest = |entry: &fs::DirEntry| {
            entry.file_name().eq_ignore_ascii_case(MANIFEST)
                && entry.file_type().is_ok_and(|kind| kind.is_file())
        };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let Some(manifest) = entries.filter(is_manifest).map(|entry| entry.file_name()).min()
        else {
            return Ok(None);
        };
        let path = folder.join(&manifest);
        let text = text::read_file(&path)
            .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        Ok(Some(Self { folder: folder.to_owned(), manifest, front_matter: front_matter(&text) }))
    }
}

fn skills_in(source: &Path) -> io::Result<Vec<Skill>> {
    let source = source.canonicalize()?;
    if let Some(skill) = Skill::read(&source)? {
        return Ok(vec![skill]);
    }
    let nested = source.join("skills");
    let collection =
        if nested.symlink_metadata().is_ok_and(|dir| dir.is_dir()) { nested } else { source };
    let mut found = Vec::new();
    for entry in fs::read_dir(collection)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            found.extend(Skill::read(&entry.path())?);
        }
    }
    Ok(found)
}

/// Links are copied as links, so one that leads out of the skill shows the session nothing new.
fn copy_tree(from: &Path, to: &Path, room: &mut u64) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let name = entry.file_name();
        let (kind, target) = (entry.file_type()?, to.join(&name));
        if is_vcs_metadata(&name) || is_env_file(&name) {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn find(file: &str, contents: &[u8]) -> (tempfile::TempDir, Result<Skills, Error>) {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(file), contents).unwrap();
        let skills = Skills::find(&[dir.path().display().to_string()], &dir.path().join(".git"));
        (dir, skills)
    }

    #[test]
    fn a_skill_is_listed_however_it_was_saved_or_refused_by_name() {
        let (_dir, skills) = find("Skill.md", "\u{feff}\r\n---\r\nname: a\r\n---\r\nb".as_bytes());
        assert!(skills.unwrap().listing().unwrap().ends_with("/Skill.md\n\nname: a"));
        let error = find(MANIFEST, b"\xff\xfea\0").1.unwrap_err().to_string();
        assert!(error.ends_with("SKILL.md: it is not UTF-8 text"), "{error}");
    }

    #[test]
    fn a_skills_env_files_stay_behind() {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for name in [".env", ".env.local", ".env.example"] {
            fs::write(from.path().join(name), "A=b").unwrap();
        }
        let mut room = MAX_BYTES;
        copy_tree(from.path(), to.path(), &mut room).unwrap();
        let copied = fs::read_dir(to.path()).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(copied.collect::<Vec<_>>(), [".env.example"]);
    }

    #[test]
    fn skills_past_the_limit_are_refused() {
        let (dir, skills) = find(MANIFEST, b"a");
        fs::File::create(dir.path().join("data")).unwrap().set_len(MAX_BYTES + 1).unwrap();
        let error = skills.unwrap().copy().unwrap_err().to_string();
        assert!(error.ends_with("more than 64 MiB"), "{error}");
    }
}
