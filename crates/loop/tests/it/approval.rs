use agentcore_loop::{
    Agent, BoxError, Builder, Decision, End, Execution, IfMissing, Interceptor, RunError, Scope,
    Session, SqliteStore, ToolUse, async_trait,
};
use serde_json::json;

use crate::fake::*;

async fn agent(model: &Fake, ran: &Log<&'static str>, execution: Execution) -> Agent {
    let tools =
        [echo("look", ran), echo("pay", ran).needs_approval(), echo("wipe", ran).needs_approval()];
    model.agent().tools(tools).execution(execution).build().await.unwrap()
}

#[tokio::test]
async fn a_pause_survives_a_restart_and_each_call_runs_once() {
    let folder = tempfile::tempdir().unwrap();
    let (model, ran) = (Fake::new([call(&["pay", "look", "wipe"]), say("ok")]), Log::default());
    let open = async || {
        let store = SqliteStore::open(folder.path().join("db")).unwrap();
        let agent = agent(&model, &ran, Execution::Parallel).await;
        Session::open(agent, store, "s", IfMissing::Create).await.unwrap()
    };
    let (result, events) = observe(open().await.prompt("hi")).await;
    assert_eq!((result.end, ran.all()), (End::AwaitingApproval, vec!["look"]));
    assert_eq!(named(&events, "approval_requested").len(), 2);

    let session = open().await;
    assert_eq!(
        session.state().approvals().iter().map(|r| &r.tool).collect::<Vec<_>>(),
        ["pay", "wipe"]
    );
    assert!(matches!(
        session.run(()).approve("look").await.error,
        Some(RunError::NoSuchApproval(_))
    ));
    assert_eq!(observe(session.run(()).approve("pay")).await.0.end, End::AwaitingApproval);

    let session = open().await;
    assert!(matches!(
        session.run(()).approve("pay").await.error,
        Some(RunError::NoSuchApproval(_))
    ));
    let (result, _) = observe(session.run(()).deny("wipe", "too risky")).await;
    assert_eq!((result.answer().unwrap().as_str(), ran.all()), ("ok", vec!["look", "pay"]));
    assert_results(
        &open().await.state().messages,
        &[(false, "{}"), (false, "{}"), (true, "too risky")],
    );
}

#[tokio::test]
async fn a_sequential_batch_waits_behind_the_held_call() {
    let (model, ran) = (Fake::new([call(&["pay", "look"]), say("ok")]), Log::default());
    let agent = agent(&model, &ran, Execution::Sequential).await;
    let state = agent.prompt("hi").await.state;
    assert!(ran.all().is_empty());
    assert_eq!(observe(agent.run(()).state(state).approve("pay")).await.0.end, End::Stop);
    assert_eq!(ran.all(), ["pay", "look"]);
}

#[tokio::test]
async fn a_new_prompt_denies_what_waits() {
    let (model, ran) = (Fake::new([call(&["pay"]), say("ok")]), Log::default());
    let agent = agent(&model, &ran, Execution::Parallel).await;
    let state = agent.prompt("hi").await.state;
    let (result, _) = observe(agent.prompt("never mind").state(state)).await;
    assert!(ran.all().is_empty());
    assert_results(&result.state.messages, &[(true, "denied")]);
    assert_eq!(texts(&result.state.messages)[3..], ["never mind", "ok"]);
}

#[tokio::test]
async fn an_approval_holds_only_for_the_arguments_that_were_shown() {
    struct Amount;
    #[async_trait]
    impl Interceptor<u32> for Amount {
        async fn before_tool(&self, scope: &Scope<u32>, _: &ToolUse) -> Result<Decision, BoxError> {
            Ok(Decision::Rewrite(json!({ "amount": scope.context() })))
        }
    }
    struct AskAlways;
    #[async_trait]
    impl Interceptor<u32> for AskAlways {
        async fn before_tool(&self, _: &Scope<u32>, _: &ToolUse) -> Result<Decision, BoxError> {
            Ok(Decision::Ask("money".into()))
        }
    }
    let pay = agentcore_loop::Tool::raw("pay", "", any_object(), |args, _| async { Ok(args) });
    let builder = Builder::new(Fake::new([call(&["pay"]), say("ok")])).tool(pay);
    let agent = builder.interceptor(AskAlways).interceptor(Amount).build().await.unwrap();
    let state = agent.run(5).prompt("hi").await.state;
    assert_eq!(
        (state.approvals()[0].reason.as_str(), &state.approvals()[0].arguments),
        ("money", &json!({ "amount": 5 }))
    );

    let state = agent.run(500).state(state).approve("pay").await.state;
    assert_eq!(state.approvals()[0].arguments, json!({ "amount": 500 }));
    assert_results(&agent.run(500).state(state).approve("pay").await.added, &[(false, "500")]);
}
