//! What is to be reviewed.

use std::path::Path;
use std::sync::Arc;

use agentcore_types::WorkRef;
use serde::{Deserialize, Serialize};

use crate::{Error, Patch, SkippedFile, Sources};

/// A patch, with all that is known about it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Change {
    /// The caller's name for it.
    pub reference: Reference,
    /// The commits that the patch lies between.
    pub revisions: Revisions,
    /// The diff.
    pub patch: Patch,
    /// Descriptions, issues and commit messages, in the order that the model reads them.
    pub context: Vec<ContextItem>,
    /// What the caller could not get, and why.
    pub not_gathered: Vec<String>,
    /// Parts of the change that the patch cannot show. The report lists them as skipped.
    pub skipped: Vec<SkippedFile>,
    /// The files around the patch. Without them, agents see the patch alone.
    pub sources: Option<Arc<dyn Sources>>,
}

/// The caller's name for a change. It comes back unchanged in the report.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reference {
    /// The identity that the change keeps from one push to the next, and any tags.
    pub work: WorkRef,
    /// Shown to people and to the model.
    pub title: String,
    /// Who made it.
    pub author: Option<String>,
    /// Where it can be seen.
    pub url: Option<String>,
    /// Which note rules apply, such as the project's name.
    pub scope: String,
    /// Anything else of the caller's.
    #[serde(skip_serializing_if = "serde_json::Value::is_null")]
    pub data: serde_json::Value,
}

/// Commit ids. One is `None` for a working copy or a patch file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revisions {
    /// The merge base.
    pub base: Option<String>,
    /// The commit that was reviewed.
    pub head: Option<String>,
}

/// A text that helps to judge the change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextItem {
    /// What sort of text it is.
    pub kind: ContextKind,
    /// Where it is from.
    pub name: String,
    /// All of it.
    pub content: String,
}

/// What sort of text a [`ContextItem`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ContextKind {
    /// A description, a discussion or a linked issue. Never left out.
    Description,
    /// A commit's message.
    Commit,
    /// The project's written rules.
    Style,
    /// Lines that call a changed function.
    Callers,
}

impl Change {
    /// A change of which only the patch is known, with its commit messages if it is mail.
    pub fn new(patch: Patch) -> Self {
        let context = (patch.messages().iter().zip(1..))
            .map(|(message, number)| ContextItem {
                kind: ContextKind::Commit,
                name: format!("mail {number}"),
                content: message.clone(),
            })
            .collect();
        Self {
            reference: Reference::default(),
            revisions: Revisions::default(),
            patch,
            context,
            not_gathered: Vec::new(),
            skipped: Vec::new(),
            sources: None,
        }
    }

    /// Adds the files around the patch.
    pub fn with_sources(self, sources: impl Sources + 'static) -> Self {
        Self { sources: Some(Arc::new(sources)), ..self }
    }

    /// Adds a description or a linked issue from a file.
    pub fn add_context_file(&mut self, path: &Path) -> Result<(), Error> {
        self.context.push(ContextItem {
            kind: ContextKind::Description,
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            content: agentcore_types::text::read_file(path).map_err(Error::at(path))?,
        });
        Ok(())
    }
}
