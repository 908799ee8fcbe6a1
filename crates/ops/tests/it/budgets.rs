use std::time::Duration;

use agentcore_ops::WindowState::{Crossed, Open, Reached, Released};
use agentcore_ops::{GroupBy, Ledger, RollingWindow, Spend, Streaks};
use agentcore_types::Usd;
use jiff::Timestamp;
use jiff::tz::{TimeZone, offset};
use proptest::prelude::*;

use crate::{at, entry};

const HOUR: Duration = Duration::from_secs(3600);

fn sample() -> Ledger {
    Ledger::new(harness::fixture("ledger"))
}

fn spent(nanos: u64) -> Spend {
    let mut spend = Spend::default();
    spend.cost_usd = Usd::from_nanos(nanos);
    spend
}

#[test]
fn an_unknown_cost_is_counted_but_adds_nothing() {
    let spend = sample().spend(Timestamp::MIN, Some("bug-17")).unwrap();
    assert_eq!((spend.cost_usd, spend.sessions, spend.unknown), (Usd::from_cents(42), 2, 1));
    assert!(!spend.is_over(Usd::from_cents(42)));
    assert!(spend.is_over(Usd::from_cents(41)));
}

#[test]
fn the_sample_sums_by_each_group() {
    let total = sample().spend(Timestamp::MIN, None).unwrap();
    assert_eq!((total.cost_usd, total.usage.output), (Usd::from_cents(243), 20_400));

    for (group, expected) in [
        (GroupBy::Day(TimeZone::UTC), [("2027-01-01", 2), ("2027-01-02", 1)]),
        (GroupBy::Day(TimeZone::fixed(offset(1))), [("2027-01-01", 1), ("2027-01-02", 2)]),
        (GroupBy::Agent, [("claude", 2), ("copilot", 1)]),
        (GroupBy::Model, [("", 1), ("claude-sonnet-4-5", 2)]),
        (GroupBy::Role, [("implement", 2), ("review", 1)]),
        (GroupBy::Work, [("", 1), ("bug-17", 2)]),
    ] {
        let groups = sample().spend_by(Timestamp::MIN, &group).unwrap();
        let sessions: Vec<_> =
            groups.iter().map(|(key, spend)| (key.as_str(), spend.sessions)).collect();
        assert_eq!(sessions, expected);
        assert_eq!(groups.into_values().sum::<Spend>(), total);
    }
}

#[test]
fn a_window_closes_at_its_limit_and_opens_below_the_resume_mark() {
    let dir = tempfile::tempdir().unwrap();
    let ledger = Ledger::new(dir.path());
    ledger.append(&entry("a", 0, 20)).unwrap();
    ledger.append(&entry("b", 100, 80)).unwrap();
    let window =
        RollingWindow::new(HOUR, Some(Usd::from_cents(100))).resume_at_percent(80).unwrap();

    let mut state = Open;
    for (now, expected) in [(3600, Crossed), (3700, Reached), (3701, Released), (3702, Open)] {
        let status = window.check(&ledger, at(now), state).unwrap();
        assert_eq!((status.state, status.resume_below), (expected, Some(Usd::from_cents(80))));
        state = status.state;
    }
    let lifted = RollingWindow::new(Duration::MAX, None);
    assert_eq!(lifted.check(&ledger, at(100), Reached).unwrap().state, Released);
}

#[test]
fn a_resume_mark_that_cannot_work_is_refused() {
    for percent in [0, 101] {
        let error = RollingWindow::new(HOUR, None).resume_at_percent(percent).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("a budget window cannot resume at {percent}% of its limit")
        );
    }
}

#[test]
fn a_streak_belongs_to_its_subject() {
    let streaks = Streaks::new();
    let steps = [("a", true), ("a", true), ("b", true), ("a", false), ("b", true), ("a", true)];
    assert_eq!(
        steps.map(|(subject, crossed)| streaks.record(subject, crossed)),
        [1, 2, 1, 0, 2, 1]
    );
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn a_window_never_flaps_and_always_releases(
        limit in prop_oneof![1..200u64, Just(u64::MAX)],
        percent in 1..=100u8,
        costs in prop::collection::vec(0..300u64, 1..20),
    ) {
        let window = RollingWindow::new(HOUR, Some(Usd::from_nanos(limit))).resume_at_percent(percent).unwrap();
        let mut state = Open;
        for cost in costs {
            state = window.judge(spent(cost), state).state;
            prop_assert!(cost < limit || state.is_reached());
            let again = window.judge(spent(cost), state).state;
            prop_assert_eq!(again, if state.is_reached() { Reached } else { Open });
        }
        prop_assert_eq!(window.judge(spent(0), Reached).state, Released);
    }
}
