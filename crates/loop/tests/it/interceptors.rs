use agentcore_loop::model::{
    AssistantMessage, Block, Delta, Message, Replay, Request, SharedMessage, StopReason, ToolCall,
};
use agentcore_loop::{
    BoxError, Decision, End, Interceptor, NextTurn, Scope, ToolOutput, ToolUse, Turn, async_trait,
};
use serde_json::json;

use crate::fake::*;

/// Logs each point that it passes, and fails at one of them.
pub(crate) struct Trace(pub(crate) &'static str, pub(crate) Log<String>, pub(crate) &'static str);

impl Trace {
    fn at(&self, point: &str) -> Result<(), BoxError> {
        self.1.push(format!("{}:{point}", self.0));
        if point == self.2 { Err("no".into()) } else { Ok(()) }
    }
}

#[async_trait]
impl Interceptor for Trace {
    fn name(&self) -> &str {
        self.0
    }

    async fn transform_context(
        &self,
        _: &Scope,
        _: &mut Vec<SharedMessage>,
    ) -> Result<(), BoxError> {
        self.at("transform")
    }

    async fn before_model(&self, _: &Scope, _: &mut Request) -> Result<(), BoxError> {
        self.at("request")
    }

    async fn after_model(&self, _: &Scope, _: &mut AssistantMessage) -> Result<(), BoxError> {
        self.at("reply")
    }

    async fn before_tool(&self, _: &Scope, _: &ToolUse) -> Result<Decision, BoxError> {
        self.at("call").map(|()| Decision::Allow)
    }

    async fn after_tool(&self, _: &Scope, _: &ToolUse, _: &mut ToolOutput) -> Result<(), BoxError> {
        self.at("result")
    }

    async fn next_turn(&self, _: &Scope, _: &mut NextTurn) -> Result<(), BoxError> {
        self.at("next")
    }

    async fn should_stop(&self, _: &Scope, _: &Turn) -> bool {
        self.at("stop").is_ok()
    }
}

async fn traced(reply: Reply, failing: &'static str) -> (agentcore_loop::RunResult, String) {
    let log = Log::default();
    let builder = Fake::new([reply]).agent().tool(answering("t", "secret"));
    let builder = builder.interceptor(Trace("a", log.clone(), "")).interceptor(Trace(
        "b",
        log.clone(),
        failing,
    ));
    (observe(builder.build().await.unwrap().prompt("hi")).await.0, log.all().join(" "))
}

#[tokio::test]
async fn they_nest_like_middleware_and_the_first_stop_wins() {
    let (result, log) = traced(call(&["t"]), "").await;
    let expected = "a:transform b:transform a:request b:request b:reply a:reply \
                    a:call b:call b:result a:result b:next a:next b:stop";
    assert_eq!((result.end, log.as_str()), (End::Stop, expected));

    let (_, log) = traced(with(call(&["t"]), Delta::stop(StopReason::Length)), "").await;
    assert!(!log.contains("call") && !log.contains("result"), "{log}");
}

#[tokio::test]
async fn an_error_fails_the_run_or_only_the_call() {
    for (point, phase) in [
        ("request", "before the model"),
        ("reply", "after the model"),
        ("next", "while preparing the next turn"),
    ] {
        let (result, log) = traced(call(&["t"]), point).await;
        assert_eq!(
            result.error.unwrap().to_string(),
            format!("the interceptor b failed {phase}: no")
        );
        assert_eq!(log.matches("b:request").count(), 1);
    }
    for point in ["call", "result"] {
        let (result, log) = traced(call(&["t"]), point).await;
        assert_results(&result.added, &[(true, "the interceptor b failed")]);
        assert!(result.error.is_none() && log.contains("a:result"));
    }
}

#[tokio::test]
async fn calls_are_blocked_and_rewritten_before_validation_and_all_are_seen_after() {
    struct Policy(Log<(String, bool, u32)>);
    #[async_trait]
    impl Interceptor for Policy {
        async fn before_tool(&self, _: &Scope, call: &ToolUse) -> Result<Decision, BoxError> {
            Ok(match call.id.as_str() {
                "blocked" => Decision::Block("not today".into()),
                "mended" => Decision::Rewrite(json!({ "n": 1 })),
                "spoiled" => Decision::Rewrite(json!(7)),
                "panics" => panic!("bug"),
                _ => Decision::Allow,
            })
        }

        async fn after_tool(
            &self,
            _: &Scope,
            call: &ToolUse,
            _: &mut ToolOutput,
        ) -> Result<(), BoxError> {
            self.0.push((call.id.clone(), call.executed(), call.attempts));
            Ok(())
        }
    }
    let (seen, ran) = (Log::default(), Log::default());
    let ids = ["blocked", "spoiled", "unknown", "panics", "mended"];
    let batch = ids.map(|id| (id, if id == "unknown" { "u" } else { "t" }, "{}"));
    let builder = Fake::new([calls(&batch), say("")]).agent().tool(echo("t", &ran));
    let (result, events) =
        observe(builder.interceptor(Policy(seen.clone())).build().await.unwrap().prompt("hi"))
            .await;

    let expected = [
        (true, "not today"),
        (true, "not valid"),
        (true, "no tool"),
        (true, "panicked: bug"),
        (false, r#"{"n":1}"#),
    ];
    assert_results(&result.added, &expected);
    assert_eq!(
        seen.all(),
        ids.map(|id| (id.to_owned(), id == "mended", u32::from(id == "mended")))
    );
    assert_eq!(ran.all(), ["t"]);
    assert_eq!(named(&events, "tool_execution_start")[4]["call"]["arguments"], "{}");
    assert_eq!(named(&events, "tool_execution_end")[4]["arguments"], json!({ "n": 1 }));
    assert!(result.added[1].tool_calls().all(|call| call.arguments == "{}"));
}

#[tokio::test]
async fn editing_a_reply_drops_its_replay_data() {
    struct Redact;
    #[async_trait]
    impl Interceptor for Redact {
        async fn after_model(
            &self,
            _: &Scope,
            reply: &mut AssistantMessage,
        ) -> Result<(), BoxError> {
            reply.content = vec![Block::text(reply.text().replace("secret", "***"))];
            Ok(())
        }
    }
    let signed =
        |text| with(say(text), Delta::Replay(Replay { format: "f".into(), data: "1".into() }));
    let builder = Fake::new([signed("a secret"), signed("plain")]).agent().interceptor(Redact);
    let agent = builder.build().await.unwrap();
    for expected in [("a ***", false), ("plain", true)] {
        let reply = agent.prompt("hi").await.added.remove(1);
        assert_eq!(
            (reply.text().as_str(), reply.as_assistant().unwrap().replay.is_some()),
            expected
        );
    }
}

#[tokio::test]
async fn no_edit_can_send_an_unpaired_call_or_result() {
    struct Careless;
    #[async_trait]
    impl Interceptor for Careless {
        async fn transform_context(
            &self,
            _: &Scope,
            messages: &mut Vec<SharedMessage>,
        ) -> Result<(), BoxError> {
            messages.push(Message::tool_result(&ToolCall::new("stray", "t", "{}"), "x").into());
            Ok(())
        }

        async fn before_model(&self, _: &Scope, request: &mut Request) -> Result<(), BoxError> {
            request.messages.pop_if(|last| last.as_tool_result().is_some());
            Ok(())
        }
    }
    let model = Fake::new([call(&["a", "b"]), say("ok")]);
    let builder = model.agent().tools([answering("a", "1"), answering("b", "2")]);
    let result = builder.interceptor(Careless).build().await.unwrap().prompt("hi").await;
    assert_results(&model.requests()[1].messages, &[(false, "1"), (true, "unknown")]);
    assert_results(&result.state.messages, &[(false, "1"), (false, "2")]);
}

#[tokio::test]
async fn the_next_turn_can_switch_everything_for_this_run_alone() {
    struct Switch(Fake);
    #[async_trait]
    impl Interceptor for Switch {
        async fn next_turn(&self, scope: &Scope, next: &mut NextTurn) -> Result<(), BoxError> {
            if scope.turn() == 1 {
                next.set_model(self.0.clone());
                next.set_system_prompt(format!("{} and more", next.system_prompt()));
                next.set_tools([answering("new", "from new")])?;
                next.options_mut().temperature = Some(0.5);
                next.state.messages.push("reminder".into());
            }
            Ok(())
        }
    }
    let (first, second) =
        (Fake::new([call(&["old"]), say("")]), Fake::new([call(&["new"]), say("")]));
    let builder = first.agent().system_prompt("base").tool(answering("old", "from old"));
    let agent = builder.interceptor(Switch(second.clone())).build().await.unwrap();
    let (result, _) = observe(agent.prompt("hi")).await;
    assert_results(&result.added, &[(false, "from old"), (false, "from new")]);
    let setup =
        |r: &Request| (r.system.to_string(), r.tools[0].name.clone(), r.options.temperature);
    assert_eq!(setup(&second.requests()[0]), ("base and more".into(), "new".into(), Some(0.5)));
    assert_eq!(second.requests()[0].messages[3].text(), "reminder");

    assert_eq!(agent.prompt("again").await.end, End::Stop);
    assert_eq!(setup(&first.requests()[1]), ("base".into(), "old".into(), None));
}
