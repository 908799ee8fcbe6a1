//! Decoders, on streams that are divided, cut, damaged or written in a host's own way.

use agentcore_model::wire::{Codec, Limits};
use agentcore_model::{
    Assembler, Block, Delta, ErrorClass, Provider, StopReason, Usage, Usd, WireApi,
};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::*;

/// The body of the request that follows `stream` on `api`.
fn follow_up(api: WireApi, stream: &[u8]) -> Value {
    let mut request = request();
    answer_calls(&mut request, assemble(api, stream).unwrap());
    serde_json::from_slice(&codec(api).encode(&request).unwrap().body).unwrap()
}

/// The same events as other servers may write them.
fn spellings(api: WireApi, stream: &[u8]) -> Vec<Vec<u8>> {
    if api == WireApi::Bedrock {
        return vec![stream.to_vec()];
    }
    let text = std::str::from_utf8(stream).unwrap();
    let variants = [
        text.to_owned(),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        format!("\u{feff}{}", text.trim_end()),
        text.replace("data: {", ": comment\nid: 1\ndata:{\ndata: "),
        text.replacen("\n\n", "\n\ndata: {\"type\":\"novel\",\"delta\":7,\"index\":\"x\"}\n\n", 1),
    ];
    variants.map(String::into_bytes).into()
}

#[tokio::test]
async fn any_chunking_and_spelling_gives_the_same_deltas() {
    for api in WireApi::ALL {
        let stream = streamed(api, rich_reply()).await.into_body();
        let whole = decode(api, Limits::default(), [&*stream]);
        assert_eq!(whole.1, Ok(()));
        for spelling in spellings(api, &stream) {
            assert_eq!(decode(api, Limits::default(), spelling.chunks(1)), whole, "{api}");
            let config = ProptestConfig { cases: 12, ..harness::proptest_config() };
            let property = |cuts: Vec<Index>| {
                let mut cuts: Vec<_> = cuts
                    .iter()
                    .map(|cut| cut.index(spelling.len()))
                    .chain([0, spelling.len()])
                    .collect();
                cuts.sort_unstable();
                let chunks = cuts.windows(2).map(|ends| &spelling[ends[0]..ends[1]]);
                prop_assert_eq!(&decode(api, Limits::default(), chunks), &whole);
                Ok(())
            };
            TestRunner::new(config)
                .run(&prop::collection::vec(any::<Index>(), 0..60), property)
                .unwrap();
        }
    }
}

#[tokio::test]
async fn a_stream_that_ends_at_any_byte_is_retryable_or_has_all_its_content() {
    for api in [
        WireApi::Anthropic,
        WireApi::Responses,
        WireApi::ChatCompletions,
        WireApi::Gemini,
        WireApi::Bedrock,
        WireApi::PiMessages,
    ] {
        let stream = streamed(api, rich_reply().chunk_bytes(64)).await.into_body();
        let whole = assemble(api, &stream).unwrap();
        for end in (0..stream.len()).step_by(7) {
            match assemble(api, &stream[..end]) {
                Ok(message) => assert_eq!(message.content, whole.content, "{api} at {end}"),
                Err(error) => assert_eq!(
                    (error.class, error.retryable),
                    (ErrorClass::Truncated, true),
                    "{api} at {end}"
                ),
            }
        }
    }
}

#[tokio::test]
async fn damage_never_panics_and_bedrock_notices_all_of_it() {
    for api in WireApi::ALL {
        let stream = streamed(api, rich_reply().chunk_bytes(64)).await.into_body();
        let property = |(place, mask): (Index, u8)| {
            let mut damaged = stream.to_vec();
            *place.get_mut(&mut damaged) ^= mask;
            prop_assert!(assemble(api, &damaged).is_err() || api != WireApi::Bedrock);
            Ok(())
        };
        TestRunner::new(harness::proptest_config())
            .run(&(any::<Index>(), 1..=255u8), property)
            .unwrap();
    }
}

#[tokio::test]
async fn a_reply_over_a_limit_is_refused_for_good() {
    for api in WireApi::ALL {
        let stream = streamed(api, rich_reply().and_text("x".repeat(2000)).chunk_bytes(2000))
            .await
            .into_body();
        for limits in [limits(|it| it.event_bytes = 1500), limits(|it| it.response_bytes = 1500)] {
            for size in [100, stream.len()] {
                let error = decode(api, limits, stream.chunks(size)).1.unwrap_err();
                assert_eq!((error.class, error.retryable), (ErrorClass::TooLarge, false), "{api}");
            }
        }
    }
}

fn limits(change: fn(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    change(&mut limits);
    limits
}

#[test]
fn input_of_100_with_80_cached_is_20_fresh_on_openai_and_100_on_anthropic() {
    let cases = [
        (
            WireApi::ChatCompletions,
            json!({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 80}}),
            20,
        ),
        (
            WireApi::ChatCompletions,
            json!({"prompt_tokens": 100, "prompt_cache_hit_tokens": 80, "prompt_cache_miss_tokens": 20}),
            20,
        ),
        (WireApi::Mistral, json!({"prompt_tokens": 100, "num_cached_tokens": 80}), 20),
        (
            WireApi::Responses,
            json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 80}}),
            20,
        ),
        (WireApi::Anthropic, json!({"input_tokens": 100, "cache_read_input_tokens": 80}), 100),
    ];
    for (api, usage, input) in cases {
        let stream = match api {
            WireApi::Responses => {
                sse([json!({"type": "response.completed", "response": {"usage": usage}})])
            }
            WireApi::Anthropic => sse([
                json!({"type": "message_start", "message": {"usage": usage}}),
                json!({"type": "message_stop"}),
            ]),
            _ => sse([json!({"choices": [{"finish_reason": "stop", "usage": usage}]})]),
        };
        assert_eq!(
            assemble(api, &stream).unwrap().usage,
            Usage { input, cache_read: 80, ..Usage::default() },
            "{usage}"
        );
    }
}

#[test]
fn running_totals_replace_each_other_and_long_cache_writes_cost_double() {
    let usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 1_000_000, "cache_creation": {"ephemeral_1h_input_tokens": 1_000_000}});
    let totals = [1100, 1100, 1100, 3300].map(
        |n| json!({"type": "message_delta", "usage": {"output_tokens": n, "input_tokens": null}}),
    );
    let start = json!({"type": "message_start", "message": {"usage": usage}});
    let stream = sse([start].into_iter().chain(totals).chain([json!({"type": "message_stop"})]));
    let mut model = codec(WireApi::Anthropic).model().clone();
    model.pricing = Some("3,0,0.3,3.75".parse::<agentcore_model::Price>().unwrap().into());

    let mut deltas = Vec::new();
    let mut decoder =
        Codec::new(WireApi::Anthropic, model.clone()).decoder(&request(), Limits::default());
    decoder.feed(&stream, &mut deltas).unwrap();
    let mut assembler = Assembler::new(&model);
    deltas.iter().for_each(|delta| assembler.push(delta));
    let message = assembler.finish();
    assert_eq!((message.usage.output, message.cost), (3300, Some(Usd::from_cents(600))));
}

#[test]
fn calls_without_an_index_or_all_with_index_zero_stay_distinct_and_signed() {
    for index in [Value::Null, json!(0)] {
        let opening = |id: &str, signature: &str| {
            let function = json!({"name": "weather", "arguments": "{\"city\":"});
            json!({"tool_calls": [{"index": index, "id": id, "function": function, "extra_content": {"google": {"thought_signature": signature}}}]})
        };
        let rest =
            |text: &str| json!({"tool_calls": [{"index": index, "function": {"arguments": text}}]});
        let stream =
            chat(json!([opening("a", "s1"), rest("1}"), opening("b", "s2"), rest("2}")]), "stop");
        let message = assemble(WireApi::ChatCompletions, &stream).unwrap();
        assert_eq!(outline(&message), json!([{"weather": {"city": 1}}, {"weather": {"city": 2}}]));
        assert_eq!(message.stop_reason, StopReason::ToolUse);
        let body = follow_up(WireApi::ChatCompletions, &stream);
        let signature = |call: usize| {
            &body["messages"][2]["tool_calls"][call]["extra_content"]["google"]["thought_signature"]
        };
        assert_eq!([signature(0), signature(1)], ["s1", "s2"]);
    }
}

#[test]
fn chat_reasoning_goes_back_in_its_own_field_and_details_go_back_whole() {
    let twice = chat(json!([{"reasoning": "a", "reasoning_text": "a"}, {"content": "b"}]), "stop");
    assert_eq!(
        follow_up(WireApi::ChatCompletions, &twice)["messages"][2],
        json!({"role": "assistant", "content": "b", "reasoning": "a"})
    );

    let detail = |text: &str, signature: &str| json!([{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]);
    let deltas = json!([{"reasoning_details": detail("a", "")}, {"reasoning_details": detail("b", "s")}, {"content": "c"}]);
    let body = follow_up(WireApi::ChatCompletions, &chat(deltas, "stop"));
    assert_eq!(body["messages"][2]["reasoning_details"], detail("ab", "s"));
}

#[test]
fn anthropic_replays_redacted_and_empty_thinking_and_turns_unsigned_into_text() {
    let blocks = [
        json!({"type": "redacted_thinking", "data": "opaque"}),
        json!({"type": "thinking", "thinking": "", "signature": "s"}),
        json!({"type": "thinking", "thinking": "unsigned", "signature": ""}),
    ];
    let starts = blocks.iter().enumerate().map(
        |(i, block)| json!({"type": "content_block_start", "index": i, "content_block": block}),
    );
    let body = follow_up(WireApi::Anthropic, &sse(starts.chain([json!({"type": "message_stop"})])));
    assert_eq!(
        body["messages"][1]["content"],
        json!([blocks[0], blocks[1], {"type": "text", "text": "unsigned"}])
    );
}

#[test]
fn responses_takes_late_encrypted_reasoning_and_drops_reasoning_that_nothing_follows() {
    let reasoning = |id: &str, secret: Option<&str>| json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": secret});
    let message = json!({"type": "message", "id": "msg_1", "phase": "commentary", "content": [{"text": "hi"}]});
    let items = [reasoning("rs_1", None), message, reasoning("rs_2", Some("two"))];
    let done = items.iter().enumerate().map(
        |(i, item)| json!({"type": "response.output_item.done", "output_index": i, "item": item}),
    );
    let end = json!({"type": "response.done", "response": {"status": "completed", "output": [reasoning("rs_1", Some("one"))]}});
    let body = follow_up(WireApi::AzureResponses, &sse(done.chain([end])));
    let [_, first, second] = body["input"].as_array().unwrap().as_slice() else { panic!("{body}") };
    assert_eq!(*first, reasoning("rs_1", Some("one")));
    assert_eq!(
        [&second["id"], &second["phase"], &second["content"][0]["text"]],
        ["msg_1", "commentary", "hi"]
    );
}

#[test]
fn gemini_keeps_each_signature_on_its_part_and_mints_identifiers() {
    let call = json!({"functionCall": {"name": "weather", "args": {}}});
    let parts = json!([{"text": "a", "thoughtSignature": "s1"}, {"text": "", "thoughtSignature": "s2"}, call, call]);
    let usage = json!({"promptTokenCount": 9, "candidatesTokenCount": 2, "thoughtsTokenCount": 5});
    let stream = sse([
        json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}], "usageMetadata": usage}),
    ]);
    assert_eq!(assemble(WireApi::Gemini, &stream).unwrap().usage.output, 7);
    let body = follow_up(WireApi::Gemini, &stream);
    let sent = &body["contents"][1]["parts"];
    assert_eq!([&sent[0], &sent[1]], [&parts[0], &parts[1]]);
    assert_ne!(sent[2]["functionCall"]["id"], sent[3]["functionCall"]["id"]);
}

#[test]
fn pi_rejects_a_block_out_of_turn() {
    for event in [
        json!({"type": "text_start", "contentIndex": 9}),
        json!({"type": "text_delta", "contentIndex": 0, "delta": "a"}),
    ] {
        assert_eq!(
            assemble(WireApi::PiMessages, &sse([event])).unwrap_err().class,
            ErrorClass::Protocol
        );
    }
}

#[test]
fn an_overflow_reported_as_success_is_an_overflow() {
    let mut model = Provider::named("zai").unwrap().model_info("glm");
    model.context_window = Some(1000);
    let mut decoder =
        Codec::new(WireApi::ChatCompletions, model).decoder(&request(), Limits::default());
    let stream =
        sse([json!({"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 1001}})]);
    decoder.feed(&stream, &mut Vec::new()).unwrap();
    assert_eq!(decoder.finish(&mut Vec::new()).unwrap_err().class, ErrorClass::ContextOverflow);
}

#[test]
fn assembly_keeps_places_and_mends_calls() {
    let call = |index, id: &str| Delta::ToolCall { index, id: id.into(), name: "t".into() };
    let replay = Delta::Replay(agentcore_model::Replay { format: "f".into(), data: "1".into() });
    let arguments = Delta::ToolArguments { index: 0, json: "{\"a\":1}".into() };
    let mut assembler = Assembler::new(codec(WireApi::Anthropic).model());
    for delta in [call(0, "x"), Delta::text("a"), call(1, "x"), arguments, Delta::text("b"), replay]
    {
        assembler.push(&delta);
    }
    let message = assembler.finish();
    assert_eq!(outline(&message), json!([{"t": {"a": 1}}, Block::text("ab"), {"t": {}}]));
    assert_eq!(message.tool_calls().filter(|call| call.id == "x").count(), 1);
    assert_eq!((message.stop_reason, message.replay), (StopReason::ToolUse, None));
}

#[test]
fn reasoning_that_only_the_total_counts_is_output() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 40});
    let stream = sse([json!({"choices": [{"finish_reason": "stop"}], "usage": usage})]);
    assert_eq!(assemble(WireApi::ChatCompletions, &stream).unwrap().usage.output, 30);
}
