//! The walk down a request's fallback profiles.

use agentcore_types::{Ending, Event, Report, Usd};

use crate::attempt::{self, Step};
use crate::session::{Caller, Supervisor};
use crate::{Request, Runner};

/// Runs `first`, then each fallback for as long as there is no capacity. Gives the last attempt's report, with
/// the spend of them all.
pub(crate) async fn run(
    runner: Runner,
    mut request: Box<Request>,
    first: Box<Supervisor>,
    mut caller: Caller,
) -> (Report, Vec<Event>) {
    let mut supervisor = first;
    let mut earlier: Vec<Report> = Vec::new();
    loop {
        let (mut report, records) = supervisor.run(&mut caller).await;
        records.settle(&mut report).await;
        let spent = earlier.iter().chain([&report]).map(|report| report.cost_usd).sum();
        let next = next_step(&report.ending, earlier.len(), &request, spent)
            .filter(|_| !caller.has_given_up());
        if let Some(step) = next {
            let (returned, started) = Box::pin(attempt::start(runner.clone(), request, step)).await;
            request = returned;
            let role = request.fallbacks[earlier.len()].role();
            match started {
                Ok((started, next)) => {
                    records.hand_over(&next.id, &mut report);
                    let message =
                        format!("{} has {}; turning to {role}", report.role, report.ending);
                    caller.undelivered.push(Event::Notice { message });
                    records.store(&mut report);
                    earlier.push(report);
                    supervisor = started;
                    continue;
                }
                Err(error) => {
                    report.notices.push(format!("the fallback {role} did not start: {error}"))
                }
            }
        }
        earlier.iter().rev().for_each(|attempt| report.add_earlier(attempt));
        records.store(&mut report);
        return (report, caller.undelivered);
    }
}

/// The attempt to make after `fallbacks_tried` fallbacks, if any. One cap covers them all.
fn next_step(
    ending: &Ending,
    fallbacks_tried: usize,
    request: &Request,
    spent: Option<Usd>,
) -> Option<Step> {
    if !matches!(ending, Ending::NoCapacity { .. }) || fallbacks_tried >= request.fallbacks.len() {
        return None;
    }
    let max_cost = match request.max_cost {
        Some(cap) => Some(cap.saturating_sub(spent?)),
        None => None,
    };
    (max_cost != Some(Usd::ZERO)).then_some(Step { index: fallbacks_tried + 1, max_cost })
}

#[cfg(test)]
mod tests {
    use agentcore_grants::Grants;
    use agentcore_types::Profile;

    use super::*;

    #[test]
    fn only_a_lack_of_capacity_with_money_left_moves_on() {
        let request = Request::new(Profile::new("a"), "/", Grants::new(), "x")
            .fallback(Profile::new("b"))
            .max_cost(Usd::from_cents(10));
        let busy = Ending::NoCapacity { message: String::new(), resets_at: None };
        let cents = |cents| Some(Usd::from_cents(cents));
        assert_eq!(
            next_step(&busy, 0, &request, cents(4)),
            Some(Step { index: 1, max_cost: cents(6) })
        );
        assert_eq!(next_step(&busy, 1, &request, cents(4)), None);
        assert_eq!(next_step(&busy, 0, &request, cents(10)), None);
        assert_eq!(next_step(&busy, 0, &request, None), None);
        assert_eq!(next_step(&Ending::Timeout, 0, &request, cents(4)), None);
    }
}
