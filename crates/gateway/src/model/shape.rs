//! Reading what a request asks for, and changing it as the session's grants and limits require.

use std::num::NonZeroU64;

use agentcore_model::WireApi;
use agentcore_model::wire::RouteKind;
use bytes::Bytes;

use super::dialect::Dialect;
use super::json::{BadBody, Object, quote};
use super::tools::ToolFilter;
use super::{results, system};
use crate::{HostedWeb, Shaping};

/// The least `max_output_tokens` that the Responses API takes.
const RESPONSES_MIN_OUTPUT: u64 = 16;
/// The least thinking budget that the Messages API takes.
const MESSAGES_MIN_THINKING: u64 = 1024;
/// Service tiers that cost no more than the listed price.
const LISTED_TIERS: [&str; 5] = ["auto", "default", "flex", "standard", "standard_only"];

/// A request as it goes upstream.
#[derive(Debug, Default)]
pub(crate) struct Shaped {
    pub(crate) body: Bytes,
    pub(crate) model: Option<String>,
    pub(crate) offers_tools: bool,
    /// The output limit of each alternative answer, if the request has one.
    pub(crate) max_output: Option<u64>,
    pub(crate) alternatives: u64,
    /// Whether it names input that the provider holds, so that its size does not bound its cost.
    pub(crate) stored_input: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Shaper<'a> {
    pub(crate) api: WireApi,
    pub(crate) dialect: Dialect,
    pub(crate) kind: RouteKind,
    pub(crate) shaping: &'a Shaping,
    pub(crate) under_cost_cap: bool,
}

impl Shaper<'_> {
    /// A body that needs no change goes on byte for byte. One that cannot be read does not go on at all.
    pub(crate) fn shape(self, bytes: &Bytes) -> Result<Shaped, BadBody> {
        let text = str::from_utf8(bytes).map_err(|_| BadBody::NotAnObject)?;
        let mut body = Object::parse(text)?.ok_or(BadBody::NotAnObject)?;
        let Self { dialect, shaping, under_cost_cap, .. } = self;

        let mut shaped = Shaped { model: self.model(&mut body)?, ..Shaped::default() };
        shaped.offers_tools = ToolFilter { shaping, under_cost_cap }.apply(dialect, &mut body)?;
        if let Some(limit) = shaping.max_tool_result_bytes {
            results::cap(dialect, &mut body, usize::try_from(limit.get()).unwrap_or(usize::MAX))?;
        }
        if self.kind == RouteKind::Generate {
            if let Some(change) = &shaping.system_text
                && (shaped.offers_tools || !change.only_with_tools)
            {
                system::apply(dialect, &mut body, change)?;
            }
            self.keep_metered(&mut body)?;
            shaped.max_output = self.cap_output(&mut body)?;
        }
        shaped.alternatives = match dialect {
            Dialect::Gemini => body.within("generationConfig", |it| it.typed("candidateCount"))?,
            _ => body.typed("n")?,
        }
        .map_or(1, |count: u64| count.max(1));
        for field in ["previous_response_id", "conversation", "prompt", "cachedContent"] {
            shaped.stored_input |= body.get(field)?.is_some();
        }
        shaped.body = body.into_changed().map_or_else(|| bytes.clone(), Bytes::from);
        Ok(shaped)
    }

    /// The model named in the body. OpenRouter searches the web for one whose name ends in `:online`.
    fn model(self, body: &mut Object<'_>) -> Result<Option<String>, BadBody> {
        let Some(model) = body.typed::<String>("model")? else { return Ok(None) };
        if self.shaping.hosted_web == HostedWeb::Granted || !model.contains(":online") {
            return Ok(Some(model));
        }
        let offline = model.replace(":online", "");
        body.set("model", quote(&offline))?;
        Ok(Some(offline))
    }

    /// Makes sure that the reply reports its usage, and under a cap that it is billed at the listed price.
    fn keep_metered(self, body: &mut Object<'_>) -> Result<(), BadBody> {
        if body.typed("background")? == Some(true) {
            return Err(BadBody::Unmetered("a background response cannot be metered"));
        }
        if self.api == WireApi::ChatCompletions && body.typed("stream")? == Some(true) {
            body.within("stream_options", |options| options.set("include_usage", "true".into()))?;
        }
        if self.under_cost_cap {
            if body.get("service_tier")?.is_some()
                && !body.text("service_tier")?.is_some_and(|tier| LISTED_TIERS.contains(&&*tier))
            {
                body.remove("service_tier");
            }
            // Faster service costs more, and a list of other models gets past the check of the price.
            for field in ["speed", "performanceConfig", "models", "fallbacks"] {
                body.remove(field);
            }
        }
        Ok(())
    }

    /// Lowers the output limit to the cap, and gives the limit that then holds.
    fn cap_output(self, body: &mut Object<'_>) -> Result<Option<u64>, BadBody> {
        let cap = self.shaping.max_output_tokens.map(NonZeroU64::get);
        match self.dialect {
            Dialect::Responses => {
                lower(body, "max_output_tokens", cap.map(|cap| cap.max(RESPONSES_MIN_OUTPUT)))
            }
            Dialect::Messages => {
                let limit = lower(body, "max_tokens", cap)?;
                if let (Some(limit), Some(_)) = (limit, cap) {
                    fit_thinking(body, limit)?;
                }
                Ok(limit)
            }
            Dialect::Chat => {
                let (old, new) = ("max_tokens", "max_completion_tokens");
                match (body.get(old)?.is_some(), body.get(new)?.is_some()) {
                    (true, true) => Ok(lower(body, old, cap)?.max(lower(body, new, cap)?)),
                    (false, true) => lower(body, new, cap),
                    (false, false) if wants_completion_tokens(body)? => lower(body, new, cap),
                    (_, false) => lower(body, old, cap),
                }
            }
            Dialect::Converse => body.within("inferenceConfig", |it| lower(it, "maxTokens", cap)),
            Dialect::Pi => body.within("options", |it| lower(it, "maxTokens", cap)),
            Dialect::Gemini => {
                body.within("generationConfig", |it| lower(it, "maxOutputTokens", cap))
            }
        }
    }
}

/// OpenAI's own reasoning models refuse `max_tokens`, and most other hosts know no other name.
fn wants_completion_tokens(body: &Object<'_>) -> Result<bool, BadBody> {
    let model = body.text("model")?.unwrap_or_default();
    Ok(!model.starts_with("gpt-oss")
        && matches!(model.as_bytes(), [b'g', b'p', b't', b'-', ..] | [b'o', b'0'..=b'9', ..]))
}

fn lower(
    parent: &mut Object<'_>,
    name: &'static str,
    cap: Option<u64>,
) -> Result<Option<u64>, BadBody> {
    // Anything but a positive number, such as the -1 of local servers, sets no limit.
    let asked = parent.get(name)?.and_then(|json| json.parse().ok()).filter(|asked| *asked > 0);
    let limit = asked.into_iter().chain(cap).min();
    if let Some(limit) = limit {
        parent.set(name, u64::to_string(&limit))?;
    }
    Ok(limit)
}

/// A thinking budget must be below the output limit, or the request is refused.
fn fit_thinking(body: &mut Object<'_>, limit: u64) -> Result<(), BadBody> {
    let budget: Option<u64> = body.within("thinking", |it| it.typed("budget_tokens"))?;
    if budget.is_none_or(|budget| budget < limit) {
        return Ok(());
    }
    if limit <= MESSAGES_MIN_THINKING {
        body.remove("thinking");
        return Ok(());
    }
    let budget = (limit / 2).max(MESSAGES_MIN_THINKING);
    body.within("thinking", |thinking| thinking.set("budget_tokens", budget.to_string()))
}
