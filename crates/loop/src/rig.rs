//! Rig's completion models and tools as ours.

use std::fmt;
use std::sync::Arc;

use agentcore_model::{
    AssistantMessage, Block, Delta, DeltaStream, Effort, ErrorClass, Media, MediaKind, MediaSource,
    Message, Model, ModelError, ModelInfo, Options, Reasoning, Replay, Request, StopReason,
    ToolChoice, ToolResultMessage, Usage,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::{StreamExt, stream};
use rig_core::DynModel;
use rig_core::completion::{CompletionRequest, CompletionResponse, ToolDefinition, options};
use rig_core::error::ProviderError;
use rig_core::message::{self as rig, MimeType};
use rig_core::operation::Completion;
use rig_core::streaming::{Item, StreamEvent};
use rig_core::tool::DynamicTool;

use crate::{BoxError, Tool};

const REPLAY_FORMAT: &str = "rig";

type Adjust = dyn Fn(&Options, &mut CompletionRequest) -> Result<(), BoxError> + Send + Sync;

/// A Rig model as a [`Model`]. Rig's own form of each reply is kept as its replay data, so
/// signatures survive tool turns and storage.
#[derive(Clone)]
pub struct RigModel {
    model: DynModel<Completion>,
    info: ModelInfo,
    adjust: Option<Arc<Adjust>>,
}

impl RigModel {
    /// Wraps `model`. Its price and limits are unknown until set through [`RigModel::info_mut`].
    pub fn new(model: impl Into<DynModel<Completion>>) -> Self {
        let model = model.into();
        let info = ModelInfo::new(model.name(), model.id().unwrap_or_default());
        Self { model, info, adjust: None }
    }

    /// What the loop knows of the model.
    pub fn info_mut(&mut self) -> &mut ModelInfo {
        &mut self.info
    }

    /// Edits Rig's request on every call, after the portable options have been carried over.
    #[must_use]
    pub fn with_options(
        self,
        adjust: impl Fn(&Options, &mut CompletionRequest) -> Result<(), BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { adjust: Some(Arc::new(adjust)), ..self }
    }

    fn request(&self, request: &Request) -> Result<CompletionRequest, BoxError> {
        let mut history = Vec::new();
        if !request.system.is_empty() {
            history.push(rig::Message::system(&*request.system));
        }
        for message in &request.messages {
            match &**message {
                Message::System(_) => history.push(rig::Message::system(message.text())),
                Message::User(prompt) => {
                    let content = prompt.content.iter().filter_map(user_content).collect();
                    history.push(rig::Message::User { content });
                }
                Message::Assistant(reply) => history.push(self.assistant(reply)?.into()),
                Message::Tool(result) => push_result(&mut history, result)?,
            }
        }
        let mut converted = CompletionRequest::from(history);
        for tool in &*request.tools {
            converted.tools.push(ToolDefinition {
                name: rig::ToolName::new(&tool.name)?,
                description: tool.description.clone(),
                parameters: tool.parameters.clone(),
            });
        }
        let mut converted = with_options(converted, &request.options)?;
        if let Some(adjust) = &self.adjust {
            adjust(&request.options, &mut converted)?;
        }
        Ok(converted)
    }

    fn assistant(&self, reply: &AssistantMessage) -> Result<rig::AssistantMessage, BoxError> {
        if let Some(replay) = &reply.replay
            && replay.format == REPLAY_FORMAT
            && reply.origin.as_ref() == Some(&self.info.origin)
        {
            return Ok(serde_json::from_str(&replay.data)?);
        }
        let mut content = Vec::new();
        for block in &reply.content {
            content.push(match block {
                Block::Text(text) => rig::AssistantContent::text(text),
                Block::ToolCall(call) => {
                    let function =
                        rig::ToolFunction::parse(rig::ToolName::new(&call.name)?, &call.arguments);
                    rig::AssistantContent::ToolCall(rig::ToolCall::from_wire(&call.id, function))
                }
                Block::Media(media) if media.kind() == MediaKind::Image => {
                    rig::AssistantContent::Image(image(media))
                }
                Block::Media(_) | Block::Thinking(_) => continue,
            });
        }
        Ok(rig::AssistantMessage::new(content))
    }
}

impl Model for RigModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn stream(&self, request: Request) -> DeltaStream {
        let opened = self
            .request(&request)
            .map_err(|error| ModelError::new(ErrorClass::InvalidRequest, error.to_string()))
            .and_then(|request| self.model.stream(request).map_err(|error| model_error(&error)));
        let reply = match opened {
            Ok(reply) => reply,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let batches = stream::unfold(Some((reply, Vec::new())), |state| async {
            let (mut reply, mut streamed) = state?;
            let last = match reply.next().await {
                Some(Ok(Item::Event(event))) => {
                    return Some((deltas(event, &mut streamed), Some((reply, streamed))));
                }
                Some(Ok(Item::Unknown(_))) => return Some((Vec::new(), Some((reply, streamed)))),
                Some(Err(error)) => Err(error),
                None => reply.finish().await,
            };
            let last = last.map_or_else(|e| vec![Err(model_error(&e))], |r| closing_deltas(&r));
            Some((last, None))
        });
        batches.flat_map(stream::iter).boxed()
    }
}

impl fmt::Debug for RigModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RigModel").field("info", &self.info).finish_non_exhaustive()
    }
}

/// A Rig tool as a [`Tool`].
pub fn tool<C: Send + Sync + 'static>(tool: DynamicTool) -> Tool<C> {
    let ToolDefinition { name, description, parameters } = tool.definition();
    Tool::raw(name, description, parameters, move |arguments, _| {
        let tool = tool.clone();
        async move {
            let content = tool.execute(arguments).await?.into_content().into_iter();
            let blocks = content.map(|part| match part {
                rig::ToolResultContent::Text(text) => Ok(Block::Text(text.text)),
                rig::ToolResultContent::Json { value } => Ok(Block::Text(value.to_string())),
                rig::ToolResultContent::Image(image) => media(image).map(Block::Media),
            });
            Ok(blocks.collect::<Result<Vec<_>, _>>()?)
        }
    })
}

fn with_options(
    mut request: CompletionRequest,
    ours: &Options,
) -> Result<CompletionRequest, BoxError> {
    request.temperature = ours.temperature;
    request.max_tokens = ours.max_output_tokens.map(u64::from);
    request.additional_params = (!ours.extra.is_empty()).then(|| ours.extra.clone().into());
    request.tool_choice = match &ours.tool_choice {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(rig::ToolChoice::None),
        ToolChoice::Required => Some(rig::ToolChoice::Required),
        ToolChoice::Tool(name) => {
            Some(rig::ToolChoice::Specific { function_names: vec![rig::ToolName::new(name)?] })
        }
    };
    let reasoning = match ours.reasoning {
        None => return Ok(request),
        Some(Reasoning::Budget(tokens)) => options::Reasoning::Budget { tokens },
        Some(Reasoning::Effort(effort)) => match effort {
            Effort::None => options::Reasoning::Off,
            Effort::Minimal => options::Effort::Minimal.into(),
            Effort::Low => options::Effort::Low.into(),
            Effort::Medium => options::Effort::Medium.into(),
            Effort::High => options::Effort::High.into(),
            Effort::ExtraHigh => options::Effort::XHigh.into(),
            Effort::Max => options::Effort::Max.into(),
            other => return Err(format!("Rig has no effort like `{other}`").into()),
        },
    };
    Ok(request.reasoning(reasoning))
}

/// The results of a batch share one message. Rig's results hold only text and images, so other
/// media follows them there.
fn push_result(
    history: &mut Vec<rig::Message>,
    result: &ToolResultMessage,
) -> Result<(), BoxError> {
    let (mut inside, mut beside) = (Vec::new(), Vec::new());
    for part in result.content.iter().filter_map(user_content) {
        match part {
            rig::UserContent::Text(text) => inside.push(rig::ToolResultContent::Text(text)),
            rig::UserContent::Image(image) => inside.push(rig::ToolResultContent::Image(image)),
            other => beside.push(other),
        }
    }
    if inside.is_empty() {
        inside.push(rig::ToolResultContent::text("The result is attached."));
    }
    let converted = rig::UserContent::ToolResult(rig::ToolResult {
        call: rig::CallId::from_wire(&result.call_id),
        name: rig::ToolName::new(&result.tool_name)?,
        content: inside,
        is_error: result.is_error,
    });
    let mut content = match history.pop_if(|last| matches!(last, rig::Message::User { .. })) {
        Some(rig::Message::User { content }) => content,
        _ => Vec::new(),
    };
    let results = content.partition_point(|part| matches!(part, rig::UserContent::ToolResult(_)));
    content.insert(results, converted);
    content.extend(beside);
    history.push(rig::Message::User { content });
    Ok(())
}

fn user_content(block: &Block) -> Option<rig::UserContent> {
    let media = match block {
        Block::Text(text) => return Some(rig::UserContent::text(text)),
        Block::Media(media) => media,
        Block::Thinking(_) | Block::ToolCall(_) => return None,
    };
    let mime = &media.mime_type;
    Some(match media.kind() {
        MediaKind::Image => rig::UserContent::Image(image(media)),
        MediaKind::Audio => rig::UserContent::Audio(rig::Audio {
            data: source(media),
            media_type: MimeType::from_mime_type(mime),
        }),
        MediaKind::Video => rig::UserContent::Video(rig::Video {
            data: source(media),
            media_type: MimeType::from_mime_type(mime),
            additional_params: None,
        }),
        _ => rig::UserContent::Document(rig::Document {
            data: source(media),
            media_type: MimeType::from_mime_type(mime),
            additional_params: None,
        }),
    })
}

fn source(media: &Media) -> rig::DocumentSourceKind {
    match &media.source {
        MediaSource::Url(url) => rig::DocumentSourceKind::url(url),
        MediaSource::Bytes(data) => rig::DocumentSourceKind::base64(STANDARD.encode(data)),
    }
}

fn image(media: &Media) -> rig::Image {
    let media_type = MimeType::from_mime_type(&media.mime_type);
    rig::Image { data: source(media), media_type, detail: None, native: None }
}

fn media(image: rig::Image) -> Result<Media, ModelError> {
    let mime = image.media_type.as_ref().map_or("image/*", MimeType::to_mime_type);
    let unusable = |why| ModelError::new(ErrorClass::Protocol, format!("an image {why}"));
    match image.data {
        rig::DocumentSourceKind::Url(url) => Ok(Media::url(mime, url)),
        rig::DocumentSourceKind::Raw(data) => Ok(Media::bytes(mime, data)),
        rig::DocumentSourceKind::String(text) => Ok(Media::bytes(mime, text)),
        rig::DocumentSourceKind::Base64(text) => {
            let data = STANDARD.decode(text).map_err(|_| unusable("is not valid base64"))?;
            Ok(Media::bytes(mime, data))
        }
        _ => Err(unusable("has neither data nor a URL")),
    }
}

/// `streamed` lists the parts whose content came in pieces, and so is not repeated from their end.
fn deltas(event: StreamEvent, streamed: &mut Vec<usize>) -> Vec<Result<Delta, ModelError>> {
    let index = event.part().index();
    let is_whole = !streamed.contains(&index);
    let piece = match event {
        StreamEvent::Start { name: Some(name), .. } => {
            return vec![Ok(Delta::ToolCall { index, id: String::new(), name: name.into() })];
        }
        StreamEvent::Start { .. } => return Vec::new(),
        StreamEvent::Text { text, .. } => Delta::Text { index, text },
        StreamEvent::Reasoning { text, .. } => Delta::Thinking { index, text },
        StreamEvent::Arguments { json, .. } => Delta::ToolArguments { index, json },
        StreamEvent::End { content, .. } => match content {
            rig::AssistantContent::ToolCall(rig::ToolCall { id, function, .. }) => {
                let json = is_whole.then(|| match &function.invalid_arguments {
                    Some(text) => text.clone(),
                    None => function.arguments_value().to_string(),
                });
                let (id, name) = (id.wire().into_owned(), function.name.into());
                let arguments = json.map(|json| Delta::ToolArguments { index, json });
                let call = Delta::ToolCall { index, id, name };
                return [call].into_iter().chain(arguments).map(Ok).collect();
            }
            rig::AssistantContent::Image(image) => {
                return vec![media(image).map(|media| Delta::Media(Box::new(media)))];
            }
            rig::AssistantContent::Text(part) if is_whole => Delta::Text { index, text: part.text },
            rig::AssistantContent::Reasoning(part) if is_whole => {
                Delta::Thinking { index, text: part.text }
            }
            _ => return Vec::new(),
        },
    };
    if is_whole {
        streamed.push(index);
    }
    vec![Ok(piece)]
}

fn closing_deltas(response: &CompletionResponse) -> Vec<Result<Delta, ModelError>> {
    let counts = &response.usage;
    let cache_read = counts.cached_input_tokens.unwrap_or(0);
    let cache_write = counts.cache_creation_input_tokens.unwrap_or(0);
    let input =
        counts.input_tokens.unwrap_or(0).saturating_sub(cache_read).saturating_sub(cache_write);
    let usage = Usage { input, output: counts.output_tokens.unwrap_or(0), cache_read, cache_write };
    let (reason, error) = match response.stop() {
        rig::StopReason::Stop => (StopReason::Stop, None),
        rig::StopReason::ToolUse => (StopReason::ToolUse, None),
        rig::StopReason::Length => (StopReason::Length, None),
        rig::StopReason::Error(error) => (StopReason::Error, Some(error)),
        rig::StopReason::Aborted(error) => (StopReason::Aborted, Some(error)),
        other => (StopReason::Error, Some(format!("unknown stop reason {other:?}"))),
    };
    let replay = serde_json::to_string(&response.continued(response.choice.clone()))
        .map(|data| Delta::Replay(Replay { format: REPLAY_FORMAT.to_owned(), data }))
        .map_err(|error| ModelError::new(ErrorClass::Other, error.to_string()));
    vec![Ok(Delta::Usage(usage)), Ok(Delta::Stop { reason, error }), replay]
}

fn model_error(error: &ProviderError) -> ModelError {
    let class = match error {
        ProviderError::Truncated => ErrorClass::Truncated,
        ProviderError::Http(_) => ErrorClass::Connection,
        _ => ErrorClass::Other,
    };
    let mut converted = ModelError::new(class, error.to_string());
    converted.retryable = error.is_retryable();
    converted
}
