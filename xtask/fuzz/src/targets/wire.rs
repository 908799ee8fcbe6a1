//! A model's reply, through the client's decoder and the gateway's observer.

use agentcore_model::wire::{AWS_EVENT_STREAM, Codec, Limits, Observation, Observer};
use agentcore_model::{
    Assembler, Delta, ErrorClass, Message, ModelError, ModelInfo, Request, WireApi,
};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::support::{first_line, json, piece_size};

/// Any division of the bytes gives the same deltas and the same observation, the two agree on what a whole reply
/// used, and whatever arrived, half a tool call included, goes back to the model as valid JSON.
pub(super) fn reply(api: WireApi, input: &[u8]) {
    let codec = Codec::new(api, ModelInfo::new("provider", "model"));
    let request = Request::new([Message::user("Begin.")]);
    // Small enough for an input to pass them.
    let mut limits = Limits::default();
    (limits.event_bytes, limits.response_bytes) = (2048, 6000);
    let decode = |size| {
        let (mut decoder, mut deltas) = (codec.decoder(&request, limits), Vec::new());
        let fed = input.chunks(size).try_for_each(|piece| decoder.feed(piece, &mut deltas));
        let ended = fed.and_then(|()| decoder.finish(&mut deltas));
        (deltas, ended.map_err(|error| error.class))
    };
    let (whole, divided) = (decode(usize::MAX), decode(piece_size(input)));
    assert_eq!(comparable(&whole), comparable(&divided));

    let content_type = if api == WireApi::Bedrock { AWS_EVENT_STREAM } else { "text/event-stream" };
    let observed = observe(api, content_type, input, usize::MAX);
    assert_eq!(observed, observe(api, content_type, input, piece_size(input)));
    observe(api, "application/json", input, usize::MAX).estimated_usage(1);

    let mut assembler = Assembler::new(codec.model());
    whole.0.iter().for_each(|delta| assembler.push(delta));
    let message = assembler.finish();
    if whole.1.is_ok() {
        let metered = observed.estimated_usage(0);
        assert!(observed.complete, "the client takes a reply that the gateway calls cut");
        assert!(metered.total() > 0 || message.usage.total() == 0, "the gateway missed the usage");
    }
    let results: Vec<_> = message.tool_calls().map(|call| Message::tool_result(call, "")).collect();
    let history = [Message::user("Begin."), message.into()].into_iter().chain(results);
    if let Ok(encoded) = codec.encode(&Request::new(history)) {
        json(&encoded.body);
    }
}

/// A call that came without an id gets a random one, which a replay may repeat.
fn comparable(
    (deltas, end): &(Vec<Delta>, Result<(), ErrorClass>),
) -> impl PartialEq + std::fmt::Debug {
    let mut deltas = deltas.clone();
    for delta in &mut deltas {
        match delta {
            Delta::ToolCall { id, .. } => id.clear(),
            Delta::Replay(replay) => replay.data.clear(),
            _ => {}
        }
    }
    (deltas, *end)
}

fn observe(api: WireApi, content_type: &'static str, input: &[u8], size: usize) -> Observation {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
    let mut observer = Observer::new(api, &headers);
    input.chunks(size).for_each(|piece| observer.feed(piece));
    let mut seen = observer.finish();
    // It is counted from the present.
    seen.error.iter_mut().for_each(|error| error.resets_at = None);
    seen
}

/// Each line is an event's type, a space and its JSON.
pub(super) fn bedrock(input: &[u8]) {
    let mut frames = Vec::new();
    for line in String::from_utf8_lossy(input).lines() {
        let (name, payload) = line.split_once(' ').unwrap_or((line, ""));
        let kind = if name.ends_with("Exception") { "exception" } else { "event" };
        let mut headers = Vec::new();
        for (name, value) in [(":message-type", kind), (":event-type", name)] {
            let length = (value.len() as u16).to_be_bytes();
            headers.extend(
                [&[name.len() as u8], name.as_bytes(), &[7], &length, value.as_bytes()].concat(),
            );
        }
        let lengths = [16 + headers.len() + payload.len(), headers.len()];
        frames.extend(lengths.into_iter().flat_map(|length| (length as u32).to_be_bytes()));
        frames.extend([&[0; 4], &*headers, payload.as_bytes(), &[0; 4]].concat());
    }
    reply(WireApi::Bedrock, &with_checksums(frames));
}

/// AWS's binary frames, as they are and with their checksums put right.
pub(super) fn aws_frames(input: &[u8]) {
    reply(WireApi::Bedrock, input);
    let mended = with_checksums(input.to_vec());
    reply(WireApi::Bedrock, &mended);
    observe(WireApi::Anthropic, AWS_EVENT_STREAM, &mended, usize::MAX);
}

fn with_checksums(mut frames: Vec<u8>) -> Vec<u8> {
    let seal = |part: &mut [u8]| {
        let (content, sum) = part.split_last_chunk_mut::<4>()?;
        *sum = crc32fast::hash(content).to_be_bytes();
        Some(())
    };
    let mut rest = &mut frames[..];
    while let Some(length) = rest.first_chunk().map(|length| u32::from_be_bytes(*length) as usize)
        && rest.get_mut(..12).and_then(seal).is_some()
        && let Some(frame) = rest.split_off_mut(..length.max(16))
    {
        seal(frame);
    }
    frames
}

/// A status and `name=value` headers on the first line, and then a body: the error is short and keeps its status.
pub(super) fn error(input: &[u8]) {
    let (head, body) = first_line(input);
    let mut words = head.split('\t');
    let Some(status) = words.next().and_then(|word| word.parse::<StatusCode>().ok()) else {
        return;
    };
    let header = |word: &str| {
        let (name, value) = word.split_once('=')?;
        Some((name.parse::<HeaderName>().ok()?, value.parse::<HeaderValue>().ok()?))
    };
    let headers = words.filter_map(header).collect();
    let error = ModelError::from_http(status, &headers, body, jiff::Timestamp::UNIX_EPOCH);
    assert_eq!(error.status, Some(status.as_u16()));
    assert!(error.message.len() < 4200 && !error.to_string().is_empty());
    agentcore_model::Backoff::default().next_delay(1, &error);
    agentcore_gateway::ending_of(&error).to_string();
}
