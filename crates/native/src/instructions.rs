//! What the model is told before the first message: the system prompt, `AGENTS.md` and skills.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use agentcore_loop::SkillFile;

use crate::{Error, Settings, structured};

const SYSTEM_PROMPT: &str = include_str!("system_prompt.md");
/// In each folder, the first of these that exists is read.
const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const PROJECT_SKILL_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];
const MAX_INSTRUCTION_BYTES: usize = 64 << 10;

pub(crate) struct Instructions {
    pub(crate) system: String,
    pub(crate) project_skills: Vec<SkillFile>,
    /// What of the project's could not be used. It does not stop the session.
    pub(crate) notices: Vec<String>,
}

impl Instructions {
    /// `cwd` has its links resolved.
    pub(crate) fn gather(settings: &Settings, cwd: &Path) -> Self {
        let system = settings.system_prompt.clone().unwrap_or_else(|| {
            let (os, today) = (std::env::consts::OS, jiff::Timestamp::now().strftime("%F"));
            format!(
                "{SYSTEM_PROMPT}\n# Environment\n\n\
                 Working directory: {cwd:?}\nSystem: {os}\nDate: {today} (UTC)"
            )
        });
        let mut gathered = Self { system, project_skills: Vec::new(), notices: Vec::new() };
        if settings.project_instructions {
            let is_root = |dir: &&Path| [".git", ".jj"].iter().any(|name| dir.join(name).exists());
            let root = cwd.ancestors().find(is_root).unwrap_or(cwd);
            let nearest_first: Vec<_> =
                cwd.ancestors().filter(|dir| dir.starts_with(root)).collect();
            nearest_first.iter().rev().for_each(|folder| gathered.add_instructions(root, folder));
            nearest_first.iter().for_each(|folder| gathered.add_skills(root, folder));
        }
        let schema = settings.output_schema.as_ref().map(structured::instructions);
        for section in settings.append_system_prompt.iter().chain(&schema) {
            gathered.append(section);
        }
        gathered
    }

    fn append(&mut self, section: &str) {
        self.system.extend(["\n\n", section]);
    }

    fn add_instructions(&mut self, root: &Path, folder: &Path) {
        let Some(path) = INSTRUCTION_FILES.iter().find_map(|name| find(folder, name)) else {
            return;
        };
        let mut bytes = Vec::new();
        let read = inside(root, &path)
            .and_then(File::open)
            .and_then(|file| file.take(MAX_INSTRUCTION_BYTES as u64 + 1).read_to_end(&mut bytes));
        if let Err(cause) = read {
            return self.notices.push(format!("{path:?} was not read: {cause}"));
        }
        if bytes.len() > MAX_INSTRUCTION_BYTES {
            self.notices.push(format!("only the first 64 KiB of {path:?} reach the model"));
        }
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        self.append(&format!(
            "# Project instructions from {path:?}\n\n\
             They hold for that folder and those below it, unless the user says otherwise. \
             A deeper folder may have its own, which then come first.\n\n{}",
            text.trim_start_matches('\u{feff}').trim()
        ));
    }

    fn add_skills(&mut self, root: &Path, folder: &Path) {
        let collections = PROJECT_SKILL_FOLDERS.iter().map(|name| folder.join(name));
        for skill in collections.flat_map(SkillFile::folders).flatten() {
            let file = find(&skill, "SKILL.md").unwrap_or_else(|| skill.clone());
            match inside(root, &file).map(|_| SkillFile::read(&skill)) {
                Ok(Ok(skill)) => self.project_skills.push(skill),
                Ok(Err(error)) => self.notices.push(error.to_string()),
                Err(cause) => self.notices.push(format!("{file:?} was not read: {cause}")),
            }
        }
    }
}

/// The skills that the launcher named. Unlike a project's, they must all be there.
pub(crate) fn given_skills(settings: &Settings) -> Result<Vec<SkillFile>, Error> {
    let mut skills = Vec::new();
    for root in &settings.skill_dirs {
        let folders = SkillFile::folders(root)?;
        if folders.is_empty() {
            return Err(Error::Settings(format!(
                "{root:?} holds no SKILL.md, nor a folder with one"
            )));
        }
        for folder in folders {
            skills.push(SkillFile::read(folder)?);
        }
    }
    Ok(skills)
}

/// The regular file of this name in any letter case.
fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    let entries = folder.read_dir().ok()?.flatten();
    let named = entries.filter(|entry| entry.file_name().eq_ignore_ascii_case(name));
    named.map(|entry| entry.path()).filter(|path| path.is_file()).min()
}

/// A repository must not be able to put a file from elsewhere into the prompt with a link.
fn inside(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let real = Some(path.canonicalize()?).filter(|real| real.starts_with(root));
    real.ok_or_else(|| io::Error::other("it is a link that leads out of the project"))
}
