//! How to review. These come from the user, never from the repository under review.

use std::collections::{BTreeMap, HashSet};

use agentcore_types::Usd;
use serde::de::DeserializeOwned;
use serde::de::value::{Error as ValueError, StrDeserializer};
use serde::{Deserialize, Serialize};

use crate::{Angle, Error, Severity, Size};

/// How to review. It can be read from a configuration file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// More angles. One with a built-in's name replaces it.
    pub angles: Vec<Angle>,
    /// Angles that never run.
    pub disabled: Vec<String>,
    /// The angles for a size, in place of those that list it.
    pub by_size: BTreeMap<Size, Vec<String>>,
    /// No change counts as smaller than this.
    pub min_size: Size,
    /// A fixed severity for a category of finding.
    pub pins: BTreeMap<String, Pin>,
    /// Globs of files that are generated, and so not reviewed.
    pub generated: Vec<String>,
    /// How many turns run at once.
    pub parallel: usize,
    /// The cap on all turns of a review together, across resumes.
    pub max_cost: Option<Usd>,
    /// The most diff in one prompt. A larger diff is reviewed in parts.
    pub part_bytes: usize,
    /// The most context in one prompt.
    pub context_bytes: usize,
}

/// What becomes of every finding in a category.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pin {
    /// It is left out.
    #[serde(alias = "Off", alias = "OFF")]
    Off,
    /// It gets this severity.
    #[serde(untagged)]
    To(Severity),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            angles: Vec::new(),
            disabled: Vec::new(),
            by_size: BTreeMap::new(),
            min_size: Size::Xs,
            pins: BTreeMap::new(),
            generated: Vec::new(),
            parallel: 4,
            max_cost: None,
            part_bytes: 160 << 10,
            context_bytes: 160 << 10,
        }
    }
}

impl Settings {
    /// Checks them, so that a mistake shows before anything is spent.
    pub fn validate(&self) -> Result<(), Error> {
        let invalid = |cause: String| Err(Error::Settings(cause));
        if self.parallel == 0 || self.part_bytes < 1024 {
            return invalid("parallel must be at least 1, and part_bytes at least 1024".into());
        }
        let mut seen = HashSet::from(["brief", "verify"]);
        for Angle { name, instructions, .. } in &self.angles {
            let plain = name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            if !plain || !(1..=64).contains(&name.len()) || !seen.insert(name) {
                return invalid(format!(
                    "angle {name:?} needs a name of its own, in a-z, 0-9 and _"
                ));
            }
            if instructions.trim().is_empty() {
                return invalid(format!("angle {name:?} has no instructions"));
            }
        }
        for name in self.disabled.iter().chain(self.by_size.values().flatten()) {
            self.require_angle(name)?;
        }
        crate::prepare::globs(&self.generated).map(drop)
    }

    pub(crate) fn require_angle(&self, name: &str) -> Result<(), Error> {
        let known: Vec<_> = self.all_angles().into_iter().map(|angle| angle.name).collect();
        if known.iter().any(|known| known == name) {
            return Ok(());
        }
        Err(Error::Settings(format!("there is no angle {name:?}, only {}", known.join(", "))))
    }

    pub(crate) fn all_angles(&self) -> Vec<Angle> {
        let mut angles = Angle::built_in();
        for custom in &self.angles {
            match angles.iter_mut().find(|angle| angle.name == custom.name) {
                Some(angle) => *angle = custom.clone(),
                None => angles.push(custom.clone()),
            }
        }
        angles
    }

    /// The angles that review a change of this size.
    pub fn angles_for(&self, size: Size) -> Vec<Angle> {
        let mut angles = self.all_angles();
        angles.retain(|angle| match self.by_size.get(&size) {
            _ if self.disabled.contains(&angle.name) => false,
            Some(names) => names.contains(&angle.name),
            None => angle.sizes.contains(&size),
        });
        angles
    }
}

/// Reads an enum by its name in JSON, in any letter case.
pub(crate) fn keyword<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    T::deserialize(StrDeserializer::<ValueError>::new(&text.trim().to_lowercase()))
        .map_err(|error| Error::Settings(error.to_string()))
}
