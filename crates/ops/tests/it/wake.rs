use std::time::Duration;

use agentcore_ops::{Cancelled, Pass, Wake};
use tokio::time::{Instant, interval, interval_at, sleep};
use tokio_util::sync::CancellationToken;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn signals_merge_and_do_not_move_the_tick() {
    let (wake, start) = (Wake::new(), Instant::now());
    let signaller = wake.clone();
    let scheduler = tokio::spawn(async move {
        let (mut ticks, cancel) = (interval_at(start + MINUTE, MINUTE), CancellationToken::new());
        let mut light_passes = Vec::new();
        while wake.wait(&mut ticks, &cancel).await == Ok(Pass::Light) {
            light_passes.push(start.elapsed().as_secs());
            sleep(Duration::from_secs(2)).await;
        }
        light_passes
    });
    // The second pair comes during the first pass.
    for wait in [10, 1, 20] {
        sleep(Duration::from_secs(wait)).await;
        signaller.signal();
        signaller.signal();
    }
    assert_eq!(scheduler.await.unwrap(), [10, 12, 31]);
    assert_eq!(start.elapsed(), MINUTE);
}

#[tokio::test(start_paused = true)]
async fn cancellation_beats_a_tick_and_a_tick_consumes_a_signal() {
    let (wake, cancel) = (Wake::new(), CancellationToken::new());
    wake.signal();
    assert_eq!(wake.wait(&mut interval(MINUTE), &cancel).await, Ok(Pass::Full));
    assert!(!wake.drain());

    cancel.cancel();
    assert_eq!(wake.wait(&mut interval(MINUTE), &cancel).await, Err(Cancelled));
}

#[tokio::test]
async fn passes_that_always_signal_do_not_starve_the_tick() {
    let (wake, cancel) = (Wake::new(), CancellationToken::new());
    let mut ticks = interval_at(Instant::now() + Duration::from_millis(5), MINUTE);
    for _ in 0..10_000_000 {
        wake.signal();
        if wake.wait(&mut ticks, &cancel).await == Ok(Pass::Full) {
            return;
        }
    }
    panic!("the tick never came");
}
