//! Where a task's repository comes from, and its branch there.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};

use agentcore_agent::store::Store;
use agentcore_workspace::{Id, Provider, Repo, Settings};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use url::Url;

use crate::name::digest;
use crate::{Problem, blocking};

/// A repository's path or URL. When shown, a URL loses its credentials.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Source {
    /// A directory on the machine that runs the task.
    Path(PathBuf),
    /// An `https://`, `http://` or `file://` URL.
    Url(Url),
}

impl FromStr for Source {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let is_scp_form =
            text.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
        if !text.contains("://") && !is_scp_form {
            return Ok(Self::Path(text.into()));
        }
        let url =
            Url::parse(text).ok().filter(|url| matches!(url.scheme(), "https" | "http" | "file"));
        url.map(Self::Url).ok_or_else(|| {
            Problem::new("a repository is a path, or an https://, http:// or file:// URL", None)
        })
    }
}

impl TryFrom<String> for Source {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        text.parse()
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        match source {
            Source::Path(path) => path.to_string_lossy().into_owned(),
            Source::Url(url) => url.into(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Url(url) => {
                let mut bare = url.clone();
                // A file URL refuses both, and has neither.
                let _ = (bare.set_username(""), bare.set_password(None));
                bare.fmt(f)
            }
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A repository on this machine, and the commit at which a task's branch starts in it.
#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub(crate) source: Source,
    pub(crate) repo: Repo,
    pub(crate) base: Id,
}

impl Origin {
    pub(crate) fn new(source: Source, repo: Repo, revision: Option<&str>) -> Result<Self, Problem> {
        let history = repo.history()?;
        let base =
            revision.map_or_else(|| history.head(), |name| history.resolve(name).map(Some))?;
        let base =
            base.ok_or_else(|| Problem::with(format!("{source} has no commit"), "make one"))?;
        Ok(Self { source, repo, base })
    }

    /// The directory to give a task.
    pub(crate) fn dir(&self) -> PathBuf {
        self.repo.root().join(self.repo.prefix())
    }

    /// Commits what dead processes left in their workspaces, and removes those workspaces and the spare ones.
    pub(crate) fn tidy(&self, store: &Store, git: &Settings) -> Result<(), Problem> {
        agentcore_task::recover(store, self.repo.root(), git)?;
        agentcore_task::worktrees(store, &self.repo)?.prune()?;
        Ok(())
    }
}

/// Private copies of repositories. Each is fetched once, however many tasks ask at a time.
#[derive(Debug, Default)]
pub(crate) struct Copies(Mutex<HashMap<PathBuf, Arc<OnceCell<Origin>>>>);

impl Copies {
    /// The copy of `revision` that the run in `run_dir` works in.
    pub(crate) async fn get(
        &self,
        run_dir: &Path,
        source: &Source,
        revision: Option<&str>,
        git: &Settings,
    ) -> Result<Origin, Problem> {
        let name = digest([source.to_string().as_bytes(), revision.unwrap_or_default().as_bytes()]);
        let dir = run_dir.join("repos").join(name);
        let cell = {
            let mut cells = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            cells.retain(|_, cell| Arc::strong_count(cell) > 1);
            Arc::clone(cells.entry(dir.clone()).or_default())
        };
        let (source, revision, git) = (source.clone(), revision.map(str::to_owned), git.clone());
        let fetch = move || {
            let fetched = (!dir.exists()).then(|| {
                Repo::fetch(&String::from(source.clone()), revision.as_deref(), &dir, &git)
            });
            let repo = match fetched {
                // The directory appears whole, so if it is there now, another process has won.
                Some(fetched) if fetched.is_ok() || !dir.exists() => fetched?,
                _ => Repo::discover(&dir, &git)?,
            };
            Origin::new(source, repo, None)
        };
        cell.get_or_try_init(|| blocking(fetch)).await.cloned()
    }
}
