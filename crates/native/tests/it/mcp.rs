use agentcore_acp::Setup;
use agentcore_mcp::{Lease, Registry, RolePolicy, Tool, ToolError};
use agentcore_types::McpServer;
use serde_json::json;

use crate::stage::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Word {
    word: String,
}

fn lease() -> Lease {
    let mut registry = Registry::new(["r"], RolePolicy::Reject, RolePolicy::Reject).unwrap();
    let shout = |Word { word }| async move {
        if word.is_empty() {
            Err(ToolError::from("nothing to shout"))
        } else {
            Ok(word.to_uppercase())
        }
    };
    for name in ["shout", "other"] {
        registry.add(Tool::new(name, "Shouts.", shout)).unwrap();
    }
    Lease::start(registry.server("r", "test", "1").unwrap()).unwrap()
}

#[tokio::test]
async fn tools_of_an_http_server_are_filtered_and_called() {
    let lease = lease();
    let shout = |word| ("mcp__loud__shout", json!({ "word": word }));
    let mut stage = Stage::new(calling([shout("hi"), shout("")]));
    stage.variables.push(("LEASE".to_owned(), lease.endpoint().token().to_owned()));
    let servers =
        json!({ "loud": lease.endpoint().entry("LEASE"), "unused": { "command": "/absent" } });
    let results =
        stage.results(json!({ "mcp_servers": servers, "tools": ["mcp__loud__shout"] })).await;
    assert_results(&results, &[(false, "HI"), (true, "nothing to shout")]);
    assert_eq!(stage.model.requests()[0].tool_names(), ["mcp__loud__shout"]);

    let chat =
        stage.connect(json!({ "mcp_servers": servers, "tools": ["mcp__loud__whisper"] })).await;
    let error = chat.client.new_session(&Setup::new(stage.path(""))).await.unwrap_err();
    assert!(error.to_string().contains("mcp__loud__whisper"), "{error}");
}

#[tokio::test]
async fn the_official_sdks_stdio_server_works_when_the_client_names_it() {
    let stage = Stage::new(calling([("mcp__sdk__add", json!({ "a": 2, "b": 3 }))]));
    let node = harness::tools::program("node").display().to_string();
    let script = harness::fixture("peers/native-mcp-server.ts").display().to_string();
    let setup = Setup::new(stage.path("")).mcp_server("sdk", McpServer::stdio(node, [script]));
    let mut chat = stage.connect(json!({})).await;
    chat.id = chat.client.new_session(&setup).await.unwrap().id;
    chat.ask("go").await;
    assert_results(&stage.model.requests()[1].tool_results(), &[(false, "5")]);
}

#[tokio::test]
async fn a_server_that_cannot_start_fails_the_session() {
    let stage = Stage::new([]);
    let chat = stage.connect(json!({ "mcp_servers": { "gone": { "command": "/absent" } } })).await;
    let error = chat.client.new_session(&Setup::new(stage.path(""))).await.unwrap_err();
    assert!(error.to_string().contains("the MCP server \"gone\" did not start"), "{error}");
}
