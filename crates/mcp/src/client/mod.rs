//! Lists and calls the tools of any server.

#[cfg(feature = "http-client")]
mod http;
mod launch;
mod vet;

use std::time::Duration;
use std::{fmt, io};

use agentcore_types::{McpServer, McpTransport};
use bytes::Bytes;
use futures::StreamExt;
use rmcp::model::{
    CallToolRequest, ClientConfig, ClientRequest, Implementation, PaginatedRequestParams,
    ProtocolVersion, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle, RunningService, serve_client};
use rmcp::transport::IntoTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::Child;
use tokio_util::io::StreamReader;

#[cfg(feature = "http-client")]
pub use self::http::http_client;
pub use self::launch::Environment;
pub use self::vet::{CallerServer, VetError};
use crate::server::convert;
use crate::wire::Lines;
use crate::{MAX_MESSAGE_BYTES, Output, ToolInfo};

/// Why a server could not be reached or did not answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The entry refers to a variable that was not given.
    #[error("the variable {0} is not set")]
    MissingVariable(String),
    /// The server did not start, or did not complete the handshake.
    #[error("cannot connect to the MCP server: {0}")]
    Connect(String),
    /// The server answered with a protocol error.
    #[error("{message} (code {code})")]
    Rpc {
        /// The JSON-RPC code.
        code: i32,
        /// The server's words.
        message: String,
    },
    /// The connection broke, or the answer made no sense.
    #[error("the MCP server gave no usable answer: {0}")]
    Broken(String),
    /// The list of tools does not end within the limits.
    #[error("the MCP server lists more than {tools} tools or {pages} pages")]
    TooManyTools {
        /// The limit on tools.
        tools: usize,
        /// The limit on pages.
        pages: usize,
    },
    /// This build has no HTTP client.
    #[error("this build cannot reach an MCP server over HTTP")]
    NoHttp,
}

impl ClientError {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::MissingVariable(name) => Some(format!("set {name} and grant it to the session")),
            Self::Connect(_) => Some("check the server's command, or its URL and token".to_owned()),
            Self::NoHttp => Some("enable the feature `http-client` of agentcore-mcp".to_owned()),
            _ => None,
        }
    }

    fn from_service(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self::from_data(error),
            other => Self::Broken(other.to_string()),
        }
    }

    fn from_data(error: ErrorData) -> Self {
        Self::Rpc { code: error.code.0, message: error.message.into_owned() }
    }
}

/// A connection to an MCP server. It sets no deadlines: that is the caller's policy.
///
/// Dropping it ends the connection, and kills the server if this client started it.
pub struct Client {
    service: RunningService<RoleClient, ClientConfig>,
    child: Option<Child>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl Client {
    /// Starts or dials `server`, with its references resolved from `environment`.
    pub async fn connect(
        server: &McpServer,
        environment: &Environment,
    ) -> Result<Self, ClientError> {
        match &server.transport {
            McpTransport::Stdio { command, args, env, env_vars } => {
                Self::spawn(environment.command(command, args, env, env_vars)?).await
            }
            #[cfg(feature = "http-client")]
            McpTransport::Http { url, headers, bearer_token_env_var } => {
                let token = bearer_token_env_var.as_deref();
                Self::start(http::transport(url, headers, token, environment)?).await
            }
            #[cfg(not(feature = "http-client"))]
            McpTransport::Http { .. } => Err(ClientError::NoHttp),
        }
    }

    /// Connects over the standard streams of a server that the caller started.
    pub async fn over_bytes(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, ClientError> {
        // rmcp skips a line that it cannot take, and the call that it answered would wait for ever.
        let lines = Lines::of(input, MAX_MESSAGE_BYTES)
            .map(|line| line?.map(|line| Bytes::from(line + "\n")).map_err(io::Error::other));
        let transport = AsyncRwTransport::new_client(StreamReader::new(lines), output);
        Self::start(transport.with_max_line_length(MAX_MESSAGE_BYTES)).await
    }

    async fn start<E: std::error::Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
    ) -> Result<Self, ClientError> {
        let mut config = ClientConfig::default();
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config.client_info = Implementation::new("agentcore", env!("CARGO_PKG_VERSION"));
        let service = serve_client(config, transport).await;
        let service = service.map_err(|error| ClientError::Connect(error.to_string()))?;
        Ok(Self { service, child: None })
    }

    /// All of the server's tools, up to 10,000.
    pub async fn tools(&self) -> Result<Vec<ToolInfo>, ClientError> {
        self.tools_within(10_000, 1000).await
    }

    async fn tools_within(&self, tools: usize, pages: usize) -> Result<Vec<ToolInfo>, ClientError> {
        if self.service.peer_info().is_some_and(|server| server.capabilities.tools.is_none()) {
            return Ok(Vec::new());
        }
        let (mut all, mut cursor) = (Vec::new(), None);
        for _ in 0..pages {
            let params = PaginatedRequestParams::default().with_cursor(cursor);
            let page = self.service.list_tools(Some(params)).await;
            let page = page.map_err(ClientError::from_service)?;
            all.extend(convert::<Vec<ToolInfo>>(page.tools).map_err(ClientError::from_data)?);
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            match cursor {
                _ if all.len() > tools => break,
                None => return Ok(all),
                Some(_) => {}
            }
        }
        Err(ClientError::TooManyTools { tools, pages })
    }

    /// Calls a tool. A tool that fails gives an [`Output`] with `is_error` set. Dropping the future
    /// tells the server to cancel the call.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Output, ClientError> {
        let arguments = if arguments.is_null() { json!({}) } else { arguments };
        let params = convert(json!({ "name": tool, "arguments": arguments }));
        let request = CallToolRequest::new(params.map_err(ClientError::from_data)?);
        let (request, options) = (ClientRequest::from(request), PeerRequestOptions::no_options());
        let sent = self.service.send_cancellable_request(request, options).await;
        let mut open = CancelOnDrop(None);
        let answer = (&mut open.0.insert(sent.map_err(ClientError::from_service)?).rx).await;
        open.0 = None;
        match answer
            .unwrap_or(Err(ServiceError::TransportClosed))
            .map_err(ClientError::from_service)?
        {
            ServerResult::CallToolResult(result) => convert(result).map_err(ClientError::from_data),
            _ => Err(ClientError::Broken("it is not the result of a call".to_owned())),
        }
    }

    /// Ends the connection. A server that this client started has two seconds to exit by itself.
    pub async fn close(mut self) {
        let _ = tokio::time::timeout(Duration::from_secs(2), async {
            let _ = self.service.close().await;
            self.child.as_mut()?.wait().await.ok()
        })
        .await;
    }
}

struct CancelOnDrop(Option<RequestHandle<RoleClient>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some(request), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(request.cancel(None));
        }
    }
}
