//! Checking a caller's server before a read-only turn may use it.

use std::time::Duration;

use agentcore_types::McpServer;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{Client, ClientError, Environment};
use crate::ToolInfo;

const DEADLINE: Duration = Duration::from_secs(20);
const MAX_TOOLS: usize = 256;
const MAX_PAGES: usize = 32;

/// Why a caller's server may not be used in a read-only turn.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VetError {
    /// The server's name is malformed or taken.
    #[error("{0:?} cannot name a caller's MCP server")]
    Name(String),
    /// The URL is not plain HTTP or HTTPS. It is not repeated, since it may hold a password.
    #[error("the MCP server's URL must be http or https, with no user or password")]
    Url,
    /// The token cannot be sent as a header.
    #[error("the MCP server's token is empty or has a control character")]
    Token,
    /// Listing took too long.
    #[error("the MCP server did not list its tools within {} seconds", DEADLINE.as_secs())]
    Timeout,
    /// It has no tools.
    #[error("the MCP server has no tools")]
    NoTools,
    /// A tool's name would not survive every agent's configuration.
    #[error("{0:?} is not a usable name for a tool")]
    ToolName(String),
    /// A tool does not claim to be read-only.
    #[error("the tool {0:?} is not marked read-only")]
    NotReadOnly(String),
    /// Listing failed.
    #[error(transparent)]
    Client(#[from] ClientError),
}

impl VetError {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Self::Name(_) => {
                "use a letter and up to 31 letters, digits or `_`, but not `restricted_read`"
            }
            Self::ToolName(_) => "use 1 to 64 letters, digits, `_` or `-`",
            Self::NotReadOnly(_) => "serve only tools that have `readOnlyHint: true`",
            Self::Client(error) => return error.remedy(),
            _ => return None,
        };
        Some(remedy.to_owned())
    }
}

/// An HTTP server that the caller keeps running, for a read-only turn to use.
#[derive(Debug, Clone)]
pub struct CallerServer {
    name: String,
    url: String,
    token: Option<SecretString>,
}

fn is_word(text: &str, max: usize, punctuation: &[u8]) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || punctuation.contains(&byte);
    (1..=max).contains(&text.len()) && text.bytes().all(legal)
}

impl CallerServer {
    /// The name kept for the server of [`files`](crate::files) tools beside it.
    pub const READ_SERVER: &str = "restricted_read";

    /// Checks the name, URL and token. Nothing is dialled.
    pub fn new(name: &str, url: &str, token: Option<&str>) -> Result<Self, VetError> {
        let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic());
        if !starts_well || !is_word(name, 32, b"_") || name.eq_ignore_ascii_case(Self::READ_SERVER)
        {
            return Err(VetError::Name(name.to_owned()));
        }
        let url = Url::parse(url).map_err(|_| VetError::Url)?;
        let has_user = !url.username().is_empty() || url.password().is_some();
        if has_user || !matches!(url.scheme(), "http" | "https") {
            return Err(VetError::Url);
        }
        if token.is_some_and(|token| token.is_empty() || token.contains(char::is_control)) {
            return Err(VetError::Token);
        }
        Ok(Self { name: name.to_owned(), url: url.into(), token: token.map(Into::into) })
    }

    /// The server's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Its bearer token, if it has one.
    pub fn token(&self) -> Option<&str> {
        self.token.as_ref().map(ExposeSecret::expose_secret)
    }

    /// The entry for a session whose variable `token_variable` holds the token.
    pub fn entry(&self, token_variable: &str) -> McpServer {
        McpServer::http(&self.url, self.token().map(|_| token_variable.to_owned()))
    }

    /// Lists its tools, and refuses unless there are some and all claim to be read-only. Whether
    /// the claim is true is for the caller to know.
    pub async fn vet(&self) -> Result<Vec<ToolInfo>, VetError> {
        let environment = Environment::new(self.token().map(|token| ("TOKEN", token)));
        let listing = async {
            let client = Client::connect(&self.entry("TOKEN"), &environment).await?;
            let tools = client.tools_within(MAX_TOOLS, MAX_PAGES).await;
            client.close().await;
            tools
        };
        let tools =
            tokio::time::timeout(DEADLINE, listing).await.map_err(|_| VetError::Timeout)??;
        for tool in &tools {
            if !is_word(&tool.name, 64, b"_-") {
                return Err(VetError::ToolName(tool.name.clone()));
            }
            if tool.hints.read_only != Some(true) {
                return Err(VetError::NotReadOnly(tool.name.clone()));
            }
        }
        if tools.is_empty() { Err(VetError::NoTools) } else { Ok(tools) }
    }
}
