//! Turning a provider's error, in whatever shape, into a [`ModelError`].

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde_json::Value;

use super::json::Lenient;
use crate::{ErrorClass, ModelError};

// All of these are matched against the codes and the message together, in lower case.
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "usage_limit_reached",
    "usage_not_included",
    "usagelimiterror",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "credit balance is too low",
    "insufficient balance",
    "reached your specified api usage limits",
    "<1308>",
];
const THROTTLED: &[&str] =
    &["throttl", "rate_limit", "rate limit", "too many requests", "resource_exhausted"];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "request_too_large",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "exceeds the context window",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
    "reduce the length of the messages",
    "maximum context length",
    "longer than the model's context length",
    "exceeds the limit of",
    "context window exceeds limit",
    "exceeded model token limit",
    "range of input length",
    "available context size",
];
const OVERLOADED: &[&str] = &["overloaded", "<unavailable>", "serviceunavailable", "slow_down"];
const UNAUTHORISED: &[&str] = &[
    "authentication_error",
    "permission_error",
    "permission_denied",
    "unauthenticated",
    "accessdenied",
    "invalid_api_key",
    "api key not valid",
];
const REJECTED: &[&str] = &[
    "<invalid_",
    "invalid_request",
    "validationexception",
    "not_found",
    "policy",
    "content_filter",
];

impl ModelError {
    /// Classifies a response that is not a success. `now` turns delays into times and back.
    pub fn from_http(status: StatusCode, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Self {
        let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
        let document = serde_json::from_slice(body).unwrap_or(Value::Null);
        let mut report = Report::read(&document);
        report
            .codes
            .extend(header("x-amzn-errortype").and_then(|t| t.split(':').next()).map(Into::into));
        if report.message.is_empty() {
            report.message = match String::from_utf8_lossy(body).trim() {
                "" => status.canonical_reason().unwrap_or("the request failed").to_owned(),
                text => text.to_owned(),
            };
        }
        let mut error = report.classify(Some(status.as_u16()));
        error.status = Some(status.as_u16());
        if let Some(verdict) = header("x-should-retry").and_then(|v| v.parse().ok()) {
            error.retryable = verdict;
        }
        error.retry_after = asked_delay(header, now).or(error.retry_after);
        if error.is_capacity() {
            let after = |delay: Duration| now.checked_add(delay).ok();
            error.resets_at = (error.resets_at)
                .or_else(|| unix_time(header("anthropic-ratelimit-unified-reset")?.parse().ok()?))
                .or_else(|| after(seconds(report.detail["resets_in_seconds"].as_f64()?)?))
                .or_else(|| after(error.retry_after?));
        }
        error
    }
}

/// Classifies an error that arrived inside a successful response. `code` is the one that the
/// framing gave it, or empty.
pub(super) fn in_stream(code: &str, document: &Value) -> ModelError {
    let mut report = Report::read(document);
    report.codes.extend((!code.is_empty()).then(|| code.to_owned()));
    if report.message.is_empty() {
        "the provider reported an error in mid-reply".clone_into(&mut report.message);
    }
    let status = report.detail["code"].as_u64().filter(|code| (400..600).contains(code));
    report.classify(status.map(|status| status as u16))
}

struct Report<'a> {
    detail: &'a Value,
    message: String,
    /// The most specific comes first.
    codes: Vec<String>,
}

impl<'a> Report<'a> {
    fn read(document: &'a Value) -> Self {
        let document = document.items().first().unwrap_or(document);
        let detail = document.get("error").filter(|e| e.is_object()).unwrap_or(document);
        let message = ["message", "Message", "errorMessage", "detail", "error"]
            .into_iter()
            .find_map(|key| detail[key].nonempty());
        let codes =
            ["code", "status", "type", "__type"].into_iter().filter_map(|key| match &detail[key] {
                Value::String(code) if !matches!(code.as_str(), "" | "error") => Some(code.clone()),
                // A smaller number only repeats the HTTP status.
                Value::Number(code) if code.as_u64() >= Some(600) => Some(code.to_string()),
                _ => None,
            });
        Self { detail, message: message.unwrap_or_default().to_owned(), codes: codes.collect() }
    }

    fn classify(&self, status: Option<u16>) -> ModelError {
        let words = format!("<{}> {}", self.codes.join("> <"), self.message).to_ascii_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let class = match status {
            Some(401) => ErrorClass::Auth,
            Some(402) => ErrorClass::QuotaExhausted,
            _ if says(QUOTA) => ErrorClass::QuotaExhausted,
            Some(429) => ErrorClass::RateLimited,
            Some(413) => ErrorClass::ContextOverflow,
            // Before overflow, since Bedrock's throttling also speaks of too many tokens.
            _ if says(THROTTLED) => ErrorClass::RateLimited,
            _ if says(OVERFLOW) => ErrorClass::ContextOverflow,
            Some(403) => ErrorClass::Auth,
            Some(503 | 529) => ErrorClass::Overloaded,
            None | Some(500..) if says(OVERLOADED) => ErrorClass::Overloaded,
            Some(408 | 409 | 425 | 500..) => ErrorClass::Server,
            _ if says(UNAUTHORISED) => ErrorClass::Auth,
            Some(..=399) => ErrorClass::Protocol,
            Some(_) => ErrorClass::InvalidRequest,
            None if says(REJECTED) => ErrorClass::InvalidRequest,
            None => ErrorClass::Server,
        };
        let mut error = ModelError::new(class, self.message.as_str());
        error.code =
            self.codes.first().map(|code| code[..code.floor_char_boundary(128)].to_owned());
        error.resets_at = self.detail["resets_at"].as_i64().and_then(unix_time);
        error.retry_after = self.detail["details"].items().iter().find_map(|detail| {
            seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok()?)
        });
        error
    }
}

fn asked_delay<'a>(header: impl Fn(&str) -> Option<&'a str>, now: Timestamp) -> Option<Duration> {
    if let Some(millis) = header("retry-after-ms").and_then(|text| text.parse::<f64>().ok()) {
        return seconds(millis / 1000.0);
    }
    let text = header("retry-after")?;
    if let Ok(number) = text.parse() {
        return seconds(number);
    }
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(now.duration_until(time).try_into().unwrap_or_default())
}

fn seconds(number: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number).ok()
}

fn unix_time(seconds: i64) -> Option<Timestamp> {
    Timestamp::from_second(seconds).ok()
}
