//! Telling requests apart without relying on their bytes, which differ in every run.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::model::dialect::Dialect;
use crate::model::json::{self, BadBody, Object};
use crate::model::redact::Secrets;
use crate::model::shape::Shaped;

/// How much of a request's newest input is kept, from its end.
const LATEST_BYTES: usize = 4096;

/// What a recording keeps of a request. Keeping all of each would grow with the square of the session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cue {
    /// The last word of the path, such as `messages` or `streamGenerateContent`.
    call: String,
    stream: bool,
    pub(super) tools: bool,
    model: Option<String>,
    /// How many items of the history the model wrote.
    depth: usize,
    /// The end of what follows the last of those.
    latest: String,
}

impl Cue {
    pub(crate) fn new(dialect: Dialect, path: &str, request: &Shaped) -> Self {
        let mut cue = Self {
            call: path.rsplit(['/', ':']).next().unwrap_or_default().to_owned(),
            stream: false,
            tools: request.offers_tools,
            model: request.model.clone(),
            depth: 0,
            latest: String::new(),
        };
        // A request without a readable history is still told apart by the fields above.
        let _ = cue.read_history(dialect, str::from_utf8(&request.body).unwrap_or_default());
        cue
    }

    fn read_history(&mut self, dialect: Dialect, body: &str) -> Result<(), BadBody> {
        let body = Object::parse(body)?.unwrap_or_default();
        self.stream = body.typed("stream")?.unwrap_or(false);
        let context = Object::parse(body.get("context")?.unwrap_or_default())?;
        let holder = context.as_ref().filter(|_| dialect == Dialect::Pi).unwrap_or(&body);
        let history = holder.get(dialect.history())?.unwrap_or_default();
        let items = if history.starts_with('"') { vec![history] } else { json::items(history)? };
        let mut newest = 0;
        for (at, item) in items.iter().enumerate() {
            let item = Object::parse(item)?.unwrap_or_default();
            if matches!(item.text("role")?.as_deref(), Some("assistant" | "model"))
                || item.text("type")?.is_some_and(|kind| kind.ends_with("_call"))
            {
                self.depth += 1;
                newest = at + 1;
            }
        }
        self.latest = items[newest..].join(",");
        Ok(())
    }

    /// Hides `secrets`, and only then shortens, so that no end of one is left.
    pub(crate) fn scrubbed(mut self, secrets: &Secrets) -> Self {
        let end = |text: &str, bytes: usize| {
            text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..].to_owned()
        };
        self.latest =
            end(&secrets.mask_message(&end(&self.latest, 2 * LATEST_BYTES)), LATEST_BYTES);
        self
    }

    /// Whether a reply to `other` is in a form that this request's sender can use.
    pub(crate) fn is_answerable_by(&self, other: &Self) -> bool {
        (&self.call, self.stream, self.tools) == (&other.call, other.stream, other.tools)
    }

    /// Orders recorded requests by how far into their conversation they are, nearest to this one first.
    pub(crate) fn distance(&self, other: &Self) -> (usize, bool) {
        (self.depth.abs_diff(other.depth), self.model != other.model)
    }

    /// The share of words that the two have in common, in thousandths. Ids, dates and paths that have
    /// changed count against every candidate alike, while the model's own call ids single one out.
    pub(crate) fn likeness(&self, other: &Self) -> usize {
        let (ours, theirs) = (self.words(), other.words());
        1000 * ours.intersection(&theirs).count() / ours.union(&theirs).count().max(1)
    }

    fn words(&self) -> HashSet<&str> {
        self.latest.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect()
    }
}
