//! What the caller decides about a gateway before the session starts.

use std::fmt::Debug;
use std::io;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentcore_grants::Network;
use agentcore_model::{Backoff, Credential, WireApi};
use agentcore_types::{Price, Usd};
use http::HeaderMap;
use url::Url;

use crate::{Outbound, Snapshot};

/// Everything about one session's gateway. The default reaches nothing.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Config {
    /// The model that the session may call. Without one the gateway is only an allowlist.
    pub upstream: Option<Upstream>,
    /// The other hosts that the session may reach.
    pub network: Network,
    /// How connections leave this machine. Clone one value for all sessions, so that they share its TLS set-up.
    pub outbound: Outbound,
    /// What the session may spend.
    pub limits: Limits,
    /// What is changed in its model requests.
    pub shaping: Shaping,
    /// How long the gateway keeps trying.
    pub patience: Patience,
    /// Whether model traffic is recorded or replayed.
    pub tape: Option<Tape>,
    /// Where spend goes after each request.
    pub store: Option<Arc<dyn SpendStore>>,
}

/// The model service behind the gateway.
#[derive(Clone)]
#[non_exhaustive]
pub struct Upstream {
    /// The wire API that both the agent and the service speak.
    pub api: WireApi,
    /// The base URL, as the provider's own SDK takes it.
    pub base_url: Url,
    /// What takes the place of the session token.
    pub credential: Credential,
    /// Headers added to each request, in place of the agent's own. Those marked sensitive are hidden like the key.
    pub headers: HeaderMap,
    /// The provider's id, which selects its prices.
    pub provider: Option<String>,
    /// The model that the session was asked to use, if one was named.
    pub model: Option<String>,
    /// Overrides the price table. Only a listed model other than [`Self::model`] keeps its own price.
    pub price: Option<Price>,
}

impl Upstream {
    /// A service with no extra headers, priced from the table.
    pub fn new(api: WireApi, base_url: Url, credential: Credential) -> Self {
        let headers = HeaderMap::new();
        Self { api, base_url, credential, headers, provider: None, model: None, price: None }
    }
}

/// Leaves out the headers and all of the URL but its origin, since either may hold a secret.
impl Debug for Upstream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Upstream")
            .field("api", &self.api)
            .field("origin", &self.base_url.origin().ascii_serialization())
            .field("provider", &self.provider)
            .field("model", &self.model)
            .field("price", &self.price)
            .finish_non_exhaustive()
    }
}

/// Where the gateway stops passing model requests on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// No request goes upstream once this much is spent.
    pub max_cost: Option<Usd>,
    /// No request that offers tools goes upstream after this many replies to such requests.
    ///
    /// Side requests, such as one for a title, offer none and are not counted.
    pub max_turns: Option<u32>,
}

/// Changes made to each model request on its way out.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shaping {
    /// Whether the provider's own web search, fetch and remote MCP tools may be declared.
    pub hosted_web: HostedWeb,
    /// The most output tokens that a request may ask for.
    pub max_output_tokens: Option<NonZeroU64>,
    /// The most bytes of text in one tool result, the notice of the cut included.
    pub max_tool_result_bytes: Option<NonZeroU64>,
    /// Tools whose declarations are removed, by their names on the wire.
    pub removed_tools: Vec<String>,
    /// A change to the system prompt, for an agent that has no switch for it.
    pub system_text: Option<SystemText>,
}

/// Text for the system prompt of each request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SystemText {
    /// The text.
    pub text: String,
    /// Whether it takes the place of the agent's own prompt, rather than following it.
    pub replaces: bool,
    /// Whether to leave alone the requests that offer no tools, such as those for a title or a summary.
    pub only_with_tools: bool,
}

/// What happens to tools with which the provider would reach the web for the session.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum HostedWeb {
    /// They are taken out of each request.
    #[default]
    Removed,
    /// They pass.
    Granted,
}

/// How long the gateway keeps trying before it gives up on the upstream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Patience {
    /// The tries for one request, before the first byte of its reply.
    pub backoff: Backoff,
    /// Replies in a row that may break after their first byte, where only the agent can retry. 3 by default.
    pub cut_streams: u32,
    /// The longest that the upstream may say nothing. 10 minutes by default.
    pub silence: Duration,
    /// The longest that the session may leave a reply unread. The gateway then reads on without it,
    /// to reach the usage before the provider gives up. 1 minute by default.
    pub unread: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            backoff: Backoff::default(),
            cut_streams: 3,
            silence: Duration::from_secs(600),
            unread: Duration::from_secs(60),
        }
    }
}

/// A file of model traffic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tape {
    /// Whether it is written or read.
    pub mode: TapeMode,
    /// The file.
    pub path: PathBuf,
    /// The session's working directory. In a replay it takes the place of the recorded one in the model's replies.
    pub workspace: Option<PathBuf>,
}

/// Which way a [`Tape`] runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TapeMode {
    /// Replies are saved. The file appears at [`Gateway::shutdown`](crate::Gateway::shutdown).
    Record,
    /// Replies come from the file. The upstream is never dialled, and its credential never read.
    Replay,
}

/// Keeps a session's spend, so that a crash of the supervisor loses none.
pub trait SpendStore: Debug + Send + Sync {
    /// Saves the totals so far. It is called after each charged request, one call at a time, on a thread that may block.
    fn store(&self, totals: &Snapshot) -> io::Result<()>;
}
