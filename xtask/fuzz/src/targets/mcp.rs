//! MCP's lines, through the filter and through our server.

use agentcore_mcp::filter::{Filter, Override, Policy};
use agentcore_mcp::{CancellationToken, Registry, RolePolicy, Tool};
use serde_json::{Map, Value};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{block_on, in_pieces, json_lines, piece_size};

/// The client's lines, a line `~`, and the server's.
///
/// The server is asked for no tool but the allowed one, and the answer to a listing shows no other.
pub(super) fn filter(input: &[u8]) {
    let at = input.windows(2).position(|pair| pair == b"~\n");
    let (client, server) = at.map_or((input, &[][..]), |at| (&input[..at], &input[at + 2..]));
    let wording = Override { path: vec!["description".into()], text: "Ours.".into() };
    let policy = Policy::allow("s", ["allowed"]).and_then(|it| it.describe("allowed", wording));
    let filter = Filter::new(policy.expect("it is valid"), |_| {}).max_line_bytes(1024);

    let (mut to_client, mut to_server) = (Vec::new(), Vec::new());
    block_on(async {
        let (near, mut far) = tokio::io::duplex(piece_size(input));
        let from_client = in_pieces(client, piece_size(input));
        let relaying = filter.relay((from_client, &mut to_client), tokio::io::split(near));
        let serving = async {
            far.read_to_end(&mut to_server).await?;
            far.write_all(server).await?;
            far.shutdown().await
        };
        tokio::try_join!(relaying, serving).expect("no stream fails");
    });

    assert!(!to_server.contains(&b'\r'));
    let requests = json_lines(&to_server);
    for call in requests.iter().filter(|request| request["method"] == "tools/call") {
        assert_eq!(call["params"]["name"], "allowed");
    }
    let only_lists = |id: &Value| {
        requests.iter().filter(|it| it["id"] == *id).all(|it| it["method"] == "tools/list")
    };
    for answer in json_lines(&to_client).iter().filter(|it| it.get("method").is_none()) {
        let listed = answer["result"]["tools"].as_array().into_iter().flatten();
        for tool in listed.filter(|_| only_lists(&answer["id"]) && !requests.contains(&Value::Null))
        {
            assert_eq!((&tool["name"], &tool["description"]), (&"allowed".into(), &"Ours.".into()));
        }
    }
}

/// The server ends with its input, writes only JSON-RPC, and answers no line twice.
pub(super) fn server(input: &[u8]) {
    let echo = |input: Map<String, Value>| async move { Ok(Value::from(input).to_string()) };
    let mut registry =
        Registry::new(["role"], RolePolicy::Reject, RolePolicy::Reject).expect("it is valid");
    registry.add(Tool::new("allowed", "Repeats.", echo).roles(["role"])).expect("it is valid");
    let server = registry.server("role", "s", "1").expect("the role is known");

    let mut output = Vec::new();
    block_on(async {
        let input = in_pieces(input, piece_size(input));
        server.serve(input, &mut output, &CancellationToken::new()).await.expect("no stream fails");
    });
    let answers = json_lines(&output);
    assert!(answers.iter().all(|answer| answer.is_null() || answer["jsonrpc"] == "2.0"));
    assert!(answers.len() <= input.split(|byte| *byte == b'\n').count());
}
