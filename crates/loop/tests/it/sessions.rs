use agentcore_loop::model::{AssistantMessage, Message, Role, ToolCall};
use agentcore_loop::{
    Delivery, End, RunError, Session, SessionError, State, Tool, ToolOutput, validate_history,
};

use crate::fake::*;

fn prompts(state: &State) -> Vec<String> {
    state.messages.iter().filter(|m| m.role() == Role::User).map(|m| m.text()).collect()
}

#[tokio::test]
async fn steering_precedes_follow_ups_one_at_a_time_or_all_at_once() {
    for (delivery, turns) in [(Delivery::OneAtATime, 4), (Delivery::All, 3)] {
        let session = Session::new(Fake::new(vec![say("ok"); 4]).agent().build().await.unwrap());
        session.set_delivery(delivery, delivery);
        let mut run = session.prompt("prompt").stream();
        until(&mut run, "turn_start").await;
        session.follow_up("follow").await.unwrap();
        session.steer("steer 1").await.unwrap();
        session.steer("steer 2").await.unwrap();
        assert_eq!(run.result().await.turns, turns);
        assert_eq!(prompts(&session.state()), ["prompt", "steer 1", "steer 2", "follow"]);
    }
}

#[tokio::test]
async fn steering_waits_for_the_batch_and_overrides_termination() {
    let finish = Tool::raw("t", "", any_object(), |_, _| async {
        Ok(ToolOutput::from("end").terminating())
    });
    let session = Session::new(
        Fake::new([call(&["t"]), say("ok")]).agent().tool(finish).build().await.unwrap(),
    );
    let mut run = session.prompt("hi").stream();
    until(&mut run, "tool_execution_start").await;
    session.steer("wait").await.unwrap();
    assert_eq!(texts(&run.result().await.added), ["hi", "", "end", "wait", "ok"]);
}

#[tokio::test]
async fn one_run_at_a_time_with_its_status() {
    let reply = [say("so far"), calls(&[("1", "t", "{}")])].concat();
    let session =
        Session::new(Fake::new([reply]).agent().tool(hanging("t")).build().await.unwrap());
    assert!(matches!(session.steer("x").await, Err(SessionError::Idle)));
    assert!(matches!(session.abort(), Err(SessionError::Idle)));

    let (partials, observer) = (Log::default(), session.clone());
    let mut run =
        session.prompt("hi").on_event(|_| partials.push(observer.status().partial)).stream();
    until(&mut run, "tool_execution_start").await;
    let last = partials.all().into_iter().flatten().last().unwrap();
    assert_eq!(last.content, ["so far".into(), ToolCall::new("1", "t", "").into()]);
    assert_eq!(session.status().calls, [("1".to_owned(), "t".to_owned())]);
    assert!(matches!(session.prompt("again").await.error, Some(RunError::Busy)));
    assert!(matches!(session.snapshot(), Err(SessionError::Busy)));
    assert!(session.status().running && session.state().messages.is_empty());
}

#[tokio::test]
async fn after_an_abort_the_session_is_idle_and_nothing_queued_is_lost() {
    let model = Fake::new([vec![Step::Delta(input(3)), Step::Hang], with(say("ok"), input(4))]);
    let session = Session::new(model.agent().build().await.unwrap());
    let mut run = session.prompt("first").stream();
    until(&mut run, "message_update").await;
    session.follow_up("follow").await.unwrap();
    session.steer("steer").await.unwrap();
    session.abort().unwrap();
    let (result, ()) = tokio::join!(run.result(), session.wait_for_idle());
    assert_eq!(result.end, End::Aborted);
    assert_eq!(session.status().last_error.unwrap(), "the run was cancelled");

    assert_eq!(session.prompt("second").await.end, End::Stop);
    assert_eq!(prompts(&session.state()), ["first", "steer", "follow", "second"]);
    let status = session.status();
    assert_eq!((status.steering, status.follow_ups, status.last_error), (0, 0, None));
    assert_eq!(status.spend.usage.input, 7);
}

#[tokio::test]
async fn the_turn_limit_leaves_steering_queued() {
    let session =
        Session::new(Fake::new(vec![say("ok"); 2]).agent().max_turns(1).build().await.unwrap());
    let mut run = session.prompt("hi").stream();
    until(&mut run, "turn_start").await;
    session.steer("steer").await.unwrap();
    assert_eq!((run.result().await.end, session.status().steering), (End::MaxTurns, 1));
    assert_eq!(texts(&session.run(()).await.added), ["steer", "ok"]);
}

#[tokio::test]
async fn a_dropped_run_leaves_what_had_finished_and_a_valid_history() {
    let builder = Fake::new([call(&["stuck", "quick"]), say("ok")]).agent();
    let session = Session::new(
        builder.tools([hanging("stuck"), answering("quick", "kept")]).build().await.unwrap(),
    );
    let mut run = session.prompt("hi").stream();
    until(&mut run, "tool_execution_end").await;
    drop(run);
    assert_results(&session.state().messages, &[(true, "unknown"), (false, "kept")]);
    assert_eq!(session.run(()).await.answer().unwrap(), "ok");
}

#[tokio::test]
async fn subscribers_outlive_runs_follow_the_sink_and_cannot_break_either() {
    let session = Session::new(Fake::new(vec![say("ok"); 2]).agent().build().await.unwrap());
    let log = Log::default();
    let on_end = |name: &'static str| {
        let log = log.clone();
        move |event: &agentcore_loop::Event| {
            if event.kind.name() == "agent_end" {
                log.push(name);
                assert_ne!(name, "panics");
            }
        }
    };
    let first = session.subscribe(on_end("panics"));
    session.subscribe(on_end("second"));
    assert_eq!(session.prompt("hi").on_event(on_end("sink")).await.end, End::Stop);
    first.unsubscribe();
    first.unsubscribe();
    assert_eq!(session.prompt("hi").await.end, End::Stop);
    assert_eq!(log.all(), ["sink", "panics", "second", "second"]);
}

#[tokio::test]
async fn a_session_repairs_the_history_that_it_starts_from() {
    let unanswered = AssistantMessage::new(vec![ToolCall::new("1", "t", "{}").into()]);
    let state = State::new([Message::user("hi"), unanswered.into()]);
    let session = Session::from_snapshot(Fake::new([]).agent().build().await.unwrap(), state);
    assert_eq!(validate_history(&session.state().messages), Ok(()));
    assert_results(&session.state().messages, &[(true, "unknown")]);
}
