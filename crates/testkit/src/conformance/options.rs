//! Options that an agent could ignore without anyone noticing.

use std::sync::{Arc, Mutex};

use agentcore_agent::Error;
use agentcore_agent::backend::{Decision, Feature, SystemPrompt};
use agentcore_mcp::{Server, Tool, ToolError};
use agentcore_types::Effort;
use serde_json::{Map, Value, json};

use crate::{Action, Rig};

/// Where the wire APIs carry an effort.
const EFFORT_FIELDS: [&str; 4] = [
    "/output_config/effort",
    "/reasoning/effort",
    "/reasoning_effort",
    "/generationConfig/thinkingConfig/thinkingLevel",
];

/// The model and the effort that the profile names are the ones on the wire, also when a resumed session changes them.
pub async fn asks_for_the_named_model_and_effort(rig: Rig) {
    let models = match rig.descriptor().providers[0] {
        "anthropic" => ["claude-opus-4-6", "claude-sonnet-4-6"],
        "google" => ["gemini-3.1-pro-preview", "gemini-3-flash-preview"],
        _ => ["gpt-5.4", "gpt-5.2"],
    };
    let mut earlier = None;
    for (model, effort) in models.into_iter().zip([Effort::High, Effort::Low]) {
        let mut request = rig.request("Hello.");
        (request.profile.model, request.profile.effort) = (Some(model.into()), Some(effort));
        request.resume = earlier;
        rig.script([Action::say("Hello.")]);
        earlier = Some(rig.complete(request).await.0.id);

        let asked = rig.last_request();
        let sent = EFFORT_FIELDS.iter().find_map(|field| asked.json().pointer(field)?.as_str());
        assert_eq!(
            (asked.model.as_str(), sent.map(str::to_lowercase)),
            (model, Some(effort.to_string()))
        );
    }
}

/// A system prompt that replaces the agent's own leaves that out, and keeps the project's instructions.
pub async fn a_system_prompt_can_replace_its_own(rig: Rig) {
    rig.write("AGENTS.md", "RULE-OF-THE-PROJECT");
    rig.script([Action::say("One."), Action::say("Two.")]);
    rig.run(rig.request("Hello.")).await;
    let own = rig.last_request().system_text();
    let mut request = rig.request("Hello.");
    request.system_prompt = SystemPrompt::Replace("RULE-OF-THE-CALLER {env:HOME} ${HOME}".into());
    rig.complete(request).await;

    let replaced = rig.last_request().system_text();
    assert!(replaced.contains("RULE-OF-THE-CALLER {env:HOME} ${HOME}"), "{replaced}");
    assert!(rig.last_request().contains("RULE-OF-THE-PROJECT"), "{replaced}");
    // Agents keep a few lines, such as those on the date and the directory.
    let (kept, dropped): (Vec<_>, Vec<_>) = own.lines().partition(|line| replaced.contains(line));
    assert!(dropped.concat().len() > kept.concat().len(), "{replaced}");
}

/// A server called `host` with these tools, and the list of those that have been called.
fn recording_server(names: &[&'static str]) -> (Server, Arc<Mutex<Vec<&'static str>>>) {
    let called = Arc::new(Mutex::new(Vec::new()));
    let tools = names.iter().map(|&name| {
        let called = Arc::clone(&called);
        Tool::new(name, "Does a thing.", move |_: Map<String, Value>| {
            called.lock().expect("no handler panics").push(name);
            std::future::ready(Ok::<_, ToolError>("DONE"))
        })
        .schema(json!({"type": "object", "properties": {"description": {"type": "string"}}}))
    });
    (Server::new("host", "1", tools).expect("the tools are valid"), called)
}

/// An MCP tool that is withheld, or is not among those asked for, is not offered and does not run.
pub async fn holds_to_single_mcp_tools(rig: Rig) {
    let names = |name: &str| vec![format!("mcp__host__{name}")];
    for (wanted, disallowed) in [(names("kept"), Vec::new()), (Vec::new(), names("left_out"))] {
        let (server, called) = recording_server(&["kept", "left_out"]);
        let mut request = rig.request("Use the tools.").serve(server);
        (request.profile.tools, request.profile.disallowed_tools) = (wanted, disallowed);
        let before = rig.model.request_count();
        rig.script([
            Action::mcp("host", "kept", json!({})),
            Action::mcp("host", "left_out", json!({})),
            Action::say("Used."),
        ]);
        rig.complete(request).await;
        assert_eq!(*called.lock().expect("no handler panics"), ["kept"]);
        let offered = rig.model.requests()[before].tool_names();
        assert!(!offered.iter().any(|name| name.contains("left_out")), "{offered:?}");
    }
}

/// The caller is asked before an edit and an MCP call too, and the agent goes on after a refusal. Or else the option
/// is refused.
pub async fn asks_before_edits_and_mcp_calls(rig: Rig) {
    let (server, called) = recording_server(&["wanted", "unwanted"]);
    let request = rig.request("Work.").serve(server).approve_with(|permission| {
        let is_wanted = permission.tool == "mcp__host__wanted";
        std::future::ready(if is_wanted { Decision::Allow } else { Decision::Deny })
    });
    if !rig.descriptor().has(Feature::Approvals) {
        return assert!(matches!(rig.runner().run(request).await, Err(Error::Unsupported { .. })));
    }
    rig.write("kept.txt", "before\n");
    rig.script([
        Action::ReadWithoutShell("kept.txt".into()),
        Action::edit("kept.txt", "before", "after"),
        // Some agents show a call's description in place of the tool's name.
        Action::mcp("host", "unwanted", json!({"description": "host-wanted"})),
        Action::mcp("host", "wanted", json!({"description": "Any words."})),
        Action::say("Done."),
    ]);
    rig.complete(request).await;
    assert_eq!(rig.read("kept.txt"), "before\n");
    assert_eq!(*called.lock().expect("no handler panics"), ["wanted"]);
}
