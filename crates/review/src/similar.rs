//! Whether two texts say the same thing.

use std::collections::HashSet;

/// A finding's words.
#[derive(Debug, Clone, Copy)]
pub struct Wording<'a> {
    /// The first line.
    pub title: &'a str,
    /// The rest, which may be empty.
    pub body: &'a str,
}

impl<'a> From<&'a str> for Wording<'a> {
    fn from(title: &'a str) -> Self {
        Self { title, body: "" }
    }
}

/// Decides which findings merge and which rules match. It must be symmetric and deterministic.
pub trait Comparator: Send + Sync {
    /// Whether they say the same thing.
    fn alike(&self, a: Wording<'_>, b: Wording<'_>) -> bool;
}

/// The default: the Dice coefficient of the word sets, weighted 0.7 to titles and 0.3 to bodies,
/// is at least one half.
#[derive(Debug, Clone, Copy, Default)]
pub struct WordOverlap;

const STOP_WORDS: [&str; 25] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "for", "from", "in", "is", "it", "its", "not",
    "of", "on", "or", "that", "the", "this", "to", "when", "with", "",
];

impl Comparator for WordOverlap {
    fn alike(&self, a: Wording<'_>, b: Wording<'_>) -> bool {
        let title = dice(a.title, b.title);
        if a.body.is_empty() || b.body.is_empty() {
            return title >= 0.5;
        }
        let reaches = |body: f64| 0.7 * title + 0.3 * body >= 0.5 - f64::EPSILON;
        reaches(1.0) && reaches(dice(a.body, b.body))
    }
}

fn dice(a: &str, b: &str) -> f64 {
    let lowercase = [a.to_lowercase(), b.to_lowercase()];
    let [a, b] = lowercase.each_ref().map(|text| {
        let words = text.split(|c: char| !c.is_alphanumeric());
        words.filter(|word| !STOP_WORDS.contains(word)).collect::<HashSet<_>>()
    });
    2.0 * a.intersection(&b).count() as f64 / (a.len() + b.len()).max(1) as f64
}
