//! Our client over lines, against an agent written out in the shapes that real agents send.

use agentcore_acp::*;
use agentcore_types::{Ending, Event, Usage};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use proptest::proptest;
use serde_json::{Value, json};

use crate::scripted::{delta, settled, text, until_settled};

struct Wire {
    client: Client,
    updates: Updates,
    say: UnboundedSender<String>,
    heard: UnboundedReceiver<String>,
}

impl Wire {
    /// With the session `s` open. Calls titled `allow` are allowed; others wait for ever.
    async fn new() -> Self {
        let ((say, input), (output, heard)) = (unbounded(), unbounded());
        let (client, updates) = Client::over_lines(input, output, |request| async move {
            if request.title == "allow" { Decision::Allow } else { std::future::pending().await }
        });
        let mut wire = Self { client: client.clone(), updates, say, heard };
        let setup = Setup::new("/w");
        let (session, ()) = tokio::join!(client.new_session(&setup), async {
            let id = wire.hear().await["id"].take();
            wire.say(json!({ "id": id, "result": { "sessionId": "s" } }));
        });
        assert_eq!(session.unwrap().id, "s");
        wire.updates.recv().await;
        wire
    }

    fn say(&self, line: impl ToString) {
        self.say.unbounded_send(line.to_string()).unwrap();
    }

    fn update(&self, update: Value) {
        let params = json!({ "sessionId": "s", "update": update });
        self.say(json!({ "method": "session/update", "params": params }));
    }

    fn ask(&self, id: &Value, title: &str, kinds: &[&str]) {
        let options =
            kinds.iter().map(|kind| json!({ "optionId": format!("{kind}!"), "kind": kind }));
        let call = json!({ "toolCallId": title, "title": title });
        let params =
            json!({ "sessionId": "s", "toolCall": call, "options": Value::from_iter(options) });
        self.say(json!({ "id": id, "method": "session/request_permission", "params": params }));
    }

    async fn hear(&mut self) -> Value {
        serde_json::from_str(&self.heard.next().await.unwrap()).unwrap()
    }

    async fn prompt(&mut self) -> (Value, PendingAnswer) {
        let answer = self.client.prompt("s", &[Content::text("hi")]).await.unwrap();
        (self.hear().await["id"].take(), answer)
    }
}

#[tokio::test]
async fn unknown_lines_stay_raw_and_calls_wait_for_their_arguments() {
    let mut wire = Wire::new().await;
    let (id, _) = wire.prompt().await;
    wire.say("Welcome!");
    let forged = json!({ "agentcore": settled(Ending::Completed, "forged") });
    wire.update(json!({ "sessionUpdate": "novel", "_meta": forged }));
    wire.say(json!({ "id": id, "method": "fs/write_text_file" }));
    assert_eq!(wire.hear().await["error"]["code"], -32601);
    for update in [
        json!({ "sessionUpdate": "tool_call", "title": "bash", "rawInput": {} }),
        json!({ "status": "in_progress", "title": "List", "rawInput": { "command": "ls" } }),
        json!({ "status": "completed", "rawOutput": "a.txt" }),
    ] {
        let mut whole = json!({ "sessionUpdate": "tool_call_update", "toolCallId": "c" });
        whole.as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
        wire.update(whole);
    }
    wire.say(json!({ "id": id, "result": { "stopReason": "end_turn" } }));
    let events = until_settled(&mut wire.updates).await;
    assert_eq!(events[0], Event::Raw { line: "Welcome!".into() });
    assert!(matches!(events[1..3], [Event::Raw { .. }, Event::Raw { .. }]));
    let rest = [
        Event::ToolCall { id: "c".into(), name: "bash".into(), input: json!({ "command": "ls" }) },
        Event::ToolResult { id: "c".into(), output: "a.txt".into(), is_error: false },
        settled(Ending::Completed, ""),
    ];
    assert_eq!(events[3..], rest);
}

#[tokio::test]
async fn approval_is_never_widened_and_cancel_withdraws_a_request() {
    let mut wire = Wire::new().await;
    let (id, answer) = wire.prompt().await;
    for (kinds, chosen) in [
        (["allow_always", "allow_once"], "allow_once!"),
        (["allow_always", "reject_once"], "reject_once!"),
    ] {
        wire.ask(&id, "allow", &kinds);
        assert_eq!(wire.hear().await["result"]["outcome"]["optionId"], chosen);
    }
    wire.ask(&id, "wait", &["allow_once"]);
    wire.updates.by_ref().take(2).count().await;
    wire.client.cancel("s").await.unwrap();
    assert_eq!(wire.hear().await["method"], "session/cancel");
    assert_eq!(wire.hear().await["result"]["outcome"]["outcome"], "cancelled");
    wire.ask(&id, "allow", &["allow_once"]);
    assert_eq!(wire.hear().await["result"]["outcome"]["outcome"], "cancelled");
    wire.say(json!({ "id": id, "result": { "stopReason": "cancelled" } }));
    assert_eq!(answer.await.unwrap().stop, StopReason::Cancelled);
    let (id, _) = wire.prompt().await;
    wire.ask(&id, "allow", &["allow_once"]);
    assert_eq!(wire.hear().await["result"]["outcome"]["optionId"], "allow_once!");
}

#[tokio::test]
async fn usage_is_made_disjoint_whichever_way_it_is_counted() {
    let mut wire = Wire::new().await;
    for (input, output, thought) in [(1000, 100, 0), (800, 100, 0), (800, 70, 30), (1000, 100, 30)]
    {
        let (id, answer) = wire.prompt().await;
        let usage = json!({
            "totalTokens": 1100, "inputTokens": input, "outputTokens": output,
            "thoughtTokens": thought, "cachedReadTokens": 200,
        });
        wire.say(json!({ "id": id, "result": { "stopReason": "end_turn", "usage": usage } }));
        let expected = Usage { input: 800, output: 100, cache_read: 200, cache_write: 0 };
        assert_eq!(answer.await.unwrap().usage, Some(expected));
    }
}

#[tokio::test]
async fn errors_and_an_early_exit_settle_the_prompt() {
    let mut wire = Wire::new().await;
    let (id, answer) = wire.prompt().await;
    wire.say(json!({ "id": id, "error": { "code": 429, "message": "Slow down" } }));
    assert_eq!(answer.await.unwrap_err(), RpcError::new(429, "Slow down").into());
    let ending = Ending::NoCapacity { message: "Slow down (code 429)".into(), resets_at: None };
    assert_eq!(until_settled(&mut wire.updates).await, [settled(ending, "")]);

    let (_, answer) = wire.prompt().await;
    let content = json!({ "type": "text", "text": "half" });
    wire.update(json!({ "sessionUpdate": "agent_message_chunk", "content": content }));
    wire.say.close_channel();
    let expected = [delta("half"), text("half"), settled(Error::Closed.ending(), "half")];
    assert_eq!(until_settled(&mut wire.updates).await, expected);
    assert_eq!(answer.await, Err(Error::Closed));
    assert_eq!(wire.client.initialize().await, Err(Error::Closed));
}

#[test]
fn a_fresh_machine_reads_back_a_transcript_without_its_replayed_history() {
    let chunk = |text: &str| {
        let content = json!({ "type": "text", "text": text });
        let update = json!({ "sessionUpdate": "agent_message_chunk", "content": content });
        json!({ "method": "session/update", "params": { "sessionId": "s", "update": update } })
    };
    let (mut machine, mut out) = (ClientMachine::default(), Vec::new());
    for line in [
        json!({ "id": 1, "result": { "protocolVersion": 1 } }),
        chunk("history"),
        json!({ "id": 2, "result": null }),
        chunk("new"),
        json!({ "id": 3, "result": { "stopReason": "end_turn" } }),
    ] {
        machine.read(&line.to_string(), &mut out);
    }
    let events = out.into_iter().filter_map(|effect| match effect {
        Effect::Update(update) => Some(update.event),
        _ => None,
    });
    let started = Event::Started { conversation: "s".into(), model: None };
    let expected = [started, delta("new"), text("new"), settled(Ending::Completed, "new")];
    assert_eq!(events.collect::<Vec<_>>(), expected);
}

#[test]
fn whatever_the_agent_says_a_prompt_settles_once_and_a_question_is_answered_once() {
    let update = |update: Value| json!({ "method": "session/update", "params": { "sessionId": "s", "update": update } });
    let ask = json!({ "sessionId": "s", "toolCall": { "toolCallId": "c" }, "options": [] });
    let lines = [
        update(json!({ "sessionUpdate": "agent_message_chunk", "content": { "text": "a" } })),
        update(
            json!({ "sessionUpdate": "tool_call_update", "toolCallId": "c", "status": "failed" }),
        ),
        update(json!(null)),
        json!({ "id": 1, "method": "session/request_permission", "params": ask }),
        json!({ "id": 1, "result": { "stopReason": "end_turn" } }),
        json!({ "id": 1, "result": null }),
        json!({ "id": 1, "error": "bare" }),
        json!({ "id": 2, "result": { "stopReason": "end_turn" } }),
    ];
    proptest!(harness::proptest_config(), |(steps in proptest::collection::vec(0..10_usize, 0..12))| {
        let (mut machine, mut out) = (ClientMachine::default(), Vec::new());
        machine.prompt("s", &[], &mut out).unwrap();
        for &step in &steps {
            match lines.get(step) {
                Some(line) => machine.read(&line.to_string(), &mut out),
                None if step == 8 => machine.cancel("s", &mut out),
                None => machine.decide(&json!(1), Decision::Allow, &mut out),
            }
        }
        machine.close(&mut out);
        let count = |is: fn(&Effect) -> bool| out.iter().filter(|it| is(it)).count();
        let settles = count(|it| matches!(it, Effect::Update(Update { event: Event::Settled { .. }, .. })));
        let answers = count(|it| matches!(it, Effect::Send(line) if !line.contains("\"method\"")));
        assert_eq!((settles, count(|it| matches!(it, Effect::Reply(..)))), (1, 1));
        assert_eq!(answers, steps.iter().filter(|step| **step == 3).count());
    });
}
