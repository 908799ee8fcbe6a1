//! The walk down a request's fallback profiles.

use agentcore_types::{Ending, Event, Report};

use crate::attempt;
use crate::session::{Caller, Supervisor};
use crate::step::{Step, Used};
use crate::{Request, Runner};

/// Runs `first`, then each fallback for as long as there is no capacity and the limits last. Gives the last attempt's
/// report, with the spend of them all.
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
        let attempts = || earlier.iter().chain([&report]);
        let used = Used {
            cost: attempts().map(|report| report.cost_usd).sum(),
            turns: attempts().map(|report| report.turns).sum(),
            time: caller.time_used.get(),
        };
        let goes_on = matches!(report.ending, Ending::NoCapacity { .. })
            && earlier.len() < request.fallbacks.len()
            && !caller.has_given_up();
        let next = goes_on.then(|| Step::whole(&request, earlier.len() + 1).less(used));
        if let Some(Err(used_up)) = next {
            report.notices.push(format!("there was no fallback: {used_up}"));
        }
        if let Some(Ok(step)) = next {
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
