//! What the caller can do to a running session, and the limits that stop it.

use std::sync::{Arc, Mutex};

use agentcore_agent::backend::{Decision, Feature};
use agentcore_agent::{ControlError, Error, Session};
use agentcore_types::{Ending, Event, Price, Usd};

use crate::{Action, Gate, Reply, Rig, Tether};

async fn start(rig: &Rig, request: agentcore_agent::Request) -> Session {
    rig.runner().start(request).await.unwrap_or_else(|error| panic!("no session: {error}"))
}

/// Reads events until the agent's request is waiting at `gate`.
async fn until_reached(session: &mut Session, gate: &Gate) {
    let mut events = Vec::new();
    loop {
        tokio::select! {
            () = gate.reached() => return,
            event = session.next() => events.push(event.unwrap_or_else(|| panic!("the session ended early: {events:#?}"))),
        }
    }
}

async fn until_settled(session: &mut Session) -> (Ending, String) {
    loop {
        if let Event::Settled { ending, text } = session.next().await.expect("every prompt settles")
        {
            return (ending, text);
        }
    }
}

/// An interrupted prompt settles as `cancelled`, and the same process answers the next with the history.
pub async fn takes_a_further_prompt_after_an_interruption(rig: Rig) {
    let gate = Gate::new();
    rig.script([
        Action::say("FIRST-ANSWER"),
        Reply::text("Never heard.").hold(&gate).into(),
        Action::say("THIRD-ANSWER"),
    ]);
    let mut session = start(&rig, rig.request("One.").keep_warm()).await;
    let control = session.control().clone();
    assert_eq!(until_settled(&mut session).await, (Ending::Completed, "FIRST-ANSWER".into()));

    assert_eq!(control.prompt("Two.").await, Ok(()));
    until_reached(&mut session, &gate).await;
    assert_eq!(control.interrupt().await, Ok(()));
    assert_eq!(until_settled(&mut session).await.0, Ending::Cancelled);
    gate.release();

    assert_eq!(control.prompt("Three.").await, Ok(()));
    assert_eq!(until_settled(&mut session).await, (Ending::Completed, "THIRD-ANSWER".into()));
    assert!(rig.last_request().contains("FIRST-ANSWER"));
    assert_eq!(session.finish().await.ending, Ending::Completed);
}

/// Text sent while it works reaches the model before the session ends, even if it comes during the last reply.
/// Or else steering is refused.
pub async fn can_be_steered(rig: Rig) {
    let gate = Gate::new();
    rig.model.push([Reply::text("Too early.").hold(&gate), Reply::text("Steered.")]);
    let mut session = start(&rig, rig.request("Begin.")).await;
    until_reached(&mut session, &gate).await;
    let steered = session.control().steer("WORDS-OF-THE-STEER").await;
    if !rig.descriptor().has(Feature::Steer) {
        return assert_eq!(steered, Err(ControlError::CannotSteer));
    }
    gate.release();
    let report = session.finish().await;
    assert_eq!(
        (steered, report.ending, report.text.as_str()),
        (Ok(()), Ending::Completed, "Steered.")
    );
    assert!(rig.last_request().user_text().contains("WORDS-OF-THE-STEER"));
}

/// A call that the caller denies does not run, and one that it allows does. Or else the option is refused.
pub async fn asks_the_caller_for_approval(rig: Rig) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&asked);
    let request = rig.request("Work.").approve_with(move |permission| {
        let is_wanted = permission.input.to_string().contains("allowed.txt");
        record.lock().expect("no callback panics").push(permission.tool);
        std::future::ready(if is_wanted { Decision::Allow } else { Decision::Deny })
    });
    if !rig.descriptor().has(Feature::Approvals) {
        return assert!(matches!(rig.runner().run(request).await, Err(Error::Unsupported { .. })));
    }
    rig.script([
        Action::shell("touch allowed.txt"),
        Action::shell("touch denied.txt"),
        Action::say("Done."),
    ]);
    let (_, events) = rig.run(request).await;
    assert_eq!(
        ["allowed.txt", "denied.txt"].map(|name| rig.project().join(name).exists()),
        [true, false],
        "{events:#?}"
    );
    assert_eq!(asked.lock().expect("no callback panics").len(), 2);
}

/// Cancelling is an ending that keeps what was spent, and nothing that the agent started outlives it.
pub async fn cancels_and_leaves_no_survivors(rig: Rig) {
    let (gate, tether) = (Gate::new(), Tether::new(&rig.project()));
    rig.script([Action::shell(tether.daemons()), Reply::text("Never heard.").hold(&gate).into()]);
    let mut session = start(&rig, rig.request("Start a server.")).await;
    until_reached(&mut session, &gate).await;
    assert!(tether.is_held(), "{:#?}", rig.tool_results());

    session.control().cancel();
    let report = session.finish().await;
    assert_eq!(report.ending, Ending::Cancelled);
    assert!(report.usage.output >= Reply::DEFAULT_USAGE.output, "{:?}", report.usage);
    assert!(!tether.is_held());
}

/// Replies that would keep any agent going for ever. They differ, since some agents notice a loop.
fn endless_work(rig: &Rig) {
    rig.script((0..50).map(|round| Action::shell(format!("echo round {round}"))));
}

/// The model is asked no more often than the limit.
pub async fn stops_at_the_turn_limit(rig: Rig) {
    endless_work(&rig);
    let mut request = rig.request("Work for ever.");
    request.profile.max_turns = Some(3);
    let (report, _) = rig.run(request).await;
    assert_eq!((report.ending, report.turns, rig.model.remaining()), (Ending::MaxTurns, 3, 47));
}

/// No request follows the one that reaches the cap, and the cost is what the model billed.
pub async fn stops_at_the_cost_cap(rig: Rig) {
    endless_work(&rig);
    let price: Price = "1000,1000".parse().expect("the price is valid");
    let cap = Usd::from_nanos(price.cost(&Reply::DEFAULT_USAGE).nanos() * 7 / 2);
    let mut request = rig.request("Work for ever.").max_cost(cap);
    request.profile.price = Some(price);
    let (report, _) = rig.run(request).await;
    assert_eq!(
        (report.ending, report.cost_usd),
        (Ending::CostCap, Some(price.cost(&rig.model.billed())))
    );
    assert_eq!(rig.model.request_count(), 4);
}
