use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use agentcore_loop::model::{Block, Delta, StopReason};
use agentcore_loop::{
    BuildError, CallEnded, CancellationToken, End, Execution, Tool, ToolFailure, ToolOutput,
    ToolPolicy,
};
use futures::future;
use serde_json::json;

use crate::fake::*;

const SECOND: Duration = Duration::from_secs(1);

/// Tools that take 3, 2 and 1 virtual seconds, and the most that ever ran at once.
fn slow_tools() -> ([Tool; 3], Arc<AtomicUsize>) {
    let (running, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let tools = [("a", 3), ("b", 2), ("c", 1)].map(|(name, seconds)| {
        let (running, most) = (running.clone(), most.clone());
        Tool::raw(name, "", any_object(), move |_, _| {
            let running = running.clone();
            most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            async move {
                tokio::time::sleep(SECOND * seconds).await;
                running.fetch_sub(1, SeqCst);
                Ok(name)
            }
        })
    });
    (tools, most)
}

#[tokio::test(start_paused = true)]
async fn ends_follow_completion_and_results_follow_calls() {
    let model = Fake::new([call(&["a", "b", "nope", "c"]), say("")]);
    let agent = model.agent().tools(slow_tools().0).build().await.unwrap();
    let (result, events) = observe(agent.prompt("hi")).await;
    let ended: Vec<_> =
        named(&events, "tool_execution_end").iter().map(|e| e["tool"].clone()).collect();
    assert_eq!(ended, ["nope", "c", "b", "a"]);
    let expected = [(false, "a"), (false, "b"), (true, "There are: a, b, c."), (false, "c")];
    assert_results(&result.state.messages, &expected);
}

#[tokio::test(start_paused = true)]
async fn overlap_is_what_the_agent_and_the_tools_allow() {
    let two = Execution::AtMost(NonZeroUsize::new(2).unwrap());
    let cases = [
        (Execution::Parallel, false, 3),
        (two, false, 2),
        (Execution::Sequential, false, 1),
        (Execution::Parallel, true, 1),
    ];
    for (execution, one_insists, expected) in cases {
        let ([a, b, c], most) = slow_tools();
        let tools = [a, b, if one_insists { c.sequential() } else { c }];
        let builder = Fake::new([call(&["a", "b", "c"]), say("")]).agent().execution(execution);
        let (result, _) = observe(builder.tools(tools).build().await.unwrap().prompt("hi")).await;
        assert_results(&result.added, &[(false, "a"), (false, "b"), (false, "c")]);
        assert_eq!(most.load(SeqCst), expected);
    }
}

#[tokio::test]
async fn arguments_are_checked_and_never_coerced() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Halve {
        /// An even number.
        n: u8,
    }
    let halve =
        Tool::new("halve", "", |Halve { n }, _| future::ok(json!(n / 2))).validate(|args| {
            if args["n"].as_u64().unwrap() % 2 == 0 { Ok(()) } else { Err("n is odd".into()) }
        });
    assert_eq!(halve.spec().parameters["properties"]["n"]["description"], "An even number.");
    let attempts = [r#"{"n":"42"}"#, "{}", r#"{"n":3}"#, r#"{"n":4"#, "[4]", r#"{"n":4}"#];
    let batch: Vec<_> = attempts.iter().map(|json| (*json, "halve", *json)).collect();
    let agent = Fake::new([calls(&batch), say("ok")]).agent().tool(halve).build().await.unwrap();
    let (result, _) = observe(agent.prompt("hi")).await;
    let expected = [
        (true, r#"at /n: "42" is not of type "integer""#),
        (true, "required"),
        (true, "n is odd"),
        (true, r#"{"n":4"#),
        (true, "not a JSON object"),
        (false, "2"),
    ];
    assert_results(&result.state.messages, &expected);
    assert_eq!(result.end, End::Stop);
}

#[tokio::test]
async fn a_truncated_reply_runs_nothing_and_the_model_is_told() {
    let ran = Log::default();
    let cut =
        with(calls(&[("1", "t", "{}"), ("2", "t", r#"{"a":"#)]), Delta::stop(StopReason::Length));
    let model = Fake::new([cut, say("ok")]);
    let agent = model.agent().tool(echo("t", &ran)).build().await.unwrap();
    let (result, events) = observe(agent.prompt("hi")).await;
    assert!(ran.all().is_empty());
    assert_eq!((result.end, named(&events, "tool_execution_end").len()), (End::Stop, 2));
    assert_results(&model.requests()[1].messages, &[(true, "output token limit"); 2]);
}

#[tokio::test(start_paused = true)]
async fn only_failed_attempts_of_idempotent_tools_are_retried() {
    let seen = Log::default();
    let flaky = |name: &'static str| {
        let seen = seen.clone();
        Tool::raw(name, "", any_object(), move |_, call| {
            seen.push((call.id().to_owned(), call.turn(), call.attempt(), call.max_attempts()));
            async move {
                match (name, call.attempt()) {
                    ("flagged", _) => Ok(ToolOutput::error("no such city")),
                    (_, 1) => Err("refused".into()),
                    (_, 2) => panic!("bug"),
                    (_, 3) => future::pending().await,
                    _ => Ok("finally".into()),
                }
            }
        })
    };
    let no_panics = ToolPolicy::default().retry_if(|why| !matches!(why, ToolFailure::Panic(_)));
    let tools = [
        flaky("safe").idempotent(),
        flaky("unsafe"),
        flaky("flagged").idempotent(),
        flaky("picky").idempotent().policy(no_panics),
        flaky("brief").idempotent().policy(ToolPolicy::default().attempts(3)),
    ];
    let model = Fake::new([call(&["safe", "unsafe", "flagged", "picky", "brief"]), say("")]);
    let policy = ToolPolicy::default().attempts(4).timeout(SECOND);
    let agent = model.agent().tools(tools).tool_policy(policy).build().await.unwrap();
    let (result, _) = observe(agent.prompt("hi")).await;

    let expected = [
        (false, "finally"),
        (true, "refused"),
        (true, "no such city"),
        (true, "panicked: bug"),
        (true, "stopped after 1s"),
    ];
    assert_results(&result.added, &expected);
    let of = |id| {
        seen.all().into_iter().filter(|s| s.0 == id).map(|s| (s.1, s.2, s.3)).collect::<Vec<_>>()
    };
    assert_eq!(of("safe"), [(1, 1, 4), (1, 2, 4), (1, 3, 4), (1, 4, 4)]);
    assert_eq!((of("unsafe"), of("flagged")), (vec![(1, 1, 1)], vec![(1, 1, 4)]));
}

#[tokio::test(start_paused = true)]
async fn a_hung_tool_times_out_by_default_and_its_late_progress_is_refused() {
    let (keep, mut kept) = tokio::sync::mpsc::unbounded_channel();
    let tool = Tool::raw::<(), _>("t", "", any_object(), move |_, call| {
        keep.send(call).unwrap();
        future::pending()
    });
    let agent = Fake::new([call(&["t"]), say("")]).agent().tool(tool).build().await.unwrap();
    let mut stream = agent.prompt("hi").stream();
    until(&mut stream, "tool_execution_end").await;
    assert_eq!(kept.recv().await.unwrap().progress("late").await, Err(CallEnded));
    assert_results(&stream.result().await.added, &[(true, "stopped after 600s")]);
}

#[tokio::test]
#[should_panic(expected = "on purpose")]
async fn containment_of_panics_can_be_turned_off() {
    let tool = Tool::raw::<(), _>("t", "", any_object(), |_, _| async { panic!("on purpose") });
    let builder = Fake::new([call(&["t"])]).agent().tool(tool);
    let agent = builder.tool_policy(ToolPolicy::default().contain_panics(false)).build().await;
    let _ = agent.unwrap().prompt("hi").await;
}

#[tokio::test]
async fn an_aborted_batch_keeps_what_finished_and_answers_the_rest() {
    let tools = [answering("quick", "kept"), hanging("stuck"), answering("later", "never")];
    let builder = Fake::new([call(&["stuck", "quick", "stuck", "later"])]).agent().tools(tools);
    let two = Execution::AtMost(NonZeroUsize::new(2).unwrap());
    let (agent, token) = (builder.execution(two).build().await.unwrap(), CancellationToken::new());
    let run = agent.prompt("hi").cancel_on(&token).on_event(|event| {
        if event.kind.name() == "tool_execution_end" {
            token.cancel();
        }
    });
    let (result, events) = observe(run).await;
    let expected =
        [(true, "unknown"), (false, "kept"), (true, "did not run"), (true, "did not run")];
    assert_results(&result.state.messages, &expected);
    assert_eq!(named(&events, "agent_end")[0]["end"], "aborted");
}

#[tokio::test]
async fn a_run_terminates_only_if_every_result_asks_and_details_stay_out_of_history() {
    let output = ToolOutput::default().with_details(json!("for observers")).terminating();
    let finish = Tool::raw("finish", "", any_object(), move |_, _| future::ok(output.clone()));
    let model = Fake::new([call(&["finish", "t"]), call(&["finish"])]);
    let agent = model.agent().tools([finish, answering("t", "x")]).build().await.unwrap();
    let (result, events) = observe(agent.prompt("hi")).await;
    assert_eq!((result.end, result.turns), (End::ToolTerminated, 2));
    assert_eq!(result.added.last().unwrap().content(), [Block::text("")]);
    assert_eq!(named(&events, "tool_execution_end")[2]["output"]["details"], "for observers");
    assert!(!serde_json::to_string(&result.state).unwrap().contains("observers"));
}

#[tokio::test]
async fn bad_tools_fail_the_build() {
    let build =
        async |tools: Vec<Tool>| Fake::new([]).agent().tools(tools).build().await.unwrap_err();
    assert!(matches!(build(vec![hanging(" ")]).await, BuildError::UnnamedTool));
    assert!(matches!(build(vec![hanging("a"), hanging("a")]).await, BuildError::DuplicateTool(_)));
    for schema in [json!({ "type": "thing" }), json!({ "$ref": "#/$defs/missing" })] {
        let tool = Tool::raw("t", "", schema, |_, _| future::ok(()));
        assert!(matches!(build(vec![tool]).await, BuildError::Schema { .. }));
    }
}
