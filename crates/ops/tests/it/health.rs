use std::time::Duration;

use agentcore_ops::{CapacityPause, Degraded, Extension, PauseState};
use jiff::Timestamp;
use proptest::prelude::*;

use crate::at;

fn pause(backoff: u64, maximum: u64) -> CapacityPause {
    CapacityPause::new(Duration::from_secs(backoff), Duration::from_secs(maximum))
}

#[test]
fn the_deadline_is_the_reset_time_within_reason() {
    for (reset, deadline) in
        [(None, 60), (Some(-5), 60), (Some(0), 60), (Some(10), 10), (Some(9000), 600)]
    {
        assert_eq!(pause(60, 600).deadline(at(0), reset.map(at)), at(deadline));
    }
    assert_eq!(pause(900, 600).deadline(at(0), None), at(900));
    assert_eq!(pause(u64::MAX, 0).deadline(at(0), None), Timestamp::MAX);
}

#[test]
fn a_pause_is_released_once_unless_it_is_renewed_first() {
    let pause = pause(60, 600);
    assert_eq!(pause.extend(at(0), None), Extension { until: at(60), new_episode: true });
    assert_eq!(pause.extend(at(1), Some(at(5))), Extension { until: at(60), new_episode: false });
    assert_eq!(pause.extend(at(60), None), Extension { until: at(120), new_episode: true });
    assert_eq!(
        [119, 120, 121].map(|now| pause.check(at(now))),
        [PauseState::Paused { until: at(120) }, PauseState::Released, PauseState::Open]
    );
}

#[test]
fn a_snapshot_lists_the_failing_operations_by_name() {
    let degraded = Degraded::new(2);
    degraded.failure("push", "refused", at(1));
    degraded.failure("fetch", "slow", at(2));
    degraded.failure("push", "gone", at(3));
    degraded.failure("poll", "down", at(4));
    assert_eq!(degraded.success("poll").unwrap().count, 1);

    let [fetch, push] = degraded.snapshot().try_into().unwrap();
    assert_eq!((fetch.operation.as_str(), fetch.escalated), ("fetch", false));
    assert_eq!((push.count, push.first, push.last, push.escalated), (2, at(1), at(3), true));
    assert_eq!(push.last_error, "gone");
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn a_pause_never_gets_shorter(steps in prop::collection::vec((0..90i64, prop::option::of(-50..900i64)), 1..30)) {
        let pause = pause(60, 600);
        let (mut now, mut until) = (0, at(0));
        for (wait, reset) in steps {
            now += wait;
            let extension = pause.extend(at(now), reset.map(|reset| at(now + reset)));
            prop_assert_eq!(extension.new_episode, until <= at(now));
            prop_assert!(until <= extension.until && extension.until <= at(now + 600));
            until = extension.until;
            prop_assert_eq!(pause.check(at(now)), PauseState::Paused { until });
        }
    }

    #[test]
    fn each_long_streak_crosses_exactly_once(threshold in 0..5u32, streaks in prop::collection::vec(0..8u32, 1..6)) {
        let degraded = Degraded::new(threshold);
        for length in streaks {
            for count in 1..=length {
                let recorded = degraded.failure("poll", "down", at(0));
                prop_assert_eq!((recorded.streak.count, recorded.crossed), (count, count == threshold.max(1)));
            }
            degraded.success("poll");
        }
    }
}
