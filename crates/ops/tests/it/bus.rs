use std::pin::pin;
use std::task::{Context, Waker};

use agentcore_ops::Bus;
use proptest::prelude::*;

use crate::at;

#[tokio::test]
async fn a_full_subscriber_misses_new_events_and_is_told() {
    let bus = Bus::with_clock(|| at(7));
    bus.publish(0);
    let (mut slow, mut roomy) = (bus.subscribe(1), bus.subscribe(usize::MAX));
    (1..=3).for_each(|event| bus.publish(event));

    let first = slow.recv().await.unwrap();
    assert_eq!((first.event, first.time, first.missed_before, slow.missed()), (1, at(7), 0, 2));
    bus.clone().publish(4);
    let next = slow.recv().await.unwrap();
    assert_eq!((next.event, next.missed_before), (4, 2));

    drop(slow);
    assert_eq!(bus.subscribers(), 1);
    drop(bus);
    for event in [Some(1), Some(2), Some(3), Some(4), None] {
        assert_eq!(roomy.recv().await.map(|delivery| delivery.event), event);
    }
}

#[tokio::test]
async fn without_a_buffer_only_a_waiting_subscriber_receives() {
    let bus = Bus::new();
    let mut subscription = bus.subscribe(0);
    let mut context = Context::from_waker(Waker::noop());
    assert!(pin!(subscription.recv()).poll(&mut context).is_pending());
    bus.publish("after it gave up");

    let mut waiting = pin!(subscription.recv());
    assert!(waiting.as_mut().poll(&mut context).is_pending());
    bus.publish("while it waits");
    let delivery = waiting.await.unwrap();
    assert_eq!((delivery.event, delivery.missed_before), ("while it waits", 1));
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn every_gap_is_accounted_for(buffer in 1..4usize, reads in prop::collection::vec(any::<bool>(), 0..60)) {
        let bus = Bus::new();
        let mut subscription = bus.subscribe(buffer);
        let mut deliveries = Vec::new();
        for (event, read) in (0..).zip(&reads) {
            bus.publish(event);
            deliveries.extend(read.then(|| subscription.try_recv()).flatten());
        }
        deliveries.extend(std::iter::from_fn(|| subscription.try_recv()));

        prop_assert_eq!(deliveries.len() + subscription.missed() as usize, reads.len());
        let mut next = 0;
        for delivery in deliveries {
            prop_assert_eq!(delivery.event, next + delivery.missed_before);
            next = delivery.event + 1;
        }
    }
}
