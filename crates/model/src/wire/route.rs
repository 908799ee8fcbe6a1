//! The paths at which each API serves models.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::WireApi;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Vertex's identifiers have an `@` before their version.
const RESERVED_BY_GOOGLE: &AsciiSet = &RESERVED.remove(b'@');

/// What a request to a model path does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RouteKind {
    /// Writes a reply, and is billed.
    Generate,
    /// Summarises a conversation on the server, and is billed.
    Compact,
    /// Counts the tokens of a request.
    CountTokens,
    /// Lists the models on offer.
    ListModels,
}

/// A request path that belongs to a wire API.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// What the request does.
    pub kind: RouteKind,
    /// The path to put after the provider's base URL. It is rebuilt, so that nothing but the
    /// model's name comes from the caller.
    pub suffix: String,
    /// The model, where the path names it and not the body.
    pub model: Option<String>,
    /// Whether the reply streams, where the path says so and not the body.
    pub streams: Option<bool>,
    /// The API whose bodies travel here: Anthropic's on the pass-through paths of Bedrock and Vertex.
    pub dialect: WireApi,
}

/// Recognises a model path of `api` by its end, whatever comes before. `path` has no query.
pub fn route(api: WireApi, method: &Method, path: &str) -> Option<Route> {
    use RouteKind::{Compact, CountTokens, Generate, ListModels};
    let fixed: &[(&str, RouteKind)] = match (api, method) {
        (WireApi::Anthropic, &Method::GET) => &[("/v1/models", ListModels)],
        (WireApi::CodexResponses, &Method::GET) => &[("/codex/models", ListModels)],
        (WireApi::Bedrock | WireApi::Vertex | WireApi::PiMessages, &Method::GET) => &[],
        (_, &Method::GET) => &[("/models", ListModels)],
        _ if method != Method::POST => &[],
        (WireApi::Bedrock, _) => return bedrock(path),
        (WireApi::Gemini | WireApi::Vertex, _) => return google(api, path),
        (WireApi::ChatCompletions | WireApi::Mistral, _) => &[("/chat/completions", Generate)],
        (WireApi::Responses | WireApi::AzureResponses, _) => &[
            ("/responses", Generate),
            ("/responses/compact", Compact),
            ("/responses/input_tokens", CountTokens),
        ],
        (WireApi::CodexResponses, _) => {
            &[("/codex/responses", Generate), ("/codex/responses/compact", Compact)]
        }
        (WireApi::Anthropic, _) => {
            &[("/v1/messages", Generate), ("/v1/messages/count_tokens", CountTokens)]
        }
        (WireApi::PiMessages, _) => &[("/messages", Generate)],
    };
    let &(suffix, kind) = fixed.iter().find(|(suffix, _)| path.ends_with(suffix))?;
    Some(Route { kind, suffix: suffix.to_owned(), model: None, streams: None, dialect: api })
}

fn bedrock(path: &str) -> Option<Route> {
    let (rest, verb) = path.rsplit_once('/')?;
    let (kind, streams, dialect) = match verb {
        "converse" => (RouteKind::Generate, false, WireApi::Bedrock),
        "converse-stream" => (RouteKind::Generate, true, WireApi::Bedrock),
        "invoke" => (RouteKind::Generate, false, WireApi::Anthropic),
        "invoke-with-response-stream" => (RouteKind::Generate, true, WireApi::Anthropic),
        "count-tokens" => (RouteKind::CountTokens, false, WireApi::Bedrock),
        _ => return None,
    };
    let model = model_after(rest, "/model")?;
    let suffix = bedrock_path(&model, verb);
    Some(Route { kind, suffix, model: Some(model), streams: Some(streams), dialect })
}

fn google(api: WireApi, path: &str) -> Option<Route> {
    let (rest, verb) = path.rsplit_once(':')?;
    let (kind, streams, dialect) = match (verb, api) {
        ("generateContent", _) => (RouteKind::Generate, false, api),
        ("streamGenerateContent", _) => (RouteKind::Generate, true, api),
        ("countTokens", _) => (RouteKind::CountTokens, false, api),
        ("rawPredict", WireApi::Vertex) => (RouteKind::Generate, false, WireApi::Anthropic),
        ("streamRawPredict", WireApi::Vertex) => (RouteKind::Generate, true, WireApi::Anthropic),
        _ => return None,
    };
    let model = model_after(rest, "/models")?;
    let suffix = google_path(&model, verb);
    // Claude on Vertex counts tokens as if that were a model.
    let kind = if model == "count-tokens" { RouteKind::CountTokens } else { kind };
    Some(Route { kind, suffix, model: Some(model), streams: Some(streams), dialect })
}

fn model_after(path: &str, marker: &str) -> Option<String> {
    let (before, encoded) = path.rsplit_once('/')?;
    let model = percent_decode_str(encoded).decode_utf8().ok()?;
    // A server that decodes before it resolves dots must not be led to another path.
    let plain = model.split(['/', '\\']).all(|part| !matches!(part, "" | "." | ".."));
    (before.ends_with(marker) && plain).then(|| model.into_owned())
}

pub(super) fn bedrock_path(model: &str, verb: &str) -> String {
    format!("/model/{}/{verb}", utf8_percent_encode(model, RESERVED))
}

pub(super) fn google_path(model: &str, verb: &str) -> String {
    format!("/models/{}:{verb}", utf8_percent_encode(model, RESERVED_BY_GOOGLE))
}
