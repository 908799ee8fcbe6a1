//! What is changed in a request on its way out.

use std::num::NonZeroU64;

use agentcore_gateway::WireApi::{self, *};
use agentcore_gateway::{Config, HostedWeb};
use serde_json::{Value, json};

use crate::puppet::Puppet;
use crate::session::{Session, config};

/// Sends `body` through a gateway, and gives what the upstream got.
async fn shaped(api: WireApi, adjust: impl FnOnce(&mut Config), body: impl ToString) -> Value {
    let mut puppet = Puppet::start().await;
    let mut config = config(api, &format!("http://{}", puppet.address));
    adjust(&mut config);
    let session = Session::start(config);
    let path = match api {
        Anthropic | PiMessages => "/v1/messages",
        Bedrock => "/model/m/converse-stream",
        Gemini => "/models/m:streamGenerateContent",
        Responses => "/responses",
        _ => "/chat/completions",
    };
    tokio::select! {
        asked = puppet.next() => asked.json(),
        refusal = session.send(session.post(path), body).whole() => panic!("{refusal:?}"),
    }
}

/// Each case is an API, what is sent, and what must arrive.
async fn check(adjust: impl Fn(&mut Config), cases: Value) {
    for (api, sent, wanted) in
        serde_json::from_value::<Vec<(WireApi, Value, Value)>>(cases).unwrap()
    {
        assert_eq!(shaped(api, &adjust, &sent).await, wanted, "{api}: {sent}");
    }
}

#[tokio::test]
async fn usage_is_asked_for_where_it_is_optional() {
    let asking = json!({"stream": true, "stream_options": {"include_usage": true}});
    let cases = json!([
        [ChatCompletions, {"stream": true}, asking],
        [ChatCompletions, {"stream": true, "stream_options": {"include_usage": false}}, asking],
        [ChatCompletions, {"stream": true, "streamOptions": {"include_usage": true}}, asking],
        [ChatCompletions, {"stream": false}, {"stream": false}],
        [Mistral, {"stream": true}, {"stream": true}],
    ]);
    check(|_| {}, cases).await;
}

#[tokio::test]
async fn hosted_web_tools_go_unless_granted() {
    let own = json!({"name": "web_search", "type": "function"});
    let cases = json!([
        [Anthropic,
            {"tools": [{"type": "web_search_20250305", "name": "web_search"}, {"name": "WebFetch"}],
             "tool_choice": {"type": "tool", "name": "web_search"}, "mcp_servers": [{"url": "u"}]},
            {"tools": [{"name": "WebFetch"}]}],
        [Responses, {"tools": [{"type": "web_search_preview"}, {"type": "mcp"}, own]}, {"tools": [own]}],
        [Responses, {"tools": [{"type": "web_search"}], "tool_choice": "auto"}, {}],
        [Responses,
            {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]},
            {"input": []}],
        [ChatCompletions, {"model": "a/b:online", "web_search_options": {}}, {"model": "a/b"}],
        [Gemini,
            {"tools": [{"google_search": {}}, {"urlContext": {}, "functionDeclarations": [{"name": "f"}]}]},
            {"tools": [{"functionDeclarations": [{"name": "f"}]}]}],
        [Gemini, {"tools": {"googleSearch": {}}}, {}],
        [Bedrock, {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}, {}],
    ]);
    check(|_| {}, cases.clone()).await;
    let unchanged = cases.as_array().unwrap().iter().map(|case| json!([case[0], case[1], case[1]]));
    check(|config| config.shaping.hosted_web = HostedWeb::Granted, unchanged.collect()).await;

    let hidden = r#"{"input":[{"type":"additional_t\u006fols","tools":[{"type":"mcp"}]}]}"#;
    assert_eq!(shaped(Responses, |_| {}, hidden).await, json!({"input": []}));
    let disguised = r#"{"T\u006fols":[{"type":"web\u005fsearch"}]}"#;
    assert_eq!(shaped(Responses, |_| {}, disguised).await, json!({}));
}

#[tokio::test]
async fn under_a_cap_nothing_is_bought_above_the_listed_price() {
    let cases = json!([
        [Responses, {"service_tier": "priority", "tools": [{"type": "image_generation"}]}, {}],
        [Responses, {"service_tier": "flex"}, {"service_tier": "flex"}],
        [Anthropic, {"speed": "fast"}, {}],
        [ChatCompletions, {"models": ["dear"]}, {}],
    ]);
    check(|config| config.limits.max_cost = "1".parse().ok(), cases).await;
}

#[tokio::test]
async fn listed_tools_go_wherever_they_are_declared() {
    let (ask, keep) = (json!({"name": "ask"}), json!({"name": "keep"}));
    let space = |tools| json!({"type": "namespace", "name": "n", "tools": tools});
    let added = |tools| json!({"input": [{"type": "additional_tools", "tools": tools}]});
    let cases = json!([
        [Anthropic, {"tools": [ask, keep], "tool_choice": ask}, {"tools": [keep]}],
        [Mistral, {"tools": [{"function": ask}, {"function": keep}]}, {"tools": [{"function": keep}]}],
        [Responses, added(json!([space(json!([ask])), space(json!([ask, keep]))])), added(json!([space(json!([keep]))]))],
        [Gemini, {"tools": [{"functionDeclarations": [ask]}], "toolConfig": {}}, {}],
        [Bedrock, {"toolConfig": {"tools": [{"toolSpec": ask}, {"toolSpec": keep}]}}, {"toolConfig": {"tools": [{"toolSpec": keep}]}}],
        [PiMessages, {"context": {"messages": [{"toolsAdded": [ask, keep]}]}}, {"context": {"messages": [{"toolsAdded": [keep]}]}}],
    ]);
    check(|config| config.shaping.removed_tools = vec!["ask".into()], cases).await;
}

#[tokio::test]
async fn the_output_limit_is_set_where_absent_or_larger() {
    let cases = json!([
        [Anthropic, {"max_tokens": 100}, {"max_tokens": 100}],
        [Anthropic,
            {"max_tokens": 64000, "thinking": {"budget_tokens": 31999}},
            {"max_tokens": 4000, "thinking": {"budget_tokens": 2000}}],
        [Responses, {}, {"max_output_tokens": 4000}],
        [ChatCompletions, {"max_tokens": -1}, {"max_tokens": 4000}],
        [ChatCompletions, {"model": "gpt-5"}, {"model": "gpt-5", "max_completion_tokens": 4000}],
        [Gemini, {"generation_config": {"max_output_tokens": 9999}}, {"generationConfig": {"maxOutputTokens": 4000}}],
        [Bedrock, {}, {"inferenceConfig": {"maxTokens": 4000}}],
        [PiMessages, {}, {"options": {"maxTokens": 4000}}],
    ]);
    check(|config| config.shaping.max_output_tokens = NonZeroU64::new(4000), cases).await;
}

#[tokio::test]
async fn only_the_text_of_tool_results_is_cut() {
    let bodies = |result: &str| {
        let (long, text) = ("not a result", json!({"type": "text", "text": result}));
        let block =
            json!({"type": "tool_result", "is_error": true, "content": [text, {"type": "image"}]});
        [
            (
                Anthropic,
                json!({"messages": [{"content": [block, {"type": "text", "text": long}]}]}),
            ),
            (
                Mistral,
                json!({"messages": [{"role": "tool", "content": result}, {"role": "user", "content": long}]}),
            ),
            (
                Responses,
                json!({"input": [{"type": "function_call_output", "call_id": "c", "output": result}]}),
            ),
            (
                Bedrock,
                json!({"messages": [{"content": [{"toolResult": {"content": [{"text": result}]}}]}]}),
            ),
            (
                Gemini,
                json!({"contents": [{"parts": [{"functionResponse": {"response": {"error": result}}}]}]}),
            ),
            (
                PiMessages,
                json!({"context": {"messages": [{"role": "toolResult", "content": [text]}]}}),
            ),
        ]
    };
    let limit = |config: &mut Config| config.shaping.max_tool_result_bytes = NonZeroU64::new(9);
    for (sent, wanted) in
        [("abc你好好好🦀", "abc~🦀"), ("\"\"\"\"\"\"\"\"\"", "\"\"\"\"\"\"\"\"\"")]
    {
        for ((api, sent), (_, wanted)) in bodies(sent).into_iter().zip(bodies(wanted)) {
            assert_eq!(shaped(api, limit, sent).await, wanted, "{api}");
        }
    }
    let half_a_pair = r#"{"messages":[{"role":"tool","content":"abcdefghijkl\ud83emnop"}]}"#;
    assert_eq!(shaped(Mistral, limit, half_a_pair).await["messages"][0]["content"], "abcd~mnop");
}
