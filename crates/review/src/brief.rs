//! The neutral account of a change that all angles share.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Size;
use crate::answer::{Unusable, list, object_with, text};

/// What a change is meant to do, and the rules that it is held to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Brief {
    /// What the change does.
    pub summary: String,
    /// How much review it needs.
    pub size: Size,
    /// Promises that can be checked.
    pub acceptance_criteria: Vec<Statement>,
    /// The project's written rules that bear on it.
    pub style_rules: Vec<Statement>,
    /// The parts of the project that it touches.
    pub touched_areas: Vec<Area>,
}

/// A promise or a rule.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Statement {
    /// What it says.
    pub text: String,
    /// Where it is written.
    pub source: Option<String>,
}

/// A part of the project.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Area {
    /// What it is called.
    pub name: String,
    /// Its files or directories.
    pub paths: Vec<String>,
    /// What changes there.
    pub summary: Option<String>,
}

impl Brief {
    pub(crate) fn read(answer: &str) -> Result<Self, Unusable> {
        let object = object_with("summary", answer)?;
        let form = |flaw: &str| Unusable::Form(flaw.to_owned());
        let statement = |entry: &Value| {
            let said = text(entry).or_else(|| text(&entry["text"]))?;
            Some(Statement { text: said, source: text(&entry["source"]) })
        };
        let area = |entry: &Value| {
            let paths = list(&entry["paths"]).iter().filter_map(text).collect();
            Some(Area { name: text(&entry["name"])?, paths, summary: text(&entry["summary"]) })
        };
        let statements = |key: &str| list(&object[key]).iter().filter_map(statement).collect();
        Ok(Self {
            summary: text(&object["summary"]).ok_or_else(|| form("\"summary\" is empty"))?,
            size: (object["size"].as_str().and_then(|size| size.parse().ok()))
                .ok_or_else(|| form("\"size\" is not one of xs, s, m, l and xl"))?,
            acceptance_criteria: statements("acceptance_criteria"),
            style_rules: statements("style_rules"),
            touched_areas: list(&object["touched_areas"]).iter().filter_map(area).collect(),
        })
    }
}
