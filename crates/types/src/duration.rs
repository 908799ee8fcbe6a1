//! Lengths of time as people write them: `90s`, `45m`, `1h 30m`.

use std::time::Duration;

use jiff::fmt::friendly::{SpanParser, SpanPrinter};

use crate::ParseError;

/// Parses a length of time. It needs a unit, and must not be zero.
pub fn parse(text: &str) -> Result<Duration, ParseError> {
    let span = SpanParser::new().parse_span(text.trim().to_ascii_lowercase()).ok();
    span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| {
            ParseError::new(
                "length of time",
                text,
                "a number above zero with a unit, such as 90s, 45m or 2h",
            )
        })
}

/// Writes a length of time in the form that [`parse`] reads.
pub fn format(duration: Duration) -> String {
    SpanPrinter::new().unsigned_duration_to_string(&duration)
}

/// For `#[serde(with)]` on an `Option<Duration>`.
pub mod optional {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// Writes it with [`format`](super::format).
    pub fn serialize<S: Serializer>(
        duration: &Option<Duration>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        duration.map(super::format).serialize(serializer)
    }

    /// Reads it with [`parse`](super::parse).
    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Duration>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.as_deref().map(super::parse).transpose().map_err(serde::de::Error::custom)
    }
}
