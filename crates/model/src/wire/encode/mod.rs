//! From a request to the bytes of its body.
//!
//! Each message is encoded on its own into a [`Fragment`], which the message remembers. A body is
//! those fragments copied together.

mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod history;
mod pi;
mod responses;
mod settings;

use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) use self::history::Fragment;
use self::history::History;
use self::settings::Settings;
use super::json::Writer;
use super::route::{bedrock_path, google_path};
use super::{AWS_EVENT_STREAM, Decoder, Limits, names};
use crate::api::Dialect;
use crate::{ModelError, ModelInfo, Quirk, Request, WireApi};

/// Room in a body for its settings and tools.
const OVERHEAD: usize = 16 << 10;

/// Encodes requests for one model on one wire API, and decodes its replies.
#[derive(Debug, Clone)]
pub struct Codec {
    api: WireApi,
    model: ModelInfo,
    /// Stands for everything here on which a message's encoding depends.
    fingerprint: u64,
}

/// A streaming request, to be sent by POST once it has a credential.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct EncodedRequest {
    /// What follows the base URL.
    pub path: String,
    /// The query, or empty.
    pub query: &'static str,
    /// The headers that the API requires.
    pub headers: HeaderMap,
    /// The JSON body.
    pub body: Bytes,
}

impl Codec {
    /// A codec for `model` over `api`.
    pub fn new(api: WireApi, mut model: ModelInfo) -> Self {
        model.origin.api = Some(api);
        let mut hasher = DefaultHasher::new();
        (&model.origin, model.quirks, model.images, model.reasoning).hash(&mut hasher);
        Self { api, model, fingerprint: hasher.finish() }
    }

    /// The model, with the API in its origin.
    pub fn model(&self) -> &ModelInfo {
        &self.model
    }

    /// Encodes `request`. Failed replies in its history are left out.
    pub fn encode(&self, request: &Request) -> Result<EncodedRequest, ModelError> {
        type Write = fn(&mut Writer, &History<'_>, &mut Settings<'_>);
        let (fragment, write): (history::Encode, Write) = match self.dialect() {
            Dialect::Anthropic => (anthropic::fragment, anthropic::body),
            Dialect::Bedrock => (bedrock::fragment, bedrock::body),
            Dialect::Chat | Dialect::Mistral => (chat::fragment, chat::body),
            Dialect::Gemini => (gemini::fragment, gemini::body),
            Dialect::Pi => (pi::fragment, pi::body),
            Dialect::Responses => (responses::fragment, responses::body),
        };
        let mut settings = Settings::new(self, request)?;
        let history = History::encode(self, &request.messages, fragment);
        let mut body = Writer::with_capacity(history.size() + request.system.len() + OVERHEAD);
        body.object(|body| {
            write(body, &history, &mut settings);
            body.each(settings.take_fields(), |body, (key, value)| body.field(&key, value))
        });

        let mut headers = settings.headers;
        let accept =
            if self.api == WireApi::Bedrock { AWS_EVENT_STREAM } else { "text/event-stream" };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        let (path, query) = self.path();
        Ok(EncodedRequest { path, query, headers, body: body.into_bytes().into() })
    }

    /// A decoder for the reply to `request`.
    pub fn decoder(&self, request: &Request, limits: Limits) -> Decoder {
        let renamed = request.tools.iter().filter_map(|tool| {
            let wire_name = names::tool_name(&tool.name);
            (wire_name != tool.name).then(|| (wire_name.into_owned(), tool.name.clone()))
        });
        Decoder::new(self.api, self.model.clone(), renamed.collect(), limits)
    }

    fn path(&self) -> (String, &'static str) {
        let (path, query) = match self.api {
            WireApi::ChatCompletions | WireApi::Mistral => ("/chat/completions", ""),
            WireApi::Responses => ("/responses", ""),
            WireApi::AzureResponses => ("/responses", "api-version=v1"),
            WireApi::CodexResponses => ("/codex/responses", ""),
            WireApi::Anthropic => ("/v1/messages", ""),
            WireApi::PiMessages => ("/messages", ""),
            WireApi::Bedrock => return (bedrock_path(self.name(), "converse-stream"), ""),
            WireApi::Gemini | WireApi::Vertex => {
                let name = self.name().trim_start_matches("models/");
                return (google_path(name, "streamGenerateContent"), "alt=sse");
            }
        };
        (path.to_owned(), query)
    }

    fn dialect(&self) -> Dialect {
        self.api.into()
    }

    fn name(&self) -> &str {
        &self.model.origin.model
    }

    fn has(&self, quirk: Quirk) -> bool {
        self.model.quirks.has(quirk)
    }
}

/// Sets a header that only helps, and so is left out if `value` cannot be one.
fn hint(headers: &mut HeaderMap, name: &'static str, value: &str) {
    headers
        .extend(HeaderValue::from_str(value).map(|value| (HeaderName::from_static(name), value)));
}
