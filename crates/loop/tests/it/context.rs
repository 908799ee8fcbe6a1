use agentcore_loop::model::{Block, ErrorClass, Media, Message, Role};
use agentcore_loop::{
    BuildError, ContextPolicy, End, RunError, State, Summarize, Tool, estimate_tokens, shorten,
};
use proptest::prelude::*;

use crate::fake::*;

/// A task, then ten exchanges of about 200 tokens each.
fn long_state() -> State {
    let exchange =
        |n: u32| [Message::assistant(format!("{n:>400}")), Message::user(format!("{n:<400}"))];
    State::new([Message::user("the task")].into_iter().chain((0..10).flat_map(exchange)))
}

fn limit(tokens: u64) -> ContextPolicy {
    ContextPolicy::default().limit(tokens + 100, 100)
}

#[tokio::test]
async fn the_default_keeps_the_task_and_a_suffix_and_is_stored() {
    let model = Fake::new([call(&["t"]), say("ok")]);
    let builder = model.agent().tool(answering("t", "x")).context_policy(limit(1000));
    let agent = builder.build().await.unwrap();
    let (result, events) = observe(agent.prompt("now").state(long_state())).await;

    let [first, second] = model.requests().try_into().unwrap();
    let sent = texts(&first.messages);
    assert_eq!((sent[0].as_str(), sent.last().unwrap().as_str()), ("the task", "now"));
    assert!(sent[1].contains("left out"));
    assert!((500..=1000).contains(&first.messages.iter().map(|m| estimate_tokens(m)).sum::<u64>()));
    assert!(second.messages.starts_with(&first.messages), "the cached prefix should hold");
    let [end] = named(&events, "context_compaction_end").try_into().unwrap();
    assert!(
        end["tokens_before"].as_u64() > Some(2000) && end["tokens_after"].as_u64() <= Some(1000)
    );
    assert_eq!(result.state.messages.len(), 25);
}

#[tokio::test]
async fn a_summary_is_billed_and_paid_for_once_across_runs() {
    let summariser = Fake::new([with(say("we counted"), input(700))]);
    let model = Fake::new([with(say("one"), input(10)), say("two")]);
    let policy = limit(1500).compactor(Summarize::default().model(summariser.clone()));
    let agent = model.agent().tool(hanging("t")).context_policy(policy).build().await.unwrap();
    let result = agent.prompt("now").state(long_state()).await;
    assert_eq!(result.spend.usage.input, 710);
    let stored = serde_json::from_value(serde_json::to_value(result.state).unwrap()).unwrap();
    assert_eq!(agent.prompt("more").state(stored).await.answer().unwrap(), "two");

    let [asked] = summariser.requests().try_into().unwrap();
    assert!(asked.tools.is_empty() && asked.messages[0].text().contains("[user] the task"));
    let [first, second] = model.requests().try_into().unwrap();
    assert!(first.messages[1].text().ends_with("\nwe counted"));
    assert_eq!(first.messages.len(), 2 + 4);
    assert!(second.messages.starts_with(&first.messages));
}

#[tokio::test]
async fn a_long_run_compacts_again_and_again_with_calls_beside_their_results() {
    let model = Fake::new(std::iter::repeat_n(call(&["a", "b"]), 30).chain([say("ok")]));
    let summariser = Fake::new(vec![say("so far"); 30]);
    let policy = limit(1200).compactor(Summarize::default().keep(2).model(summariser.clone()));
    let tools = ["a", "b"].map(|name| answering(name, &"x".repeat(400)));
    let agent = model.agent().tools(tools).context_policy(policy).build().await.unwrap();
    assert_eq!(observe(agent.prompt("the task")).await.0.end, End::Stop);
    assert!((4..10).contains(&summariser.requests().len()));
    for request in model.requests() {
        assert_eq!(request.messages[0].text(), "the task");
        assert!(results(&request.messages).iter().all(|(is_error, _)| !is_error));
        assert!(request.messages.iter().filter(|m| m.role() == Role::User).count() <= 2);
    }
}

#[tokio::test]
async fn a_batch_that_alone_overfills_the_window_is_cut_to_fit() {
    let model = Fake::new([call(&["a", "b", "small"]), call(&["small"]), say("ok")]);
    let big = "x".repeat(20_000);
    let tools = [answering("a", &big), answering("b", &big), answering("small", "whole")];
    let agent = model.agent().tools(tools).context_policy(limit(2000)).build().await.unwrap();
    let (result, _) = observe(agent.prompt("the task")).await;
    assert_eq!((result.end, result.state.messages[2].text()), (End::Stop, big));
    let [_, second, third] = model.requests().try_into().unwrap();
    assert_results(&second.messages, &[(false, "omitted"), (false, "omitted"), (false, "whole")]);
    assert!(third.messages.starts_with(&second.messages));
}

#[tokio::test]
async fn a_useless_summary_or_an_oversized_prompt_fails_the_run() {
    for reply in [say(" "), call(&["t"]), fail(ErrorClass::Auth)] {
        let builder =
            Fake::new([reply]).agent().context_policy(limit(1000).compactor(Summarize::default()));
        let (result, events) =
            observe(builder.build().await.unwrap().prompt("now").state(long_state())).await;
        assert!(matches!(result.error, Some(RunError::Compaction(_))));
        assert_eq!(named(&events, "context_compaction_end")[0]["success"], false);
    }
    let builder = || Fake::new([]).agent().context_policy(limit(100));
    for (system, prompt) in [(0, 1000), (1000, 1)] {
        let agent = builder().system_prompt("s".repeat(system)).build().await.unwrap();
        let error = agent.prompt("p".repeat(prompt)).await.error;
        assert!(matches!(error, Some(RunError::ContextTooLarge { target: 100, .. })));
    }
    let error = builder().context_policy(limit(0)).build().await.unwrap_err();
    assert!(matches!(error, BuildError::NoRoom { .. }));
}

#[tokio::test]
async fn the_providers_count_outranks_a_low_estimate() {
    let model = Fake::new([with(call(&["t"]), input(5000)), say("ok")]);
    let agent = model.agent().tool(answering("t", "x")).context_policy(limit(4000)).build().await;
    let (result, events) = observe(agent.unwrap().prompt("now").state(long_state())).await;
    assert_eq!(
        (result.end, &named(&events, "context_compaction_end")[0]["turn"]),
        (End::Stop, &2.into())
    );
    assert!(model.requests()[1].messages.len() < model.requests()[0].messages.len());
}

#[tokio::test]
async fn an_overflow_is_answered_by_compacting_once() {
    let overflow = || fail(ErrorClass::ContextOverflow);
    for (second, end) in [(say("ok"), End::Stop), (overflow(), End::Error)] {
        let model = Fake::new([overflow(), second, say("never")]);
        let agent = model.agent().build().await.unwrap();
        assert_eq!(observe(agent.prompt("now").state(long_state())).await.0.end, end);
        let [first, second] = model.requests().try_into().unwrap();
        assert!(second.messages.len() < first.messages.len() / 2);
    }
    let model = Fake::new([overflow(), say("never")]);
    let error = model.agent().build().await.unwrap().prompt("all there is").await.error;
    assert!(matches!(error, Some(RunError::Model(_))) && model.requests().len() == 1);
}

#[tokio::test]
async fn large_results_are_cut_in_requests_alone() {
    let text = format!("start{}end", "é".repeat(500));
    let blocks = vec![Block::text(&text), Media::bytes("image/png", vec![0; 999]).into()];
    let tool = Tool::raw("t", "", any_object(), move |_, _| futures::future::ok(blocks.clone()));
    let model = Fake::new([call(&["t"]), say("")]);
    let agent =
        model.agent().tool(tool).context_policy(limit(9000).max_result_bytes(100)).build().await;
    let (result, events) = observe(agent.unwrap().prompt("hi")).await;

    let [cut, note] = model.requests()[1].messages[2].content().to_vec().try_into().unwrap();
    let cut = cut.as_text().unwrap();
    assert!(
        cut.len() <= 100
            && cut.starts_with("start")
            && cut.ends_with("end")
            && cut.contains("omitted")
    );
    assert_eq!(note, Block::text("[image of 999 bytes omitted]"));
    assert_eq!(result.state.messages[2].text(), text);
    assert_eq!(named(&events, "context_compaction_end").len(), 1);
}

proptest! {
    #![proptest_config(harness::proptest_config())]

    #[test]
    fn shortened_text_fits(text in "[aé你🦀]{0,80}", max in 0usize..120) {
        let short = shorten(&text, max);
        prop_assert!(short.len() <= max);
        prop_assert_eq!(short == text, text.len() <= max);
    }
}
