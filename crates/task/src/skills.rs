//! Skills that come from git repositories, and the cache of their files.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentcore_agent::store::Store;
use agentcore_types::{ParseError, Profile, duration};
use agentcore_workspace::{Repo, Settings};
use sha2::{Digest, Sha256};

use crate::Error;

/// Holds the id of the commit in use. Its age is that of the last fetch.
const CURRENT: &str = "current";

/// When a skill that is in the cache is fetched again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refresh {
    /// The first fetch stands.
    #[default]
    Never,
    /// When the last fetch is at least this old.
    After(Duration),
}

impl std::str::FromStr for Refresh {
    type Err = ParseError;

    /// `never`, `always`, or an age such as `12h`.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.to_ascii_lowercase().as_str() {
            "never" => Ok(Self::Never),
            "always" => Ok(Self::After(Duration::ZERO)),
            age => duration::parse(age).map(Self::After),
        }
    }
}

/// Turns references of the form `URL[@REF][#DIR]` into folders.
///
/// The files of each commit are written once and never changed, so sessions can read them while others refresh.
#[derive(Debug, Clone)]
pub struct SkillCache {
    dir: PathBuf,
    refresh: Refresh,
}

#[derive(Debug, PartialEq)]
struct Reference<'a> {
    url: &'a str,
    name: Option<&'a str>,
    subdirectory: &'a str,
}

impl<'a> Reference<'a> {
    fn parse(text: &'a str) -> Self {
        let (source, subdirectory) = text.split_once('#').unwrap_or((text, ""));
        // An earlier `@` belongs to the URL's user name.
        let last = source.rfind(['/', ':']).unwrap_or(0);
        let at = source[last..].find('@').map(|at| last + at);
        Self {
            url: &source[..at.unwrap_or(source.len())],
            name: at.map(|at| &source[at + 1..]),
            subdirectory,
        }
    }

    /// The repository's name, which a skill at its top is known by.
    fn stem(&self) -> String {
        let last = self.url.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
        let name = last.trim_end_matches(".git").chars().take(64);
        let name: String =
            name.map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' }).collect();
        if name.is_empty() { "skill".into() } else { name }
    }
}

impl SkillCache {
    /// The cache in `store`.
    pub fn new(store: &Store) -> Self {
        Self { dir: store.root().join("skills"), refresh: Refresh::Never }
    }

    /// Sets when a skill is fetched again. If that fetch fails, the copy in the cache is used.
    pub fn refresh(self, refresh: Refresh) -> Self {
        Self { refresh, ..self }
    }

    /// Replaces each skill of `profiles` that is not a local folder with its folder in the cache. It blocks.
    pub fn resolve<'a>(
        &self,
        profiles: impl IntoIterator<Item = &'a mut Profile>,
        git: &Settings,
    ) -> Result<(), Error> {
        let mut folders = HashMap::new();
        let skills = profiles.into_iter().flat_map(|profile| &mut profile.skills);
        // A plain path that is missing is left for the runner to name.
        for skill in
            skills.filter(|skill| skill.contains([':', '@', '#']) && !Path::new(skill).is_dir())
        {
            if !folders.contains_key(skill) {
                let folder = self.folder(&Reference::parse(skill), git);
                let folder = folder.map_err(|cause| Error::Skill {
                    reference: without_credentials(skill),
                    cause,
                })?;
                folders.insert(skill.clone(), folder.to_string_lossy().into_owned());
            }
            *skill = folders[skill].clone();
        }
        Ok(())
    }

    fn folder(&self, reference: &Reference<'_>, git: &Settings) -> Result<PathBuf, String> {
        let top = self.files(reference, git).map_err(|error| error.to_string())?;
        let folder = top.join(reference.subdirectory).canonicalize().ok();
        folder
            .filter(|folder| folder.starts_with(&top) && folder.is_dir())
            .ok_or_else(|| format!("the repository has no directory {:?}", reference.subdirectory))
    }

    fn files(&self, reference: &Reference<'_>, git: &Settings) -> Result<PathBuf, Error> {
        let mut private = fs::DirBuilder::new();
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700).recursive(true);
        let cache = private
            .create(&self.dir)
            .and_then(|()| self.dir.canonicalize())
            .map_err(Error::at(&self.dir))?;
        // The same relative path names another repository from another directory.
        let source =
            Path::new(reference.url).canonicalize().unwrap_or_else(|_| reference.url.into());
        let digest = Sha256::digest(format!("{source:?}@{:?}", reference.name));
        let entry = cache.join(format!("{}-{}", reference.stem(), hex::encode(&digest[..8])));
        let lock =
            File::create(entry.with_extension("lock")).and_then(|file| file.lock().map(|()| file));
        let _turn = lock.map_err(Error::at(&entry))?;

        let files_of = |commit: String| entry.join(commit).join(reference.stem());
        let cached = fs::read_to_string(entry.join(CURRENT))
            .ok()
            .map(files_of)
            .filter(|files| files.is_dir());
        match cached {
            Some(files) if !self.is_due(&entry.join(CURRENT)) => Ok(files),
            cached => fetch(reference, &entry, git).map(files_of).or_else(|error| {
                tracing::warn!(skill = reference.stem(), %error, "the skill could not be fetched");
                cached.ok_or(error)
            }),
        }
    }

    fn is_due(&self, stamp: &Path) -> bool {
        let Refresh::After(most) = self.refresh else { return false };
        let age = stamp
            .metadata()
            .and_then(|stamp| stamp.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        age.is_none_or(|age| age >= most)
    }
}

/// Puts the files of the reference's commit under `entry`, and returns the commit's id.
fn fetch(reference: &Reference<'_>, entry: &Path, git: &Settings) -> Result<String, Error> {
    let staging =
        tempfile::tempdir_in(entry.parent().unwrap_or(entry)).map_err(Error::at(entry))?;
    let history =
        Repo::fetch(reference.url, reference.name, &staging.path().join("git"), git)?.history()?;
    let commit = history.resolve("HEAD")?;
    let (staged, target) = (staging.path().join("files"), entry.join(commit.to_string()));
    if !target.is_dir() {
        history.export(commit, &staged.join(reference.stem()))?;
        fs::create_dir_all(entry)
            .and_then(|()| fs::rename(staged, target))
            .map_err(Error::at(entry))?;
    }
    let stamp = staging.path().join(CURRENT);
    fs::write(&stamp, commit.to_string())
        .and_then(|()| fs::rename(stamp, entry.join(CURRENT)))
        .map_err(Error::at(entry))?;
    Ok(commit.to_string())
}

fn without_credentials(reference: &str) -> String {
    let Some((scheme, rest)) = reference.split_once("://") else { return reference.to_owned() };
    let authority = &rest[..rest.find('/').unwrap_or(rest.len())];
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_at_sign_counts_only_after_the_last_separator() {
        for (text, url, name, subdirectory) in [
            ("https://h/a/b.git@v1#x/y", "https://h/a/b.git", Some("v1"), "x/y"),
            ("https://me:key@h/a/b", "https://me:key@h/a/b", None, ""),
            ("git@h:b#x@y", "git@h:b", None, "x@y"),
        ] {
            assert_eq!(Reference::parse(text), Reference { url, name, subdirectory });
            assert_eq!(Reference::parse(text).stem(), "b");
        }
        assert_eq!(without_credentials("https://me:key@h/a@v1"), "https://h/a@v1");
    }
}
