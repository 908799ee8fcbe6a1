use std::time::Duration;

use agentcore_ops::{Cancelled, FailureClass, RetryPolicy, select_fallback, sleep};
use agentcore_types::{Ending, Outcome, Profile, Report};
use proptest::prelude::*;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::at;

#[test]
fn each_ending_has_a_class_and_an_outcome_overrides_it() {
    let message = String::new;
    for (ending, class) in [
        (Ending::Completed, FailureClass::Behavioural),
        (Ending::CostCap, FailureClass::CostCap),
        (Ending::Cancelled, FailureClass::Cancelled),
        (Ending::Timeout, FailureClass::Infrastructure),
        (Ending::MaxTurns, FailureClass::Infrastructure),
        (Ending::Failed { message: message() }, FailureClass::Infrastructure),
        (Ending::Crashed { message: message() }, FailureClass::Infrastructure),
        (Ending::Stalled { last_event: message() }, FailureClass::Infrastructure),
        (Ending::from_failure("Overloaded"), FailureClass::Infrastructure),
    ] {
        let mut report = Report::new("s", "codex", ending, at(0));
        report.text = "I added a rate limit.".into();
        assert_eq!(FailureClass::of(&report), class);
        assert_eq!(class.is_retryable(), class == FailureClass::Infrastructure);

        for (status, class) in [(" ", class), ("blocked", FailureClass::Behavioural)] {
            report.outcome =
                Some(Outcome { status: status.into(), note: None, work: Default::default() });
            assert_eq!(FailureClass::of(&report), class);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn sleep_waits_unless_cancelled() {
    let (start, cancel) = (Instant::now(), CancellationToken::new());
    assert_eq!(sleep(Duration::from_secs(60), &cancel).await, Ok(()));
    assert_eq!(start.elapsed(), Duration::from_secs(60));

    let (slept, ()) = tokio::join!(sleep(Duration::MAX, &cancel), async { cancel.cancel() });
    assert_eq!(slept, Err(Cancelled));
    assert_eq!(sleep(Duration::ZERO, &cancel).await, Err(Cancelled));
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn lasting_failure_walks_the_chain_and_stops(retries in 0..8u32, links in 0..5usize, use_fallback: bool) {
        let first = Profile::new("0");
        let fallbacks: Vec<_> = (1..=links).map(|link| Profile::new(link.to_string())).collect();
        let policy = RetryPolicy { retries, delay: Duration::from_secs(3), use_fallback };

        let mut attempt = 1;
        while let Some(retry) = policy.decide(attempt, FailureClass::Infrastructure) {
            let selected = select_fallback(&first, &fallbacks, retry.fallback_steps);
            let link = if use_fallback { links.min(attempt as usize) } else { 0 };
            prop_assert_eq!((&selected.profile.agent, selected.moved), (&link.to_string(), link > 0));
            prop_assert_eq!(retry.delay, policy.delay);
            attempt += 1;
        }
        prop_assert_eq!(attempt, retries + 1);
        prop_assert_eq!(policy.decide(1, FailureClass::CostCap), None);
    }
}
