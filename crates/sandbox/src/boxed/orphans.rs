//! Finding the boxes of sessions from outside.

use std::path::{Path, PathBuf};

use agentcore_grants::Environment;
use serde::Serialize;

use super::{Client, Stage};
use crate::{Error, sbx};

/// A session's container or Docker Sandbox.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct FoundBox {
    /// The session's directory, which may have been deleted.
    pub session: PathBuf,
    /// Which sort it is.
    pub kind: BoxKind,
    /// Its name.
    pub name: String,
    /// Whether the process that made it has gone.
    pub is_orphan: bool,
    #[serde(skip)]
    stage: PathBuf,
    #[serde(skip)]
    client: Option<Client>,
}

/// The sorts of box.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BoxKind {
    /// One of Docker's or Podman's.
    Container,
    /// A Docker Sandbox.
    Sbx,
}

/// The boxes of the sessions in `sessions`, each of which is a directory in it. An empty path has none.
///
/// Containers are found by their label, in each of Docker and Podman that is on the `PATH` of `host` and answers.
/// Docker Sandboxes are found by the records in the sessions' directories.
pub async fn find_boxes(sessions: &Path, host: &Environment) -> Vec<FoundBox> {
    let Ok(sessions) = sessions.canonicalize() else { return Vec::new() };
    let mut found = Vec::new();
    let mut add = |kind, name: String, stage: PathBuf, client| {
        let session = stage.parent().filter(|session| session.parent() == Some(&sessions));
        // `docker` may be another name for Podman.
        let is_new = !found.iter().any(|known: &FoundBox| known.name == name);
        if let Some(session) = session.filter(|_| is_new).map(Path::to_owned) {
            let is_orphan = !Stage::is_held(&stage);
            found.push(FoundBox { session, kind, name, is_orphan, stage, client });
        }
    };
    #[cfg(target_os = "linux")]
    for (client, name, stage) in crate::container::labelled(host).await {
        add(BoxKind::Container, name, stage, Some(client));
    }
    for (name, stage) in sbx::recorded(&sessions) {
        add(BoxKind::Sbx, name, stage, sbx::client(host).ok());
    }
    found
}

impl FoundBox {
    /// Removes it, orphan or not. That it has already gone is no error. After a failure it can be found again.
    pub async fn remove(&self) -> Result<(), Error> {
        let client = self.client.as_ref().ok_or_else(sbx::not_installed)?;
        let (name, action) = (self.name.as_str(), format!("remove {}", self.name));
        let (removal, listing): (&[&str], &[&str]) = match self.kind {
            BoxKind::Container => {
                (&["rm", "--force", "--volumes", name], &["ps", "--all", "--format={{.Names}}"])
            }
            BoxKind::Sbx => {
                sbx::revoke_recorded(client, &self.stage).await;
                (&["rm", "--force", name], &["ls"])
            }
        };
        if let Err(error) = client.run(&action, Client::BRIEF, removal).await
            && client.run(&action, Client::BRIEF, listing).await?.contains(name)
        {
            return Err(error);
        }
        let is_stage =
            self.stage.file_name().is_some_and(|n| n.to_string_lossy().starts_with(Stage::PREFIX));
        if self.is_orphan && is_stage {
            // Whoever else was removing it may have been first.
            let _ = std::fs::remove_dir_all(&self.stage);
        }
        Ok(())
    }
}
