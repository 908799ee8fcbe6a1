//! Reading what a model wrote: lenient about form, and never taking silence for "no findings".

use serde_json::Value;

use crate::patch::Side;
use crate::{Evidence, Finding, Lines, Severity};

/// Why an answer is of no use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Unusable {
    /// It is in the wrong form, which one more turn may mend.
    Form(String),
    /// The model says that it could not read its input.
    Unreadable(String),
}

/// An angle's findings, before any check.
#[derive(Debug, Default)]
pub(crate) struct Claims {
    pub(crate) findings: Vec<Finding>,
    /// Entries of the list that were not findings.
    pub(crate) malformed: usize,
}

/// The one JSON object in `answer` that has `key`, whatever prose or fences surround it.
pub(crate) fn object_with(key: &str, answer: &str) -> Result<Value, Unusable> {
    let form = |flaw: String| Err(Unusable::Form(flaw));
    let quoted_key = format!("\"{key}\"");
    let (mut found, mut rest) = (None, answer);
    while let Some(at) = rest.find('{') {
        rest = &rest[at..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        match values.next() {
            Some(Ok(object)) => {
                rest = &rest[values.byte_offset()..];
                if let Some(why) = unreadable(&object["unreadable"]) {
                    return Err(Unusable::Unreadable(why));
                }
                // Choosing between two answers could choose an empty example over the real one.
                if object.get(key).is_some() {
                    if found.as_ref().is_some_and(|earlier| *earlier != object) {
                        return form(format!("it has more than one object with {quoted_key}"));
                    }
                    found = Some(object);
                }
            }
            Some(Err(error)) if rest[1..].trim_start().starts_with(&quoted_key) => {
                return form(format!("its JSON is invalid: {error}"));
            }
            _ => rest = &rest[1..],
        }
    }
    found.map_or_else(|| form(format!("it has no JSON object with {quoted_key}")), Ok)
}

fn unreadable(value: &Value) -> Option<String> {
    match value {
        Value::Null | Value::Bool(false) => None,
        Value::String(_) => text(value),
        _ => Some("no reason was given".into()),
    }
}

pub(crate) fn claims(answer: &str) -> Result<Claims, Unusable> {
    let object = object_with("findings", answer)?;
    let entries = object["findings"].as_array();
    let entries = entries.ok_or_else(|| Unusable::Form("\"findings\" is not a list".into()))?;
    let findings: Vec<_> = entries.iter().filter_map(finding).collect();
    if findings.is_empty() && !entries.is_empty() {
        return Err(Unusable::Form("no finding has a title or a body".into()));
    }
    Ok(Claims { malformed: entries.len() - findings.len(), findings })
}

pub(crate) fn finding(entry: &Value) -> Option<Finding> {
    let body = text(&entry["body"]).unwrap_or_default();
    let title = text(&entry["title"]).or_else(|| body.lines().next().map(str::to_owned))?;
    let file = text(&entry["file"]);
    let is_old = text(&entry["side"]).is_some_and(|side| side.eq_ignore_ascii_case("old"));
    Some(Finding {
        category: one_line(&text(&entry["category"]).unwrap_or("general".into()).to_lowercase()),
        severity: severity(&text(&entry["severity"]).unwrap_or_default()),
        lines: file.as_ref().and(lines(&entry["lines"]).or_else(|| lines(&entry["line"]))),
        side: if is_old && file.is_some() { Side::Old } else { Side::New },
        title: one_line(&title),
        body,
        // Indentation is part of a suggestion.
        suggestion: (entry["suggestion"].as_str().filter(|text| !text.trim().is_empty()))
            .map(|text| text.trim_end().to_owned()),
        evidence: evidence(&entry["evidence"], file.as_deref()),
        sources: list(&entry["sources"]).iter().filter_map(text).collect(),
        file,
        ..Finding::default()
    })
}

pub(crate) fn evidence(value: &Value, default_file: Option<&str>) -> Vec<Evidence> {
    let one = |entry: &Value| {
        let quote = text(entry).or_else(|| text(&entry["quote"]))?;
        Some(Evidence { file: text(&entry["file"]).or(default_file.map(str::to_owned)), quote })
    };
    list(value).iter().filter_map(one).collect()
}

/// A string that is not blank, trimmed.
pub(crate) fn text(value: &Value) -> Option<String> {
    Some(value.as_str()?.trim()).filter(|text| !text.is_empty()).map(str::to_owned)
}

/// A list, or a single value where a list belongs.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// `text` with each run of whitespace as one space.
pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn lines(value: &Value) -> Option<Lines> {
    let number = |value: &Value| match value {
        Value::String(digits) => digits.trim().parse().ok(),
        _ => u32::try_from(value.as_u64()?).ok(),
    };
    let (start, end) = match value {
        Value::Array(ends) => (number(ends.first()?)?, number(ends.last()?)?),
        Value::Object(ends) => {
            let start = number(ends.get("start")?)?;
            (start, ends.get("end").and_then(number).unwrap_or(start))
        }
        Value::String(range) if let Some((start, end)) = range.split_once('-') => {
            (start.trim().parse().ok()?, end.trim().parse().ok()?)
        }
        _ => (number(value)?, number(value)?),
    };
    (1 <= start && start <= end).then_some(Lines { start, end })
}

fn severity(word: &str) -> Severity {
    match word.to_lowercase().as_str() {
        "high" | "critical" | "blocker" | "blocking" | "severe" | "major" | "error" => {
            Severity::High
        }
        "low" | "minor" | "nit" | "nitpick" | "trivial" | "cosmetic" | "style" => Severity::Low,
        "info" | "note" | "informational" | "information" | "suggestion" | "hint" | "fyi" => {
            Severity::Info
        }
        _ => Severity::Medium,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_found_among_braces_and_backticks() {
        let answer =
            "In `fn f() {` and {x}:\n```json\n{\"findings\": [{\"title\": \"a ``` }\"}]}\n```\n}";
        assert_eq!(claims(answer).unwrap().findings[0].title, "a ``` }");
    }

    #[test]
    fn only_an_explicit_empty_list_is_clean() {
        assert!(claims(r#"{"findings": [], "unreadable": false}"#).unwrap().findings.is_empty());
        for answer in [
            "Looks good.",
            "{}",
            r#"{"findings": null}"#,
            r#"{"findings": [3]}"#,
            r#"Not {"findings": []} but {"findings": [{"title": "cut sh"#,
            r#"{"findings": [{"title": "real"}]} otherwise {"findings": []}"#,
        ] {
            assert!(matches!(claims(answer), Err(Unusable::Form(_))), "{answer}");
        }
        let admitted = claims(r#"{"findings": [], "unreadable": "no diff"}"#);
        assert_eq!(admitted.unwrap_err(), Unusable::Unreadable("no diff".into()));
    }

    #[test]
    fn a_mistyped_field_costs_only_that_field() {
        let answer = json!({"findings": [
            7,
            {"body": "First line\nmore", "severity": 3, "file": "a", "lines": [9, 2], "sources": {}},
            {"title": "t", "severity": "NIT", "category": " Bug ", "lines": 4, "side": "old"},
        ]});
        let Claims { findings, malformed } = claims(&answer.to_string()).unwrap();
        assert_eq!(
            (malformed, findings[0].title.as_str(), findings[0].lines),
            (1, "First line", None)
        );
        assert_eq!((findings[0].severity, findings[1].severity), (Severity::Medium, Severity::Low));
        assert_eq!((findings[1].lines, findings[1].side), (None, Side::New));
        assert_eq!(findings[1].category, "bug");
    }

    #[test]
    fn lines_are_read_in_every_usual_form() {
        for form in [json!([3, 5]), json!({"start": 3, "end": 5}), json!("3-5"), json!(["3", "5"])]
        {
            assert_eq!(lines(&form), Some([3, 5].into()));
        }
        for form in [json!([3]), json!(3), json!("3"), json!({"start": 3})] {
            assert_eq!(lines(&form), Some([3, 3].into()));
        }
        assert_eq!(lines(&json!([0, 2])), None);
    }
}
