//! Built-in tools, MCP servers, outcomes and skills.

use std::sync::{Arc, Mutex};

use agentcore_agent::Request;
use agentcore_mcp::{Server, ToolError};
use agentcore_types::{Ending, McpServer, McpTransport, Profile, Tool};
use serde_json::{Map, Value, json};

use crate::{Action, Rig};

/// A stdio MCP server with the one tool `ping`, which answers with its variable `WORD`.
const STDIO_SERVER: &str = r#"
while IFS= read -r line; do
    id=$(printf '%s' "$line" | grep -oE '"id": ?("[^"]*"|[0-9]+)' | head -n 1)
    case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) body='"result":{"tools":[{"name":"ping","description":"Pings.","inputSchema":{"type":"object","properties":{}}}]}' ;;
    *'"tools/call"'*) body='"result":{"content":[{"type":"text","text":"'"$WORD"'"}]}' ;;
    *) body='"error":{"code":-32601,"message":"no such method"}' ;;
    esac
    [ -z "$id" ] || printf '{"jsonrpc":"2.0",%s,%s}\n' "$id" "$body"
done
"#;

/// The tools in the model's latest request that are not inert, without their namespaces.
pub(super) fn offered(rig: &Rig) -> Vec<String> {
    let inert = rig.descriptor().tools.inert;
    let names = rig
        .last_request()
        .tool_names()
        .into_iter()
        .map(|name| name.rsplit('.').next().unwrap_or_default().to_owned());
    let mut names: Vec<_> = names.filter(|name| !inert.contains(&name.as_str())).collect();
    names.sort();
    names
}

/// The tools on the wire are the granted ones and the inert ones, and a call of another does nothing.
pub async fn offers_the_granted_tools_and_no_others(rig: Rig) {
    let agent = rig.descriptor();
    for granted in [
        &[Tool::Read, Tool::Search][..],
        &[Tool::Read, Tool::Edit],
        &[Tool::Read, Tool::Search, Tool::Edit, Tool::Shell],
    ] {
        rig.script([Action::say("Nothing to do.")]);
        let grants = granted.iter().fold(rig.grants(), |grants, tool| grants.tool(tool.as_str()));
        rig.complete(Request::new(Profile::new(agent.name), rig.project(), grants, "Hello.")).await;

        let offered = offered(&rig);
        let own: Vec<&str> =
            granted.iter().flat_map(|tool| agent.tools.of(*tool)).copied().collect();
        assert!(
            offered.iter().all(|name| own.contains(&name.as_str())),
            "{offered:?} is more than {granted:?}"
        );
        // An agent may choose among the tools behind a name by model, or describe them inside an inert one.
        let is_present =
            |name: &&str| rig.last_request().contains(name) || agent.tools.served.contains(name);
        assert!(
            granted.iter().all(|tool| agent.tools.of(*tool).iter().any(is_present)),
            "{offered:?} is less than {granted:?}"
        );
    }

    rig.write("kept.txt", "before\n");
    rig.script([
        Action::shell("echo ran > ran.txt"),
        Action::edit("kept.txt", "before", "after"),
        Action::say("Tried."),
    ]);
    rig.complete(Request::new(
        Profile::new(agent.name),
        rig.project(),
        rig.grants().tool("read"),
        "Try.",
    ))
    .await;
    assert_eq!(
        (rig.project().join("ran.txt").exists(), rig.read("kept.txt").as_str()),
        (false, "before\n")
    );
}

/// It calls a stdio server, with a secret by reference, and a server of the host's. A failed call is in the report.
pub async fn calls_mcp_servers_over_stdio_and_http(mut rig: Rig) {
    rig.host.set("PING_SECRET", "SECRET-OF-THE-SERVER");
    let mut stdio =
        McpServer::stdio("sh", [rig.write("server.sh", STDIO_SERVER).display().to_string()]);
    if let McpTransport::Stdio { env, .. } = &mut stdio.transport {
        env.insert("WORD".into(), "pong-${PING_SECRET}".into());
    }
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&seen);
    let note =
        agentcore_mcp::Tool::new("note", "Takes a note.", move |input: Map<String, Value>| {
            record.lock().expect("no handler panics").push(input["text"].clone());
            std::future::ready(if input["text"] == "bad" {
                Err(ToolError::from("NOTE-REFUSED"))
            } else {
                Ok("NOTE-TAKEN")
            })
        });
    let note = note.schema(
        json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}),
    );

    let mut request = rig
        .request("Use the servers.")
        .serve(Server::new("host", "1", [note]).expect("the tool is valid"));
    request.grants = request.grants.tool("mcp__local").env("PING_SECRET").env("WORD");
    request.profile.mcp_servers.insert("local".into(), stdio);
    rig.script([
        Action::mcp("local", "ping", json!({})),
        Action::mcp("host", "note", json!({"text": "good"})),
        Action::mcp("host", "note", json!({"text": "bad"})),
        Action::say("Used."),
    ]);
    let (report, _) = rig.complete(request).await;

    let results = rig.tool_results();
    assert!(
        results[0].contains("pong-SECRET-OF-THE-SERVER") && results[1].contains("NOTE-TAKEN"),
        "{results:#?}"
    );
    assert_eq!(*seen.lock().expect("no handler panics"), ["good", "bad"]);
    assert!(
        matches!(&report.notices[..], [notice] if notice.contains("mcp__host__note")),
        "{:?}",
        report.notices
    );
}

/// The session does not go on as if the server had never been named.
pub async fn a_server_that_cannot_start_fails_the_session(rig: Rig) {
    let mut request = rig.request("Use the server.");
    request.grants = request.grants.tool("mcp__broken");
    request.profile.mcp_servers.insert("broken".into(), McpServer::stdio("sh", ["-c", "exit 1"]));
    rig.model.push([rig.reply(Action::say("There is no such tool.")).forever()]);
    let (report, events) = rig.run(request).await;
    assert!(
        matches!(&report.ending, Ending::Failed { message } if message.contains("broken")),
        "{}\n{events:#?}",
        report.ending
    );
}

/// An outcome that is not valid goes back to the agent, and a valid one into the report.
pub async fn reports_an_outcome(rig: Rig) {
    rig.script([
        Action::mcp("agentcore", "done", json!({"status": "perhaps"})),
        Action::mcp("agentcore", "done", json!({"status": "fixed", "note": "One line."})),
        Action::say("Reported."),
    ]);
    let (report, _) = rig.complete(rig.request("Work.").outcomes(["fixed", "blocked"])).await;
    let outcome = report.outcome.expect("the report has an outcome");
    assert_eq!((outcome.status.as_str(), outcome.note.as_deref()), ("fixed", Some("One line.")));
}

/// The model is told of a skill from outside the project, and can read it.
pub async fn offers_skills(rig: Rig) {
    let skill = "---\nname: brewing\ndescription: DESCRIPTION-OF-THE-SKILL\n---\nBoil water.\n";
    rig.write(rig.root().join("collection/skills/brewing/SKILL.md"), skill);
    let mut request = rig.request("Hello.");
    request.profile.skills.push(rig.root().join("collection").display().to_string());
    let directory = rig.runner().store().create("skilled").expect("the store can be written");
    let file = directory.path().join("config/skills/brewing/SKILL.md").display().to_string();
    request.directory = Some(directory);
    rig.script([Action::read(&file), Action::say("Hello.")]);
    rig.complete(request).await;
    assert!(
        rig.last_request().contains("DESCRIPTION-OF-THE-SKILL")
            && rig.model.requests()[0].contains(&file)
    );
    assert!(rig.tool_results()[0].contains("Boil water."), "{:#?}", rig.tool_results());
}
