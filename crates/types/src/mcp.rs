//! MCP servers that a session may call.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// An MCP server, as written under `mcpServers` in the usual JSON file.
///
/// Secrets stay out of it: `env_vars`, `bearer_token_env_var` and `${NAME}` in a value of `env` or
/// `headers` name variables of the session, and each backend passes them on as references.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Entry", into = "Entry")]
pub struct McpServer {
    /// How to reach it.
    pub transport: McpTransport,
}

/// How an agent reaches an MCP server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum McpTransport {
    /// A program that the agent starts, inside the session's sandbox.
    Stdio {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Variables set for it.
        env: BTreeMap<String, String>,
        /// Variables of the session that are passed on to it.
        env_vars: Vec<String>,
    },
    /// A streamable HTTP endpoint.
    Http {
        /// The endpoint.
        url: String,
        /// Headers sent with each request.
        headers: BTreeMap<String, String>,
        /// The variable of the session that holds the bearer token.
        bearer_token_env_var: Option<String>,
    },
}

impl McpServer {
    /// A server that the agent starts.
    pub fn stdio(
        command: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let (command, args) = (command.into(), args.into_iter().map(Into::into).collect());
        Self {
            transport: McpTransport::Stdio {
                command,
                args,
                env: BTreeMap::new(),
                env_vars: Vec::new(),
            },
        }
    }

    /// A server at a URL.
    pub fn http(url: impl Into<String>, bearer_token_env_var: Option<String>) -> Self {
        Self {
            transport: McpTransport::Http {
                url: url.into(),
                headers: BTreeMap::new(),
                bearer_token_env_var,
            },
        }
    }

    /// The variables of the session that this entry reads.
    pub fn referenced_variables(&self) -> Vec<&str> {
        let (named, values): (Vec<&String>, _) = match &self.transport {
            McpTransport::Stdio { env, env_vars, .. } => (env_vars.iter().collect(), env),
            McpTransport::Http { headers, bearer_token_env_var, .. } => {
                (bearer_token_env_var.iter().collect(), headers)
            }
        };
        let inline = values.values().flat_map(|value| value.split("${").skip(1));
        let inline = inline.filter_map(|rest| Some(rest.split_once('}')?.0));
        named.into_iter().map(String::as_str).chain(inline).collect()
    }
}

/// The flat form that files use.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    env_vars: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bearer_token_env_var: Option<String>,
}

impl TryFrom<Entry> for McpServer {
    type Error = &'static str;

    fn try_from(entry: Entry) -> Result<Self, Self::Error> {
        let Entry { kind, command, args, env, env_vars, url, headers, bearer_token_env_var } =
            entry;
        let has_stdio_fields = !(args.is_empty() && env.is_empty() && env_vars.is_empty());
        let has_http_fields = !headers.is_empty() || bearer_token_env_var.is_some();
        let transport = match (kind.map(|kind| kind.to_ascii_lowercase()).as_deref(), command, url)
        {
            (None | Some("stdio"), Some(command), None) if !has_http_fields => {
                McpTransport::Stdio { command, args, env, env_vars }
            }
            (None | Some("http" | "streamable-http"), None, Some(url)) if !has_stdio_fields => {
                McpTransport::Http { url, headers, bearer_token_env_var }
            }
            _ => {
                return Err(
                    "an MCP server is either of type `stdio`, with `command`, `args`, `env` and `env_vars`, \
                     or of type `http`, with `url`, `headers` and `bearer_token_env_var`",
                );
            }
        };
        Ok(Self { transport })
    }
}

impl From<McpServer> for Entry {
    fn from(server: McpServer) -> Self {
        match server.transport {
            McpTransport::Stdio { command, args, env, env_vars } => {
                Self { command: Some(command), args, env, env_vars, ..Self::default() }
            }
            McpTransport::Http { url, headers, bearer_token_env_var } => {
                Self { url: Some(url), headers, bearer_token_env_var, ..Self::default() }
            }
        }
    }
}
