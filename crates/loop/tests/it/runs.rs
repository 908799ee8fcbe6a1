use std::time::Duration;

use agentcore_loop::model::{Delta, ErrorClass, Message, Replay, StopReason, Usd};
use agentcore_loop::{Builder, CancellationToken, End, RunError, State, Tool};
use futures::future;
use serde_json::json;

use crate::fake::*;

#[tokio::test]
async fn events_come_in_order_with_their_turn() {
    let tool = Tool::raw("t", "", any_object(), |_, call| async move {
        call.progress("half").await?;
        Ok("done")
    });
    let agent = Fake::new([call(&["t"]), say("bye")]).agent().tool(tool).build().await.unwrap();
    let (result, events) = observe(agent.prompt("hi")).await;

    let order: Vec<_> = events.iter().map(|e| format!("{}:{}", e.turn, e.kind.name())).collect();
    let expected = "0:agent_start 1:turn_start 1:message_start 1:message_end \
        1:message_start 1:message_update 1:message_update 1:message_end \
        1:tool_execution_start 1:tool_execution_update 1:tool_execution_end \
        1:message_start 1:message_end 1:turn_end \
        2:turn_start 2:message_start 2:message_update 2:message_end 2:turn_end 2:agent_end";
    assert_eq!(order.join(" "), expected);
    assert_eq!((result.end, result.turns), (End::Stop, 2));
    assert_eq!(texts(&result.added), ["hi", "", "done", "bye"]);
    assert_eq!(result.added, result.state.messages);
}

#[tokio::test]
async fn an_empty_last_reply_is_an_empty_answer() {
    let first = say("Let me look.").into_iter().chain(call(&["t"])).collect();
    let model = Fake::new([first, Vec::new()]);
    let agent = model.agent().tool(answering("t", "seen")).build().await.unwrap();
    let result = agent.prompt("hi").await;
    assert_eq!(texts(&result.added), ["hi", "Let me look.", "seen"]);
    assert_eq!(result.answer().unwrap(), "");
}

#[tokio::test]
async fn a_stream_that_nobody_reads_has_a_result() {
    let long = std::iter::repeat_n(say("ab"), 5000).flatten().collect();
    let agent = Fake::new([long]).agent().build().await.unwrap();
    assert_eq!(agent.prompt("hi").stream().result().await.answer().unwrap(), "ab".repeat(5000));
}

#[tokio::test]
async fn a_failing_sink_fails_the_run_and_hears_no_more() {
    let ran = Log::default();
    let model = Fake::new([call(&["a", "b"])]);
    let agent = model.agent().tools([echo("a", &ran), echo("b", &ran)]).build().await.unwrap();
    let heard = Log::default();
    let result = agent
        .prompt("hi")
        .sink(|event| {
            heard.push(event.kind.name());
            let full = event.kind.name() == "tool_execution_start";
            future::ready(if full { Err("disk full".into()) } else { Ok(()) })
        })
        .await;

    assert_eq!(result.error.unwrap().to_string(), "the event sink failed: disk full");
    assert_eq!((result.end, heard.all().pop()), (End::Error, Some("tool_execution_start")));
    assert!(ran.all().is_empty());
    assert_results(&result.state.messages, &[(true, "did not run"), (true, "did not run")]);
}

#[tokio::test]
async fn a_request_that_never_opens_is_a_flagged_message_outside_history() {
    let agent = Fake::new([fail(ErrorClass::Auth)]).agent().build().await.unwrap();
    let (result, events) = observe(agent.prompt("hi")).await;
    let failed = &named(&events, "message_end")[1]["message"];
    assert_eq!(
        (&failed["stop_reason"], &failed["error"]),
        (&json!("error"), &json!("scripted failure"))
    );
    assert_eq!((result.end, texts(&result.state.messages)), (End::Error, vec!["hi".to_owned()]));
    assert!(result.error.unwrap().remedy().unwrap().contains("key"));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_aborts_a_reply_in_progress() {
    let agent = Fake::new([[say("par"), vec![Step::Hang]].concat()]).agent().build().await.unwrap();
    let (result, events) = observe(agent.prompt("hi").timeout(Duration::from_secs(5))).await;
    assert_eq!(named(&events, "message_end")[1]["message"]["stop_reason"], "aborted");
    assert!(matches!((result.end, result.error), (End::Aborted, Some(RunError::Deadline))));
    assert_eq!(texts(&result.state.messages), ["hi"]);
}

#[tokio::test]
async fn ending_a_run_leaves_the_callers_token_alone() {
    let token = CancellationToken::new();
    let agent = Fake::new([say("a")]).agent().build().await.unwrap();
    assert_eq!(agent.prompt("hi").cancel_on(&token).await.end, End::Stop);
    assert!(!token.is_cancelled());
}

#[tokio::test]
async fn dropping_a_run_cancels_its_tools() {
    let (started, mut tokens) = tokio::sync::mpsc::unbounded_channel();
    let tool = Tool::raw::<(), _>("t", "", any_object(), move |_, call| {
        started.send(call.cancellation().clone()).unwrap();
        future::pending()
    });
    let agent = Fake::new([call(&["t"])]).agent().tool(tool).build().await.unwrap();
    let token = tokio::select! {
        _ = agent.prompt("hi") => unreachable!("the tool never ends"),
        token = tokens.recv() => token.unwrap(),
    };
    assert!(token.is_cancelled());
}

#[tokio::test]
async fn running_out_of_turns_is_an_error_that_can_be_continued_from() {
    let model = Fake::new([call(&["t"]), call(&["t"]), say("done")]);
    let agent = model.agent().tool(answering("t", "x")).max_turns(2).build().await.unwrap();
    let (result, _) = observe(agent.prompt("hi")).await;
    assert!(matches!((result.end, result.error), (End::MaxTurns, Some(RunError::MaxTurns(2)))));

    let result = agent.run(()).state(result.state).await;
    assert_eq!(result.answer().unwrap(), "done");
    for state in [result.state, State::default()] {
        let (refused, events) = observe(agent.run(()).state(state)).await;
        assert!(matches!(refused.error, Some(RunError::NothingToContinue)) && events.is_empty());
    }
}

#[tokio::test]
async fn empty_cut_and_refused_replies_end_the_run_truthfully() {
    let refusal = Delta::Stop { reason: StopReason::Error, error: Some("filtered".into()) };
    let model = Fake::new([
        vec![],
        with(say("a"), Delta::stop(StopReason::Length)),
        with(say("b"), refusal),
    ]);
    let agent = model.agent().build().await.unwrap();
    for expected in [(End::Stop, 1), (End::Length, 2), (End::Error, 1)] {
        let (result, _) = observe(agent.prompt("hi")).await;
        assert_eq!((result.end, result.state.messages.len()), expected);
    }
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test]
async fn replay_data_survives_json_but_not_a_new_call_id() {
    let replay = Replay { format: "test".into(), data: r#"{"signature":"s"}"#.into() };
    let signed = |reply| with(reply, Delta::Replay(replay.clone()));
    let model = Fake::new([
        signed(calls(&[("x", "t", ""), ("x", "t", ""), ("", "t", "")])),
        signed(say("ok")),
    ]);
    let agent = model.agent().tool(echo("t", &Log::default())).build().await.unwrap();
    let (result, _) = observe(agent.prompt("hi")).await;
    assert_results(&result.added, &[(false, "{}"); 3]);

    let state: State =
        serde_json::from_str(&serde_json::to_string(&result.state).unwrap()).unwrap();
    assert_eq!(state, result.state);
    let kept: Vec<_> =
        state.messages.iter().filter_map(|m| Some(m.as_assistant()?.replay.clone())).collect();
    assert_eq!(kept, [None, Some(replay)]);
}

#[tokio::test(start_paused = true)]
async fn no_request_follows_the_cost_cap_and_failed_attempts_count() {
    let failed = [vec![Step::Delta(input(400))], fail(ErrorClass::Server)].concat();
    let model = Fake::new([failed, with(call(&["t"]), input(600)), say("never")]).priced();
    let builder = model.agent().tool(answering("t", "x")).cost_cap(Usd::from_cents(100));
    let (result, _) = observe(builder.build().await.unwrap().prompt("hi")).await;
    assert_eq!((result.end, model.requests().len()), (End::CostCap, 2));
    assert_eq!((result.spend.usage.input, result.spend.cost), (1000, Some(Usd::from_cents(100))));
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_breaks_off_before_its_usage_is_charged_by_estimate() {
    let broken = [say(&"x".repeat(2000)), fail(ErrorClass::Truncated)].concat();
    let model = Fake::new([fail(ErrorClass::Server), broken, say("never")]).priced();
    let agent = model.agent().cost_cap(Usd::from_cents(100)).build().await.unwrap();
    let result = agent.prompt("p".repeat(2000)).await;
    assert_eq!((result.end, model.requests().len()), (End::CostCap, 2));
    assert!(result.spend.usage.output == 500 && (500..520).contains(&result.spend.usage.input));
}

#[tokio::test]
async fn a_cap_refuses_what_it_cannot_meter() {
    let script = || Fake::new([call(&["t"]), say("never")]);
    for (model, requests) in [(script(), 0), (script().priced(), 1)] {
        let agent = model.agent().tool(answering("t", "x")).build().await.unwrap();
        let result = agent.prompt("hi").cost_cap(Usd::from_cents(1)).await;
        assert!(matches!(result.error, Some(RunError::UnknownCost(_))));
        assert_eq!(model.requests().len(), requests);
    }
    let unpriced = Fake::new([with(say("a"), input(5))]).agent().build().await.unwrap();
    assert_eq!(unpriced.prompt("hi").await.spend.cost, None);
}

#[tokio::test]
async fn concurrent_runs_of_one_agent_each_have_their_context() {
    struct User(&'static str);
    let both = std::sync::Arc::new(tokio::sync::Barrier::new(2));
    let whoami = Tool::<User>::raw("who", "", any_object(), move |_, call| {
        let both = both.clone();
        async move {
            both.wait().await;
            Ok(call.context().0)
        }
    });
    let model = Fake::new([call(&["who"]), call(&["who"]), say(""), say("")]);
    let agent = Builder::new(model).tool(whoami).build().await.unwrap();
    let start =
        |name| tokio::spawn(agent.run(User(name)).prompt(Message::user("hi")).into_future());
    for (run, name) in [(start("first"), "first"), (start("second"), "second")] {
        assert_results(&run.await.unwrap().added, &[(false, name)]);
    }
}
