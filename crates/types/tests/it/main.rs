//! The JSON and text forms of the shared data.

use std::time::Duration;

use agentcore_types::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

#[test]
fn a_report_has_the_documented_fields_and_reads_back() {
    let ending =
        Ending::NoCapacity { message: "busy".into(), resets_at: Some(jiff::Timestamp::UNIX_EPOCH) };
    let mut report = Report::new("s1", "codex", ending, jiff::Timestamp::UNIX_EPOCH);
    report.cost_usd = Usd::from_dollars(0.0123);
    let value = serde_json::to_value(&report).unwrap();
    for (field, expected) in [
        ("type", json!("result")),
        ("version", json!(1)),
        ("ending", json!("no_capacity")),
        ("resets_at", json!("1970-01-01T00:00:00Z")),
        ("cost_usd", json!(0.0123)),
        ("usage", json!({"input": 0, "output": 0, "cache_read": 0, "cache_write": 0})),
        ("outcome", json!(null)),
        ("denied", json!([])),
    ] {
        assert_eq!(value.get(field), Some(&expected), "{field}");
    }
    assert_eq!(serde_json::from_value::<Report>(value).unwrap(), report);
}

#[test]
fn keywords_ignore_case_and_list_their_choices() {
    assert_eq!(" XHigh".parse(), Ok(Effort::ExtraHigh));
    let error = "maybe".parse::<VcsLevel>().unwrap_err();
    assert_eq!(
        error.to_string(),
        r#""maybe" is not a valid VCS level: expected one of none, read, write"#
    );
}

#[test]
fn amounts_that_are_not_money_are_refused() {
    for text in ["-1", "NaN", "inf", "", "1,5"] {
        assert!(text.parse::<Usd>().is_err(), "{text}");
    }
    assert!("1,2,3".parse::<Price>().is_err());
    assert_eq!(Usd::from_nanos(30).to_string(), "$0.000000030");
}

#[test]
fn lengths_of_time_need_a_unit() {
    assert_eq!(duration::parse("1H 30m"), Ok(Duration::from_secs(5400)));
    assert_eq!(duration::parse("2d"), Ok(Duration::from_secs(172_800)));
    for text in ["45", "0s", "-5m", "1 month"] {
        assert!(duration::parse(text).is_err(), "{text}");
    }
}

#[test]
fn outcomes_are_normalised_and_an_empty_list_accepts_nothing() {
    let valid = ValidOutcomes::Only(vec!["Fixed".into(), "blocked".into()]);
    assert_eq!(valid.accept("dev", " FIXED ").as_deref(), Ok("fixed"));
    let error = valid.accept("dev", "done").unwrap_err();
    assert_eq!(
        error.to_string(),
        r#""done" is not a valid outcome for dev: choose one of fixed, blocked"#
    );
    assert!(ValidOutcomes::Only(Vec::new()).accept("dev", "fixed").is_err());
    assert!(ValidOutcomes::Any.accept("dev", " ").is_err());
}

#[test]
fn an_mcp_entry_is_one_transport_and_names_its_variables() {
    let entry = json!({"url": "http://x/mcp", "headers": {"A": "${ONE}-${TWO}"}, "bearer_token_env_var": "TOKEN"});
    let server: McpServer = serde_json::from_value(entry).unwrap();
    assert_eq!(server.referenced_variables(), ["TOKEN", "ONE", "TWO"]);
    assert!(
        serde_json::from_value::<McpServer>(json!({"url": "http://x", "command": "y"})).is_err()
    );
    assert!(
        serde_json::from_value::<McpServer>(json!({"type": "sse", "url": "http://x"})).is_err()
    );
}

#[test]
fn a_failure_that_blames_capacity_is_no_capacity() {
    assert_eq!(Ending::from_failure("rate_limit_exceeded").name(), "no_capacity");
    assert_eq!(Ending::from_failure("invalid key").name(), "failed");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn money_survives_json(nanos in 0..1_000_000_000_000_000_u64) {
        let amount = Usd::from_nanos(nanos);
        prop_assert_eq!(serde_json::from_str::<Usd>(&serde_json::to_string(&amount).unwrap()).unwrap(), amount);
    }

    #[test]
    fn a_length_of_time_survives_text(millis in 1..10_000_000_000_u64) {
        let length = Duration::from_millis(millis);
        prop_assert_eq!(duration::parse(&duration::format(length)), Ok(length));
    }
}
