use agentcore_model::scripted::{Reply, ScriptedServer};
use agentcore_model::wire::{Codec, Limits};
use agentcore_model::{
    Assembler, AssistantMessage, Block, Client, Delta, Message, ModelError, ModelInfo, Request,
    ToolSpec, Usage, WireApi,
};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};

pub(crate) const KEY: &str = "dummy-key-for-tests";
pub(crate) const AWKWARD: &str = "é你🦀 \"quoted\"\r\nline";
pub(crate) const USAGE: Usage = Usage { input: 20, output: 7, cache_read: 80, cache_write: 0 };

pub(crate) fn client(server: &ScriptedServer, api: WireApi) -> Client {
    Client::custom(api, server.base_url(api), "m").api_key(KEY).build().unwrap()
}

pub(crate) fn tool(name: &str) -> ToolSpec {
    ToolSpec::new(
        name,
        "A tool",
        json!({"type": "object", "properties": {"city": {"type": "string"}}}),
    )
}

pub(crate) fn request() -> Request {
    let mut request = Request::new(["Hello"]);
    request.system = "Be brief".into();
    with_tools(request, [tool("weather")])
}

pub(crate) fn with_tools<const N: usize>(mut request: Request, tools: [ToolSpec; N]) -> Request {
    request.tools = tools.into();
    request
}

/// Reasoning, text and two calls, in small pieces.
pub(crate) fn rich_reply() -> Reply {
    Reply::thinking("Let me think")
        .and_text(AWKWARD)
        .and_tool("weather", json!({"city": AWKWARD}))
        .and_tool("weather", json!({"city": "Oslo"}))
        .usage(USAGE)
        .chunk_bytes(5)
}

/// Adds `reply` and a result for each of its calls.
pub(crate) fn answer_calls(request: &mut Request, reply: AssistantMessage) {
    let results: Vec<_> =
        reply.tool_calls().map(|call| Message::tool_result(call, "sunny")).collect();
    request.messages.extend([reply.into()].into_iter().chain(results).map(|m: Message| m.into()));
}

/// The blocks without their call identifiers.
pub(crate) fn outline(message: &AssistantMessage) -> Value {
    let blocks = message.content.iter().map(|block| match block {
        Block::ToolCall(call) => {
            json!({&call.name: serde_json::from_str::<Value>(&call.arguments).unwrap()})
        }
        other => json!(other),
    });
    blocks.collect()
}

pub(crate) fn codec(api: WireApi) -> Codec {
    Codec::new(api, ModelInfo::new("custom", "m"))
}

pub(crate) fn decode<'a>(
    api: WireApi,
    limits: Limits,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> (Vec<Delta>, Result<(), ModelError>) {
    let mut decoder = codec(api).decoder(&request(), limits);
    let mut deltas = Vec::new();
    let fed = chunks.into_iter().try_for_each(|chunk| decoder.feed(chunk, &mut deltas));
    let ended = fed.and_then(|()| decoder.finish(&mut deltas));
    (deltas, ended)
}

pub(crate) fn assemble(api: WireApi, stream: &[u8]) -> Result<AssistantMessage, ModelError> {
    let (deltas, ended) = decode(api, Limits::default(), [stream]);
    let mut assembler = Assembler::new(codec(api).model());
    deltas.iter().for_each(|delta| assembler.push(delta));
    ended.map(|()| assembler.finish())
}

pub(crate) async fn post(url: &str, body: impl Into<Bytes>) -> http::Response<Bytes> {
    let request = http::Request::post(url).body(Full::new(body.into())).unwrap();
    let response =
        agentcore_model::net::Network::default().http_client().request(request).await.unwrap();
    let (head, body) = response.into_parts();
    http::Response::from_parts(head, body.collect().await.unwrap().to_bytes())
}

/// The response in which the scripted server streams `reply` on `api`.
pub(crate) async fn streamed(api: WireApi, reply: Reply) -> http::Response<Bytes> {
    let server = ScriptedServer::start([reply]);
    let encoded = codec(api).encode(&request()).unwrap();
    post(&(server.base_url(api) + &encoded.path), encoded.body).await
}

pub(crate) fn sse(events: impl IntoIterator<Item = Value>) -> Vec<u8> {
    events.into_iter().flat_map(|event| format!("data: {event}\n\n").into_bytes()).collect()
}

pub(crate) fn chat(deltas: Value, finish: &str) -> Vec<u8> {
    let chunks =
        deltas.as_array().unwrap().iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    sse(chunks.chain([json!({"choices": [{"finish_reason": finish}]})]))
}
