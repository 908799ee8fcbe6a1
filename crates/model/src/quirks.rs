//! The ways in which an endpoint departs from the plain form of its wire API.

use agentcore_types::Effort;

macro_rules! quirks {
    ($($(#[$doc:meta])* $name:ident = $word:literal,)+) => {
        /// One departure from the plain form of a wire API.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Quirk {
            $($(#[$doc])* $name,)+
        }

        impl Quirk {
            /// The quirk that the model snapshot calls `word`.
            pub(crate) fn from_word(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$name),)+
                    _ => None,
                }
            }
        }
    };
}

quirks! {
    /// Chat: the output limit is `max_tokens`, not `max_completion_tokens`.
    MaxTokens = "max-tokens",
    /// Chat: instructions for a reasoning model have the role `developer`.
    DeveloperRole = "developer-role",
    /// Chat: takes `prompt_cache_key`.
    CacheKey = "cache-key",
    /// Chat and Bedrock: caches only what is marked, as Anthropic does.
    CacheMarkers = "cache-markers",
    /// Chat and Mistral: rejects `reasoning_effort`.
    NoEffort = "no-effort",
    /// Chat: reasoning is switched by `thinking.type`.
    ThinkingType = "thinking-type",
    /// Chat: reasoning is switched by `enable_thinking`.
    EnableThinking = "enable-thinking",
    /// Chat: reasoning is set by `reasoning.effort`.
    NestedEffort = "nested-effort",
    /// Chat: reasoning is switched by `reasoning.enabled`.
    NestedEnabled = "nested-enabled",
    /// Chat: every assistant message needs `reasoning_content`, if only an empty one.
    ReasoningContent = "reasoning-content",
    /// Chat: an assistant message without text needs an empty `content`, not null.
    EmptyContent = "empty-content",
    /// Chat: tool arguments stream only with `tool_stream`.
    ToolStream = "tool-stream",
    /// Claude: reasoning takes an effort, not a token budget.
    AdaptiveThinking = "adaptive-thinking",
    /// Claude: signatures hold only after an unchanged prompt, so the server is asked to drop
    /// stale ones.
    BoundThinking = "bound-thinking",
    /// Anthropic: takes back thinking that has no signature.
    EmptySignature = "empty-signature",
    /// Anthropic: rejects a cache marker on a tool.
    NoToolCache = "no-tool-cache",
    /// Gemini before version 3: a thinking budget, no call identifiers, no media in tool results.
    EarlyGemini = "early-gemini",
    /// Rejects `temperature`.
    NoTemperature = "no-temperature",
    /// Rejects reasoning that is sent back.
    NoReplay = "no-replay",
    /// Rejects a request for long cache retention.
    NoLongCache = "no-long-cache",
    /// Answers a request that is too large with status 400 and no body.
    BareOverflow = "bare-overflow",
    /// Answers a request that is too large with success, so only its usage shows the overflow.
    SilentOverflow = "silent-overflow",
}

/// A set of [`Quirk`]s, and the reasoning efforts that a model accepts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Quirks {
    set: u32,
    refused_efforts: u8,
}

impl Quirks {
    /// The plain wire API.
    pub const NONE: Self = Self { set: 0, refused_efforts: 0 };

    /// These and `quirk`.
    #[must_use]
    pub const fn with(self, quirk: Quirk) -> Self {
        Self { set: self.set | 1 << quirk as u32, ..self }
    }

    /// These, for a model that does not accept `effort`.
    #[must_use]
    pub const fn without_effort(self, effort: Effort) -> Self {
        Self { refused_efforts: self.refused_efforts | 1 << effort as u8, ..self }
    }

    /// Whether `quirk` is one of these.
    pub const fn has(self, quirk: Quirk) -> bool {
        self.set & 1 << quirk as u32 != 0
    }

    /// The accepted effort nearest to `wanted`, looking upwards first.
    pub(crate) fn nearest_effort(self, wanted: Effort) -> Effort {
        let accepted = Effort::ALL.iter().filter(|e| self.refused_efforts & 1 << **e as u8 == 0);
        accepted.clone().find(|e| **e >= wanted).or(accepted.max()).copied().unwrap_or(wanted)
    }
}
