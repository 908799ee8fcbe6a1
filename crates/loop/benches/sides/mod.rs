//! Our loop, Pi's and Rig's, each doing one job against the same scripted Anthropic server.
//!
//! Each side reads every event, and is timed from the prompt to the end of the run. Pi times itself
//! on a second run in its process, so neither Node's start nor its first compilation counts.

#![allow(clippy::unwrap_used, reason = "a benchmark that goes wrong should stop")]

#[path = "../../tests/it/rig_transport.rs"]
mod rig_transport;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use agentcore_loop::{Agent, Tool};
use agentcore_model::scripted::{Reply, ScriptedServer};
use agentcore_model::wire::Limits;
use agentcore_model::{Client, WireApi};
use futures::StreamExt;
use harness::bench::{Bench, Target};
use rig_agent::AgentBuilder;
use rig_agent::agent::MultiTurnStreamItem;
use rig_core::message::ToolName;
use rig_core::streaming::{Item, StreamEvent};
use rig_core::tool::DynamicTool;
use serde_json::{Value, json};

use self::rig_transport::{MODEL, rig_model};

const ROUNDS: usize = 7;
const RESULT_BYTES: usize = 4096;
const MAX_TURNS: u32 = 1_000_000;

/// What a side saw: bytes of streamed text, tool calls, and bytes of their `text` arguments.
pub(crate) type Seen = [usize; 3];

/// A reply that calls the one tool.
#[allow(dead_code, reason = "not every benchmark calls it")]
pub(crate) fn call(text: &str) -> Reply {
    Reply::tool("work", json!({ "text": text }))
}

/// `script` is the replies of one run.
pub(crate) fn compare(bench: &Bench, workload: &str, script: Vec<Reply>, expected: Seen) {
    let server =
        ScriptedServer::respond(move |request| script[request.index % script.len()].clone());
    let server = server.keep_last(1);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let checked = |(time, seen): (Duration, Seen)| {
        assert_eq!(seen, expected);
        time
    };
    bench
        .compare(workload, || checked(runtime.block_on(ours(&server))))
        .peer("pi-agent-core", Target::Ratio(10.0), || checked(pi(&server)))
        .peer("Rig", Target::Ratio(2.0), || checked(runtime.block_on(rig(&server))))
        .run(ROUNDS);
}

#[derive(Default)]
struct Work {
    calls: AtomicUsize,
    argument_bytes: AtomicUsize,
}

impl Work {
    fn schema() -> Value {
        json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] })
    }

    fn run(&self, arguments: &Value) -> String {
        self.calls.fetch_add(1, Relaxed);
        self.argument_bytes.fetch_add(arguments["text"].as_str().unwrap().len(), Relaxed);
        "r".repeat(RESULT_BYTES)
    }

    fn seen(&self, text_bytes: usize) -> Seen {
        [text_bytes, self.calls.load(Relaxed), self.argument_bytes.load(Relaxed)]
    }
}

async fn ours(server: &ScriptedServer) -> (Duration, Seen) {
    let work = Arc::new(Work::default());
    let shared = Arc::clone(&work);
    let tool = Tool::raw("work", "Works.", Work::schema(), move |arguments, _| {
        std::future::ready(Ok(shared.run(&arguments)))
    });
    let model = Client::builder("anthropic", MODEL).base_url(server.base_url(WireApi::Anthropic));
    // At ten times its size, a reply is past the default limit.
    let mut limits = Limits::default();
    limits.response_bytes = usize::MAX;
    let model = model.api_key("dummy").limits(limits).build().unwrap();
    let agent = Agent::builder(model).tool(tool).max_turns(MAX_TURNS).build().await.unwrap();

    let (started, mut text_bytes) = (Instant::now(), 0);
    let mut events = agent.prompt("go").stream();
    while let Some(event) = events.next().await {
        text_bytes += event.text_delta().map_or(0, str::len);
    }
    events.result().await.answer().unwrap();
    (started.elapsed(), work.seen(text_bytes))
}

async fn rig(server: &ScriptedServer) -> (Duration, Seen) {
    let work = Arc::new(Work::default());
    let shared = Arc::clone(&work);
    let name = ToolName::new("work").unwrap();
    let tool = DynamicTool::new(name, "Works.", Work::schema(), move |arguments| {
        Box::pin(std::future::ready(Ok(shared.run(&arguments).into())))
    });
    let agent = AgentBuilder::new(rig_model(server)).dynamic_tool(tool).build();

    let (started, mut text_bytes) = (Instant::now(), 0);
    let mut events = agent.prompt("go").max_turns(MAX_TURNS as usize).stream();
    while let Some(event) = events.next().await {
        if let MultiTurnStreamItem::StreamAssistantItem(Item::Event(StreamEvent::Text {
            text,
            ..
        })) = event.unwrap()
        {
            text_bytes += text.len();
        }
    }
    (started.elapsed(), work.seen(text_bytes))
}

fn pi(server: &ScriptedServer) -> (Duration, Seen) {
    let mut command = harness::tools::peer("pi-loop.ts");
    command.env_clear().args([
        &server.base_url(WireApi::Anthropic),
        MODEL,
        &RESULT_BYTES.to_string(),
    ]);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (milliseconds, seen): (f64, Seen) = serde_json::from_slice(&output.stdout).unwrap();
    (Duration::from_secs_f64(milliseconds / 1000.0), seen)
}
