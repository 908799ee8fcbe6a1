//! What requests look like on the wire.

use std::collections::HashSet;

use agentcore_model::scripted::{Reply, ScriptedServer};
use agentcore_model::wire::Codec;
use agentcore_model::{
    AssistantMessage, Block, CacheRetention, Effort, ErrorClass, Media, Message, Provider,
    Reasoning, Request, SharedMessage, ToolCall, ToolChoice, ToolResultMessage, WireApi,
};
use serde_json::{Value, json};

use crate::support::*;

fn body_of(codec: &Codec, request: &Request) -> Value {
    serde_json::from_slice(&codec.encode(request).unwrap().body).unwrap()
}

fn body(provider: &str, model: &str, request: &Request) -> Value {
    let provider = Provider::named(provider).unwrap();
    body_of(&Codec::new(provider.api_for(model), provider.model_info(model)), request)
}

fn after_calls(calls: &[ToolCall]) -> Request {
    let mut request = request();
    answer_calls(
        &mut request,
        AssistantMessage::new(calls.iter().cloned().map(Block::from).collect()),
    );
    request
}

#[tokio::test]
async fn awkward_tool_names_get_distinct_stable_legal_names_that_lead_back() {
    let long = "x".repeat(90);
    let names = ["a.b", "a/b", "a_b", &long, "1st"];
    for api in WireApi::ALL {
        let server = ScriptedServer::respond(|request| {
            request
                .tool_names()
                .into_iter()
                .fold(Reply::empty(), |reply, name| reply.and_tool(name, json!({})))
        });
        let mut request = with_tools(request(), names.map(tool));
        let reply = client(&server, api).complete(request.clone()).await.unwrap();
        assert_eq!(reply.tool_calls().map(|call| &call.name).collect::<Vec<_>>(), names, "{api}");

        answer_calls(&mut request, reply);
        request.tools = [tool("a/b")].into();
        client(&server, api).complete(request).await.unwrap();
        let [first, second] = server.requests().try_into().unwrap();
        let wire = first.tool_names();
        assert_eq!(wire.iter().collect::<HashSet<_>>().len(), names.len());
        let legal = |name: &String| {
            name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        assert!(wire.iter().all(legal) && wire[2] == "a_b", "{wire:?}");
        assert_eq!(second.tool_names(), [&*wire[1]]);
        assert!(
            wire.iter().all(|name| second.contains(name)) && !second.contains("a.b"),
            "{second:?}"
        );
    }
}

/// One conversation visits every API twice, and is stored and restored between turns.
#[tokio::test]
async fn a_conversation_moves_between_providers_and_stays_valid_for_each() {
    let server = ScriptedServer::respond(|seen| {
        Reply::thinking(format!("thought on {}.", seen.api))
            .and_text("said")
            .and_tool("weather", json!({}))
    });
    // Identifiers that are long, illegal, and repeated from one reply to the next.
    let foreign = [
        ToolCall::new("functions.weather:0", "weather", "{}"),
        ToolCall::new("z".repeat(200), "weather", "{\"cut"),
    ];
    let mut request = after_calls(&foreign);
    request.messages.extend(after_calls(&foreign).messages);
    for (turn, api) in WireApi::ALL.into_iter().cycle().take(20).enumerate() {
        let reply = client(&server, api).complete(request.clone()).await.unwrap();
        let seen = server.requests().pop().unwrap();
        let ids: Vec<_> = seen.tool_results().into_iter().map(|result| result.call_id).collect();
        assert_eq!(ids.iter().collect::<HashSet<_>>().len(), 4 + turn, "{api}: {ids:?}");
        for id in &ids {
            let legal = match api {
                WireApi::Mistral => id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
                _ => {
                    id.len() <= if api == WireApi::ChatCompletions { 40 } else { 64 }
                        && !id.contains(['.', ':'])
                }
            };
            let uses = seen.json().to_string().matches(&format!("\"{id}\"")).count();
            assert!(legal && uses == 2, "{api}: {id} is used {uses} times");
        }
        for writer in WireApi::ALL {
            assert_eq!(
                seen.contains(&format!("thought on {writer}.")),
                writer == api && turn >= 10,
                "{api}, {writer}"
            );
        }
        assert_eq!(seen.assistant_text().matches("said").count(), turn);
        if matches!(api, WireApi::Anthropic | WireApi::Bedrock) {
            assert!(seen.messages().windows(2).all(|pair| pair[0]["role"] != pair[1]["role"]));
        }
        answer_calls(&mut request, reply);
        let stored = serde_json::to_string(&request.messages).unwrap();
        if turn % 2 == 0 {
            request.messages = serde_json::from_str(&stored).unwrap();
        }
    }
}

#[tokio::test]
async fn replay_is_dropped_for_an_edit_broken_arguments_or_another_model() {
    let api = WireApi::Anthropic;
    let reply = assemble(api, streamed(api, rich_reply()).await.body()).unwrap();
    let replays = |codec: &Codec, reply: &SharedMessage| {
        body_of(codec, &Request::new([reply.clone()])).to_string().contains("signature")
    };
    let mut shared = SharedMessage::from(reply.clone());
    assert!(replays(&codec(api), &shared));
    assert!(!replays(
        &Codec::new(api, agentcore_model::ModelInfo::new("custom", "other")),
        &shared
    ));
    assert!(replays(&codec(api), &shared));
    shared.make_mut().content_mut()[1] = Block::text("edited");
    assert!(!replays(&codec(api), &shared));

    let mut broken = reply;
    broken.content[2] = ToolCall::new("a", "weather", "{\"cit").into();
    assert!(!replays(&codec(api), &broken.into()));
}

#[test]
fn cache_markers_go_on_the_system_prompt_the_last_tool_and_the_last_input() {
    let mut request =
        after_calls(&[ToolCall::new("a", "weather", "{}"), ToolCall::new("b", "weather", "{}")]);
    let marker = json!({"type": "ephemeral"});
    let sent = body("anthropic", "claude-haiku-4-5", &request);
    for marked in [&sent["system"][0], &sent["tools"][0], &sent["messages"][2]["content"][1]] {
        assert_eq!(marked["cache_control"], marker);
    }
    assert_eq!(sent.to_string().matches("cache_control").count(), 3);

    let sent = body("amazon-bedrock", "us.anthropic.claude-sonnet-4-6", &request);
    assert_eq!(
        [&sent["system"][1], &sent["messages"][2]["content"][2]],
        [&json!({"cachePoint": {"type": "default"}}); 2]
    );
    let router = Provider::named("openrouter").unwrap().model_info("anthropic/claude-unheard-of");
    let sent = body_of(&Codec::new(WireApi::ChatCompletions, router), &request);
    assert_eq!(
        [
            &sent["messages"][0]["content"][0]["cache_control"],
            &sent["messages"][4]["content"][0]["cache_control"]
        ],
        [&marker; 2]
    );

    request.options.cache = CacheRetention::None;
    assert!(!body("anthropic", "claude-haiku-4-5", &request).to_string().contains("cache_control"));
}

#[test]
fn options_take_each_providers_form() {
    let mut request = request();
    request.options.reasoning = Some(Reasoning::Effort(Effort::High));
    request.options.max_output_tokens = Some(4000);
    request.options.temperature = Some(0.5);
    request.options.tool_choice = ToolChoice::Required;
    let cases = [
        (
            "anthropic",
            "claude-haiku-4-5",
            json!({"/thinking/budget_tokens": 2976, "/max_tokens": 4000, "/temperature": null, "/tool_choice/type": "any"}),
        ),
        (
            "anthropic",
            "claude-opus-5-6",
            json!({"/thinking/type": "adaptive", "/output_config/effort": "high"}),
        ),
        (
            "amazon-bedrock",
            "us.anthropic.claude-sonnet-4-6",
            json!({"/additionalModelRequestFields/thinking/type": "adaptive"}),
        ),
        (
            "openai",
            "gpt-5.5",
            json!({"/reasoning/effort": "high", "/include/0": "reasoning.encrypted_content", "/store": false}),
        ),
        (
            "openai",
            "gpt-4o",
            json!({"/reasoning": null, "/include": null, "/temperature": 0.5, "/max_output_tokens": 4000}),
        ),
        (
            "google",
            "gemini-2.5-pro",
            json!({"/generationConfig/thinkingConfig/thinkingBudget": 16384}),
        ),
        (
            "google",
            "gemini-3.5-flash",
            json!({"/generationConfig/thinkingConfig/thinkingLevel": "HIGH"}),
        ),
        (
            "deepseek",
            "unlisted",
            json!({"/thinking/type": "enabled", "/max_tokens": 4000, "/stream_options/include_usage": true}),
        ),
        (
            "qwen-token-plan",
            "unlisted",
            json!({"/enable_thinking": true, "/max_completion_tokens": 4000}),
        ),
        ("openrouter", "unlisted", json!({"/reasoning/effort": "high", "/reasoning_effort": null})),
        ("mistral", "unlisted", json!({"/reasoning_effort": "high", "/stream_options": null})),
        ("radius", "unlisted", json!({"/options/reasoning": "high", "/options/maxTokens": 4000})),
    ];
    for (provider, model, expected) in cases {
        let sent = body(provider, model, &request);
        for (pointer, value) in expected.as_object().unwrap() {
            assert_eq!(
                sent.pointer(pointer).unwrap_or(&Value::Null),
                value,
                "{provider} {model} {pointer}"
            );
        }
    }
    assert_eq!(body("anthropic", "claude-haiku-4-5", &Request::new(["hi"]))["max_tokens"], 64_000);
}

#[test]
fn extra_fields_merge_and_cannot_replace_the_conversation() {
    let mut request = request();
    request.options.temperature = Some(0.5);
    request.options.extra.insert("generationConfig".into(), json!({"topK": 3}));
    assert_eq!(
        body_of(&codec(WireApi::Gemini), &request)["generationConfig"],
        json!({"temperature": 0.5, "topK": 3})
    );
    request.options.extra.insert("stream".into(), json!(false));
    assert_eq!(
        codec(WireApi::Gemini).encode(&request).unwrap_err().class,
        ErrorClass::InvalidRequest
    );
}

#[test]
fn images_from_tools_reach_every_api_or_become_a_note() {
    let calls = [ToolCall::new("a", "weather", "{}"), ToolCall::new("b", "weather", "{}")];
    let mut request = after_calls(&calls);
    request.messages[2] =
        ToolResultMessage::new(&calls[0], vec![Media::bytes("image/png", &b"picture"[..]).into()])
            .into();
    for api in WireApi::ALL {
        assert!(body_of(&codec(api), &request).to_string().contains("cGljdHVyZQ=="), "{api}");
        let mut blind = codec(api).model().clone();
        blind.images = Some(false);
        let sent = body_of(&Codec::new(api, blind), &request).to_string();
        assert!(!sent.contains("cGljdHVyZQ==") && sent.contains("[image left out"), "{api}");
    }
    let sent = body_of(&codec(WireApi::ChatCompletions), &request);
    let roles: Vec<_> =
        sent["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "tool", "user"]);
}

#[test]
fn a_history_with_calls_stays_valid_when_no_tool_is_offered() {
    let request = with_tools(after_calls(&[ToolCall::new("a", "weather", "{}")]), []);
    assert_eq!(body_of(&codec(WireApi::ChatCompletions), &request)["tools"], json!([]));
    assert_eq!(
        body_of(&codec(WireApi::Bedrock), &request)["toolConfig"]["tools"][0]["toolSpec"]["name"],
        "weather"
    );
}

#[test]
fn gemini_gets_enum_for_const_but_keeps_a_property_of_that_name() {
    let mut spec = tool("t");
    spec.parameters = json!({"properties": {"const": {"anyOf": [{"const": 1}]}}});
    let sent = body_of(&codec(WireApi::Gemini), &with_tools(request(), [spec]));
    let schema = &sent["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"];
    assert_eq!(*schema, json!({"properties": {"const": {"anyOf": [{"enum": [1]}]}}}));
}

#[test]
fn the_stored_sample_reads_writes_and_replays() {
    let text = std::fs::read_to_string(harness::fixture("messages/conversation.json")).unwrap();
    let messages: Vec<Message> = serde_json::from_str(&text).unwrap();
    assert_eq!(json!(messages), serde_json::from_str::<Value>(&text).unwrap());
    let sent = body("anthropic", "claude-haiku-4-5", &Request::new(messages));
    assert_eq!(sent["messages"][1]["content"][0]["signature"], "c2lnbmVk");
}
