//! A fixed set of tools, and the answers to requests about them.
//!
//! rmcp speaks the protocol. A plain `tools/call`, which is nearly all traffic, goes straight to its
//! handler instead, since rmcp decodes each message several times and starts tasks for it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientJsonRpcMessage, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, serve_directly};
use rmcp::transport::OneshotTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::wire::{self, Id, Message};
use crate::{RegistryError, Tool, ToolInfo};

/// A fixed set of tools to serve. Cloning it is cheap.
#[derive(Debug, Clone)]
pub struct Server(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    name: String,
    version: String,
    tools: BTreeMap<String, Tool>,
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    #[serde(rename = "_meta", default)]
    meta: Meta,
}

#[derive(Default, Deserialize)]
struct Meta {
    /// Sent by clients of protocol 2026-07-28 and later, whose calls have more rules.
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<IgnoredAny>,
}

impl Server {
    /// A server with all of `tools`, whatever their roles. A [`Registry`](crate::Registry) picks
    /// by role.
    pub fn new(
        name: &str,
        version: &str,
        tools: impl IntoIterator<Item = Tool>,
    ) -> Result<Self, RegistryError> {
        let mut by_name = BTreeMap::new();
        for tool in tools {
            if let Some(twin) = by_name.insert(tool.info.name.clone(), tool.checked()?) {
                return Err(RegistryError::Duplicate(twin.info.name));
            }
        }
        let (name, version) = (name.to_owned(), version.to_owned());
        Ok(Self(Arc::new(Inner { name, version, tools: by_name })))
    }

    /// The name that it gives clients.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its tools, in order of name.
    pub fn tools(&self) -> Vec<ToolInfo> {
        self.0.tools.values().map(|tool| tool.info.clone()).collect()
    }

    /// Starts `message` if it is a plain tool call. The future gives the answer.
    pub(crate) fn plain_call(&self, message: &Message<'_>) -> Option<BoxFuture<'static, String>> {
        let id = message.id.clone().filter(|_| message.method == "tools/call")?;
        let call = serde_json::from_str::<Call>(message.params()).ok()?;
        let arguments = call.arguments.map_or("{}", RawValue::get);
        if call.meta.version.is_some() || !arguments.starts_with('{') {
            return None;
        }
        let output = self.0.tools.get(&*call.name)?.start(arguments);
        Some(output.map(move |output| wire::success(&id, &output)).boxed())
    }

    /// Has rmcp answer the request `line`. Nothing is remembered from one request to the next.
    pub(crate) fn any_request(&self, id: Id, line: &str) -> BoxFuture<'static, String> {
        let request = match serde_json::from_str::<ClientJsonRpcMessage>(line) {
            Ok(request @ ClientJsonRpcMessage::Request(_)) => request,
            _ => {
                return ready(wire::failure(Some(&id), wire::INVALID_REQUEST, "malformed request"))
                    .boxed();
            }
        };
        let (transport, mut answers) = OneshotTransport::<RoleServer>::new(request);
        let service = serve_directly(Handler(self.clone()), transport, None);
        Box::pin(async move {
            let answer = answers.recv().await.and_then(|it| serde_json::to_string(&it).ok());
            drop(service);
            answer.unwrap_or_else(|| wire::failure(Some(&id), wire::INTERNAL_ERROR, "no answer"))
        })
    }
}

/// Between our types and rmcp's, which have the same JSON form.
pub(crate) fn convert<T: DeserializeOwned>(from: impl Serialize) -> Result<T, ErrorData> {
    serde_json::to_value(from)
        .and_then(serde_json::from_value)
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

pub(crate) struct Handler(pub(crate) Server);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::default();
        info.capabilities = ServerCapabilities::builder().enable_tools().build();
        info.server_info = Implementation::new(&self.0.0.name, &self.0.0.version);
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        convert(self.0.tools()).map(ListToolsResult::with_all_items)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(wire::unknown_tool(&request.name), None);
        let tool = self.0.0.tools.get(&*request.name).ok_or_else(unknown)?;
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let output = context.ct.run_until_cancelled(tool.call(&arguments)).await;
        let output = output.ok_or_else(|| ErrorData::internal_error("cancelled", None))?;
        convert::<CallToolResult>(output).map(Into::into)
    }
}
