//! The tools of MCP servers.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentcore_loop::{Schema, Tool, ToolOutput, shorten};
use agentcore_mcp::{Client, ClientError, Content, Environment, Output, ToolInfo};
use agentcore_model::{Block, Media};
use agentcore_types::McpServer;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::try_join_all;
use serde_json::json;

use crate::Error;
use crate::offer::{Offer, mcp_tool_name};

/// Long enough for a server that is downloaded when it is first started.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// About 25,000 tokens.
const MAX_RESULT_BYTES: usize = 100_000;

/// Starts the servers whose tools are offered, all at once. They stop when their tools are dropped.
pub(crate) async fn from_servers(
    servers: &BTreeMap<String, McpServer>,
    offer: &Offer,
    variables: &BTreeMap<String, String>,
    cwd: &Path,
) -> Result<Vec<Tool>, Error> {
    let environment = &Environment::new(variables).directory(cwd);
    let starts = servers.iter().map(|(name, server)| async move {
        if !offer.needs_server(name) {
            return Ok(((name.clone(), Vec::new()), Vec::new()));
        }
        let (client, listed) = start(server, environment)
            .await
            .map_err(|cause| Error::Mcp { name: name.clone(), cause })?;
        let names = listed.iter().map(|info| info.name.clone()).collect();
        let offered = listed.into_iter().filter(|info| offer.has_mcp_tool(name, &info.name));
        let tools = offered.map(|info| tool(name, info, Arc::clone(&client))).collect();
        Ok::<_, Error>(((name.clone(), names), tools))
    });
    let (known, tools): (Vec<_>, Vec<Vec<Tool>>) = try_join_all(starts).await?.into_iter().unzip();
    offer.check_mcp_names(&known)?;
    Ok(tools.into_iter().flatten().collect())
}

async fn start(
    server: &McpServer,
    environment: &Environment,
) -> Result<(Arc<Client>, Vec<ToolInfo>), ClientError> {
    let starting = tokio::time::timeout(START_TIMEOUT, async {
        let client = Client::connect(server, environment).await?;
        let tools = client.tools().await?;
        Ok((Arc::new(client), tools))
    });
    starting.await.map_err(|_| ClientError::Connect(format!("no answer in {START_TIMEOUT:?}")))?
}

fn tool(server: &str, info: ToolInfo, client: Arc<Client>) -> Tool {
    let ToolInfo { name, mut description, input_schema: mut schema, hints, .. } = info;
    // A provider would reject the whole request over one such schema. The server still checks.
    if Schema::compile(&schema).is_err() {
        description = format!("{description}\nIts arguments: {schema}");
        schema = json!({ "type": "object", "properties": {}, "additionalProperties": true });
    }
    let tool = Tool::raw(mcp_tool_name(server, &name), description, schema, move |arguments, _| {
        let (client, name) = (Arc::clone(&client), name.clone());
        async move { Ok(output(client.call(&name, arguments).await?)) }
    });
    if hints.read_only == Some(true) { tool } else { tool.sequential() }
}

pub(super) fn output(mut output: Output) -> ToolOutput {
    let mut images = Vec::new();
    output.content.retain(|part| {
        let Content::Image { mime_type, data } = part else { return true };
        let image = STANDARD.decode(data).map(|data| Block::Media(Media::bytes(mime_type, data)));
        image.map(|image| images.push(image)).is_err()
    });
    let text = Some(output.text()).filter(|text| !text.is_empty());
    let text = text.map(|text| Block::text(shorten(&text, MAX_RESULT_BYTES)));
    let mut converted = ToolOutput::from(text.into_iter().chain(images).collect::<Vec<_>>());
    converted.is_error = output.is_error;
    converted
}
