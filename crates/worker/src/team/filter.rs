//! The process between the agent and each of a team's MCP servers: it holds the allowlist and adds notices.

use std::collections::BTreeMap;
use std::process::{Command, ExitStatus};

use agentcore_mcp::filter::{Filter, FilterError, Notices, Override, Policy};
use agentcore_mcp::{Environment, http_client};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::Error;

/// All that a filter is told.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Rules {
    pub(super) server: String,
    pub(super) tools: Vec<String>,
    pub(super) descriptions: BTreeMap<String, Vec<Override>>,
    pub(super) max_result_chars: Option<u64>,
    /// The service, and this worker's name there.
    pub(super) notices: Option<(Url, String)>,
}

impl Rules {
    pub(super) fn policy(&self) -> Result<Policy, FilterError> {
        let mut policy = Policy::allow(&self.server, &self.tools)?;
        for (tool, descriptions) in &self.descriptions {
            policy = descriptions
                .iter()
                .try_fold(policy, |policy, new| policy.describe(tool, new.clone()))?;
        }
        Ok(self.max_result_chars.into_iter().fold(policy, Policy::max_result_chars))
    }
}

/// Does the work of `agentcore worker filter RULES -- SERVER…`, on this process's standard streams and with its
/// proxy variables. A worker's sessions start that command.
pub async fn filter_server(
    rules: &str,
    server: Command,
    warn: impl Fn(&str) + Send + Sync + 'static,
) -> Result<ExitStatus, Error> {
    let rules = URL_SAFE_NO_PAD
        .decode(rules)
        .ok()
        .and_then(|json| serde_json::from_slice::<Rules>(&json).ok());
    let rules = rules.ok_or_else(|| {
        Error::invalid("these are not a worker's rules", "use `agentcore mcp-filter`")
    })?;
    let mut filter = Filter::new(rules.policy()?, warn);
    if let Some((service, name)) = rules.notices {
        let client = http_client(&service, &Environment::from_process());
        let client = client.map_err(|error| Error::invalid(error, "check team.notices"))?;
        let address =
            |action| format!("{}/{action}/{name}", service.as_str().trim_end_matches('/'));
        let board = Board { client, pending: address("pending"), shown: address("shown") };
        filter = filter.notices(move || board.clone().fetch());
    }
    Ok(filter.run(server).await?)
}

#[derive(Clone)]
struct Board {
    client: reqwest::Client,
    pending: String,
    shown: String,
}

#[derive(Deserialize)]
struct Pending {
    notices: Vec<Notice>,
    /// Keeps the filters of the other servers from showing the same notices.
    #[serde(default)]
    lease_token: Value,
}

#[derive(Deserialize)]
struct Notice {
    id: Value,
    text: String,
}

impl Board {
    /// After any failure the notices stay pending, and come with a later result.
    async fn fetch(self) -> Option<Notices> {
        let response = self.client.get(&self.pending).send().await.ok()?.error_for_status().ok()?;
        let Pending { notices, lease_token } = response.json().await.ok()?;
        let (ids, texts): (Vec<_>, _) =
            notices.into_iter().map(|notice| (notice.id, notice.text)).unzip();
        let shown =
            self.client.post(&self.shown).json(&json!({"ids": ids, "lease_token": lease_token}));
        Some(Notices::new(texts, async { drop(shown.send().await) }))
    }
}
