use agentcore_ops::{Member, Pool, Slots, Wake};
use proptest::prelude::*;

fn pool<const N: usize>(size: usize, names: [&str; N]) -> (Pool, [(Member, Wake); N]) {
    let pool = Pool::new(size.try_into().unwrap());
    let members = names.map(|name| {
        let wake = Wake::new();
        (pool.join(name, wake.clone()), wake)
    });
    (pool, members)
}

fn take(member: &Member, count: usize) -> Option<Slots> {
    member.try_acquire(count).unwrap()
}

#[test]
fn small_claims_wait_behind_a_large_one() {
    let (pool, [(small, small_wake), (large, large_wake)]) = pool(3, ["small", "large"]);
    let mut held = take(&small, 2).unwrap();
    assert!(take(&large, 3).is_none());
    assert!(take(&small, 1).is_none());
    assert!(take(&large, 3).is_none());
    assert_eq!(pool.status().waiting, ["large", "small"]);

    assert!(held.split(3).is_none());
    drop(held.split(1));
    assert!(!large_wake.drain());
    drop(held);
    assert!(large_wake.drain() && !small_wake.drain());

    let held = take(&large, 3).unwrap();
    assert!(take(&large, 1).is_none());
    assert_eq!(pool.status().waiting, ["small", "large"]);
    drop(held);
    assert!(small_wake.drain());
}

#[test]
fn a_member_that_goes_idle_or_leaves_makes_way() {
    let (pool, [(a, _), (b, b_wake), (c, c_wake)]) = pool(2, ["a", "b", "c"]);
    let _held = take(&b, 1).unwrap();
    assert!(take(&a, 2).is_none() && take(&b, 1).is_none() && take(&c, 1).is_none());

    a.end_pass();
    assert_eq!(pool.status().waiting, ["a", "b", "c"]);
    a.end_pass();
    assert!(b_wake.drain() && !c_wake.drain());
    drop(b);
    assert!(c_wake.drain());
    assert_eq!(pool.status().in_use, 1);
}

#[test]
fn a_claim_that_could_never_fit_is_refused_and_not_queued() {
    let (pool, [(member, _)]) = pool(2, ["a"]);
    for count in [0, 3] {
        let error = member.try_acquire(count).unwrap_err();
        assert_eq!(error.to_string(), format!("cannot claim {count} slots of a pool of 2"));
    }
    assert!(pool.status().waiting.is_empty());
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    /// Loops that act only when woken still get all of their work done, within the pool's size.
    #[test]
    fn no_wake_up_is_lost(
        mut claims in prop::array::uniform3(prop::collection::vec(1..=4usize, 0..8)),
        choices in prop::collection::vec(any::<usize>(), 200),
    ) {
        let (pool, members) = pool(4, ["a", "b", "c"]);
        members.iter().for_each(|(_, wake)| wake.signal());
        let mut running: Vec<Slots> = Vec::new();
        for choice in choices {
            let woken = (0..3).map(|turn| (choice % 3 + turn) % 3).find(|&index| members[index].1.drain());
            if let Some(index) = woken {
                while let Some(slots) = claims[index].last().and_then(|&count| take(&members[index].0, count)) {
                    claims[index].pop();
                    running.push(slots);
                }
                members[index].0.end_pass();
            }
            if !running.is_empty() && (woken.is_none() || choice % 2 == 0) {
                drop(running.swap_remove(choice % running.len()));
            }
            let in_use = running.iter().map(Slots::count).sum::<usize>();
            prop_assert!(in_use <= 4 && in_use == pool.status().in_use);
        }
        prop_assert!(claims.iter().all(Vec::is_empty), "{claims:?} were never served");
    }
}
