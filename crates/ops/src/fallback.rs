//! Choosing a profile from a fallback chain.

use agentcore_types::Profile;

/// A place in a fallback chain.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Selected<'a> {
    /// The profile to run. It replaces the first one whole, agent included.
    pub profile: &'a Profile,
    /// Whether it is a fallback. A session of the first profile cannot be resumed with one.
    pub moved: bool,
}

/// Goes `steps` links down the chain that starts at `first`, and stays on the last link.
pub fn select_fallback<'a>(
    first: &'a Profile,
    fallbacks: &'a [Profile],
    steps: usize,
) -> Selected<'a> {
    match fallbacks[..steps.min(fallbacks.len())].last() {
        Some(profile) => Selected { profile, moved: true },
        None => Selected { profile: first, moved: false },
    }
}
