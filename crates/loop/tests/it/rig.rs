use std::sync::atomic::{AtomicU64, Ordering};

use agentcore_loop::model::{Block, Media, Message, Prompt, Usage};
use agentcore_loop::rig::{self, RigModel};
use agentcore_loop::{Agent, State};
use agentcore_model::scripted::{Cut, Reply, ScriptedServer};
use rig_core::message::{DocumentSourceKind, Image, ImageMediaType, ToolName, ToolResultContent};
use rig_core::tool::{DynamicTool, ToolOutput};
use serde_json::json;

use crate::fake::*;
use crate::rig_transport::rig_model;

fn camera() -> DynamicTool {
    DynamicTool::new(ToolName::new("camera").unwrap(), "Looks.", any_object(), |arguments| {
        let data = DocumentSourceKind::Raw(vec![1, 2, 3]);
        let image =
            Image { data, media_type: Some(ImageMediaType::PNG), detail: None, native: None };
        let content = vec![ToolResultContent::json(arguments), ToolResultContent::Image(image)];
        Box::pin(async { ToolOutput::content(content) })
    })
}

#[tokio::test]
async fn a_rig_model_and_tool_keep_signatures_media_and_options_across_turns_and_storage() {
    let usage = Usage { input: 20, output: 5, cache_read: 80, cache_write: 3 };
    let looks = Reply::thinking("hm")
        .and_tool("camera", json!({ "zoom": 2 }))
        .and_tool("camera", json!({}));
    let server =
        ScriptedServer::start([looks.chunk_bytes(3).usage(usage), Reply::text("a cat").forever()]);
    let calls = AtomicU64::new(100);
    let model = RigModel::new(rig_model(&server)).with_options(move |_, request| {
        request.max_tokens = Some(calls.fetch_add(1, Ordering::Relaxed));
        Ok(())
    });
    let agent = Agent::builder(model)
        .system_prompt("Look.")
        .tool(rig::tool(camera()))
        .build()
        .await
        .unwrap();

    let photo =
        Prompt::new(vec!["what is it?".into(), Media::bytes("image/jpeg", vec![4, 5, 6]).into()]);
    let (result, _) = observe(agent.prompt(Message::User(photo))).await;
    assert_eq!(result.answer().unwrap(), "a cat");
    assert_eq!(result.added[1].as_assistant().unwrap().usage, usage);
    assert_eq!(result.added[1].content()[0], Block::Thinking("hm".into()));
    let seen = [Block::text(r#"{"zoom":2}"#), Media::bytes("image/png", vec![1, 2, 3]).into()];
    assert_eq!(result.added[2].content(), seen);

    let stored: State =
        serde_json::from_value(serde_json::to_value(result.state).unwrap()).unwrap();
    agent.prompt("sure?").state(stored).await.answer().unwrap();
    for (request, max_tokens) in server.requests()[1..].iter().zip([101, 102]) {
        assert_eq!(
            (&request.json()["max_tokens"], request.system_text().trim()),
            (&json!(max_tokens), "Look.")
        );
        let [asked, reply, results, ..] = request.messages() else { panic!("too few messages") };
        assert_eq!(asked["content"][1]["source"]["data"], "BAUG");
        assert!(!reply["content"][0]["signature"].as_str().unwrap().is_empty());
        assert_eq!(results["content"][1]["tool_use_id"], reply["content"][2]["id"]);
        assert_eq!(results["content"][0]["content"][1]["source"]["data"], "AQID");
    }
}

#[tokio::test]
async fn a_rig_stream_that_ends_early_is_retried() {
    let server =
        ScriptedServer::start([Reply::text("half").end_early(Cut::Midway), Reply::text("ok")]);
    let agent = Agent::builder(RigModel::new(rig_model(&server))).build().await.unwrap();
    assert_eq!(texts(&agent.prompt("hi").await.added), ["hi", "ok"]);
}
