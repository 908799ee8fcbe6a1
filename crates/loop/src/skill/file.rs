//! Skills kept as folders with a `SKILL.md`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const FILE_NAME: &str = "SKILL.md";
const MAX_BYTES: u64 = 1 << 20;

/// A `SKILL.md`: front matter with a name and a description, then instructions in Markdown.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkillFile {
    /// The name in the front matter, or else the folder's.
    pub name: String,
    /// The version in the front matter.
    pub version: Option<String>,
    /// When to use it, on one line.
    pub description: String,
    /// What follows the front matter.
    pub instructions: String,
    /// The folder, against which the instructions' paths are meant.
    pub folder: PathBuf,
}

/// A skill that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the skill at {}: {cause}", path.display())]
#[non_exhaustive]
pub struct SkillFileError {
    /// The file or folder.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: io::Error,
}

impl SkillFile {
    /// Reads the `SKILL.md` of `folder`, which may be up to 1 MiB.
    pub fn read(folder: impl AsRef<Path>) -> Result<Self, SkillFileError> {
        let folder = folder.as_ref();
        let path = skill_file(folder).unwrap_or_else(|| folder.join(FILE_NAME));
        let read = || {
            let mut bytes = Vec::new();
            File::open(&path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
            if bytes.len() as u64 > MAX_BYTES {
                return Err(io::Error::other("it is larger than 1 MiB"));
            }
            let text = String::from_utf8(bytes).map_err(io::Error::other)?;
            Self::parse(&text, std::path::absolute(folder)?)
        };
        read().map_err(|cause| SkillFileError { path: path.clone(), cause })
    }

    /// The skill folders at `root`, in order of name: itself if it is one, or else those directly in
    /// it or in its `skills` folder.
    pub fn folders(root: impl AsRef<Path>) -> Result<Vec<PathBuf>, SkillFileError> {
        let root = root.as_ref();
        if skill_file(root).is_some() {
            return Ok(vec![root.to_owned()]);
        }
        let nested = root.join("skills");
        let path = if nested.is_dir() { nested } else { root.to_owned() };
        let entries = path.read_dir().map_err(|cause| SkillFileError { path, cause })?;
        let mut folders: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        folders.retain(|folder| skill_file(folder).is_some());
        folders.sort();
        Ok(folders)
    }

    fn parse(text: &str, folder: PathBuf) -> io::Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let lines: Vec<&str> = text.lines().collect();
        let is_fence = |line: &&str| line.trim_end() == "---";
        let (front, body) = match lines.split_first() {
            Some((first, rest)) if is_fence(first) => {
                let end = rest.iter().position(is_fence);
                let end =
                    end.ok_or_else(|| io::Error::other("its front matter has no closing `---`"))?;
                (&rest[..end], &rest[end + 1..])
            }
            _ => (&[][..], lines.as_slice()),
        };
        let folder_name = || folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            name: field(front, "name").unwrap_or_else(folder_name),
            version: field(front, "version"),
            description: field(front, "description").unwrap_or_default(),
            instructions: body.join("\n").trim().to_owned(),
            folder,
        })
    }

    pub(super) fn located_instructions(&self) -> String {
        let folder = self.folder.display();
        format!("{}\n\nThis skill's files are in {folder}.", self.instructions)
    }
}

fn skill_file(folder: &Path) -> Option<PathBuf> {
    let mut paths = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    paths.find(|path| {
        path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(FILE_NAME)) && path.is_file()
    })
}

/// A top-level value, folded to one line. This is not a YAML parser, since descriptions as people
/// write them often have a colon that YAML would reject.
fn field(front: &[&str], key: &str) -> Option<String> {
    let (at, first) = front.iter().enumerate().find_map(|(at, line)| {
        let (name, value) = line.split_once(':')?;
        name.trim_end().eq_ignore_ascii_case(key).then_some((at, value.trim()))
    })?;
    let opens_block = first.starts_with(['|', '>']) && first.len() <= 3;
    let continued =
        front[at + 1..].iter().take_while(|l| l.is_empty() || l.starts_with([' ', '\t']));
    let lines = (!opens_block).then_some(&first).into_iter().chain(continued);
    let value = lines.flat_map(|line| line.split_whitespace()).collect::<Vec<_>>().join(" ");
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    let value = match (inside('"'), inside('\'')) {
        (Some(inner), _) => serde_json::from_str(&value).unwrap_or_else(|_| inner.to_owned()),
        (_, Some(inner)) => inner.replace("''", "'"),
        _ => value.clone(),
    };
    Some(value).filter(|value| !value.is_empty())
}
