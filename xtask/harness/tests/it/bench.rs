use std::cell::RefCell;
use std::time::Duration;

use harness::bench::{Bench, Target};

#[test]
fn rounds_are_interleaved_and_judged_by_their_medians() {
    let order = RefCell::new(String::new());
    let runner = |name: char, millis: [u64; 4]| {
        let (order, mut millis) = (&order, millis.into_iter());
        move || {
            order.borrow_mut().push(name);
            Duration::from_millis(millis.next().unwrap())
        }
    };
    let rows = Bench::from_args("demo")
        .compare("work", runner('o', [900, 10, 500, 8]))
        .peer("slow", Target::Ratio(2.0), runner('s', [1, 30, 31, 29]))
        .peer("bare", Target::AddsAtMostMs(4.0), runner('b', [1, 5, 5, 5]))
        .run(3);

    assert_eq!(*order.borrow(), ["osb", "osb", "sbo", "bos"].concat());
    assert!(rows[0].to_string().ends_with("3.00x, target 2x: met"), "{}", rows[0]);
    assert!(
        rows[1].to_string().ends_with("adds 5.00 ms, target at most 4 ms: NOT MET"),
        "{}",
        rows[1]
    );
}
