//! What a mechanism says that it holds.

use std::fmt;

use agentcore_grants::Placement;
use serde::Serialize;

use crate::Mechanism;

/// What enforces each part of a policy on this host, and what is not held.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Declaration {
    /// The placement that was asked for.
    pub placement: Placement,
    /// What provides it here.
    pub mechanism: Mechanism,
    /// One entry for each area.
    pub parts: Vec<Part>,
    /// Exceptions within the areas that are held, a sentence each.
    pub limits: Vec<String>,
}

impl Declaration {
    /// Whether anything enforces `area`.
    pub fn holds(&self, area: Area) -> bool {
        self.parts.iter().any(|part| part.area == area && part.enforced_by.is_some())
    }

    /// All that is not held, a sentence each: whole areas, then the limits.
    pub fn not_held(&self) -> Vec<String> {
        let open = self.parts.iter().filter(|part| part.enforced_by.is_none());
        let open = open.map(|part| format!("Nothing holds the session's {}.", part.area));
        open.chain(self.limits.iter().cloned()).collect()
    }
}

/// One area, and what enforces it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// The area.
    pub area: Area,
    /// What enforces it, if anything does.
    pub enforced_by: Option<String>,
}

impl Part {
    pub(crate) fn held(area: Area, by: impl Into<String>) -> Self {
        Self { area, enforced_by: Some(by.into()) }
    }

    pub(crate) fn open(area: Area) -> Self {
        Self { area, enforced_by: None }
    }
}

/// The areas in which a session is held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Area {
    /// It reads and writes only its mounts.
    Files,
    /// It does not get a repository's own metadata.
    VersionControl,
    /// It reaches only its own loopback and the listeners on it.
    Network,
    /// It cannot see or signal the host's processes, or read their environment.
    Processes,
    /// It cannot use kernel interfaces that lead around the rest.
    SystemCalls,
    /// None of its processes outlives it.
    Lifetime,
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Files => "files",
            Self::VersionControl => "version control",
            Self::Network => "network",
            Self::Processes => "processes",
            Self::SystemCalls => "system calls",
            Self::Lifetime => "lifetime",
        })
    }
}
