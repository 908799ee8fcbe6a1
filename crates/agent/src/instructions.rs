//! A project's instruction files, read on behalf of an agent whose own loading is switched off.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use agentcore_grants::Policy;

/// Instructions go into every request. Past this, the agent is told to read the file itself.
const MAX_FILE_BYTES: u64 = 256 * 1024;

/// The files called `names` in the working directory and those above it, outermost first, as a section for the
/// system prompt. Only what the session could read itself is read, so a link cannot bring in a secret.
pub(crate) fn gather(policy: &Policy, names: &[&str]) -> Option<String> {
    let mut directories: Vec<&Path> = policy.working_directory().ancestors().collect();
    directories.reverse();
    let mut texts: Vec<String> = Vec::new();
    let mut section = String::new();
    for path in directories.iter().flat_map(|dir| names.iter().map(|name| dir.join(name))) {
        let Some(text) =
            read(&path, policy).filter(|text| !text.is_empty() && !texts.contains(text))
        else {
            continue;
        };
        section.push_str(&format!("\n\n## {}\n\n{text}", path.display()));
        texts.push(text);
    }
    (!texts.is_empty()).then(|| {
        format!(
            "# Instructions from the project\n\nWhere they differ, the later file holds.{section}"
        )
    })
}

pub(crate) fn read(path: &Path, policy: &Policy) -> Option<String> {
    let real = path.canonicalize().ok().filter(|real| policy.reads(path) && policy.reads(real))?;
    // The session has a `/proc` and a `/dev` of its own, whatever is granted.
    if real.starts_with("/proc") || real.starts_with("/dev") {
        return None;
    }
    text_of(&real)
}

/// An instruction file's text, as it goes into a prompt.
pub(crate) fn text_of(path: &Path) -> Option<String> {
    if path.metadata().ok().filter(|file| file.is_file())?.len() > MAX_FILE_BYTES {
        return Some("This file is too long to quote here. Read it before you begin.".into());
    }
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    if bytes.contains(&0) {
        return Some("This file is not UTF-8 text. Read it before you begin.".into());
    }
    Some(
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().replace("\r\n", "\n"),
    )
}

#[cfg(test)]
mod tests {
    use agentcore_grants::{Ask, Environment, Grants};

    use super::*;

    #[test]
    fn files_come_outermost_first_once_each_and_never_from_beyond_the_grants() {
        let dir = tempfile::tempdir().unwrap();
        let (outside, project) = (
            dir.path().canonicalize().unwrap(),
            dir.path().canonicalize().unwrap().join("project"),
        );
        let workdir = project.join("sub");
        std::fs::create_dir_all(&workdir).unwrap();
        for (path, text) in [
            (outside.join("A.md"), "secret"),
            (project.join("A.md"), "\u{feff}top\r\n"),
            (project.join("B.md"), "top"),
        ] {
            std::fs::write(path, text).unwrap();
        }
        std::fs::write(workdir.join("A.md"), "inner").unwrap();
        std::os::unix::fs::symlink(outside.join("A.md"), workdir.join("B.md")).unwrap();

        let policy =
            Grants::new().read(&project).verify(&Ask::new(&workdir), &Environment::new()).unwrap();
        let section = gather(&policy, &["A.md", "B.md"]).unwrap();
        let expected = format!("## {0}/A.md\n\ntop\n\n## {0}/sub/A.md\n\ninner", project.display());
        assert_eq!(section.split_once("holds.\n\n").unwrap().1, expected);
    }
}
