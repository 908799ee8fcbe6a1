//! Why a session may not start.

use std::fmt;

use serde::Serialize;

/// Why a session may not start. `Display` gives the cause and [`Refusal::remedy`] the advice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
pub struct Refusal {
    kind: RefusalKind,
    profile: Option<String>,
    cause: String,
    remedy: String,
}

/// The sorts of refusal that a caller may want to tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RefusalKind {
    /// Nothing at all was granted.
    NoGrants,
    /// A grant is malformed, or names a path that is not there.
    Invalid,
    /// The session asks for more than it was granted.
    NotGranted,
    /// The placement, or this host, cannot enforce the grants.
    Unsupported,
    /// The host is no longer as it was when the policy was verified.
    PolicyChanged,
    /// The enforcer has been released.
    Released,
}

impl Refusal {
    /// A refusal whose cause names the offending item.
    pub fn new(kind: RefusalKind, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { kind, profile: None, cause: cause.into(), remedy: remedy.into() }
    }

    /// Names the profile that was refused, unless `name` is empty.
    #[must_use]
    pub fn for_profile(mut self, name: &str) -> Self {
        self.profile = (!name.is_empty()).then(|| name.to_owned());
        self
    }

    /// Which sort of refusal this is.
    pub fn kind(&self) -> RefusalKind {
        self.kind
    }

    /// What would let the session start.
    pub fn remedy(&self) -> Option<String> {
        Some(self.remedy.clone())
    }

    pub(crate) fn invalid(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(RefusalKind::Invalid, cause, remedy)
    }

    pub(crate) fn not_granted(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(RefusalKind::NotGranted, cause, remedy)
    }

    pub(crate) fn unsupported(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(RefusalKind::Unsupported, cause, remedy)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.profile {
            Some(profile) => write!(f, "profile {profile:?}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}
