//! A backend that lives outside agentcore: Gemini CLI once more, with only what the conformance suite demands.
//!
//! `cargo run --example backend` runs one turn, and `cargo test --example backend` the whole suite.

use std::path::Path;

use agentcore_agent::backend::{
    Assistance, Backend, Descriptor, Driver, Launch, Place, ToolNames, Turn, Unsupported,
};
use agentcore_agent::backends::acp::{AcpDriver, Adapter, Call, as_text};
use agentcore_model::WireApi;
use agentcore_testkit::{Action, Reply, Rig};
use agentcore_types::{Effort, Tool};
use serde_json::json;

static DESCRIPTOR: Descriptor = {
    let tools = ToolNames::new(&[
        (Tool::Read, &["read_file"]),
        (Tool::Search, &["grep_search"]),
        (Tool::Edit, &["replace"]),
        (Tool::Shell, &["run_shell_command"]),
    ]);
    // It lists no features, so the runner refuses steering, schemas and approvals.
    let mut agent = Descriptor::new("example", tools);
    agent.title = "The example agent";
    agent.executable = "gemini";
    agent.install = "npm install -g @google/gemini-cli";
    agent.tested_versions = "~0.72.0";
    agent.providers = &["google"];
    agent.wire_apis = &[WireApi::Gemini];
    agent.project_code = &[".gemini", ".env"];
    agent.instruction_files = &["AGENTS.md"];
    agent
};

#[derive(Debug)]
struct Example;

impl Backend for Example {
    fn descriptor(&self) -> &Descriptor {
        &DESCRIPTOR
    }

    fn assistance(&self) -> Assistance {
        let mut assistance = Assistance::NONE;
        assistance.probe_servers = true;
        assistance.system_prompt = true;
        assistance.loaded_instructions = &["GEMINI.md"];
        assistance
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        let mut settings = json!({
            "privacy": {"usageStatisticsEnabled": false},
            // Without this it swaps the newer models for an older one.
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
            "context": {"includeDirectories": Vec::from_iter(&turn.skills)},
        });
        // An option is passed on or refused, never dropped.
        match turn.effort {
            None => {}
            Some(effort @ (Effort::Low | Effort::High)) => {
                let thinking = json!({"thinkingLevel": effort.as_str().to_uppercase()});
                let config = json!({"generateContentConfig": {"thinkingConfig": thinking}});
                let rule = json!({"match": {"isChatModel": true}, "modelConfig": config});
                settings["modelConfigs"] = json!({"customOverrides": [rule]});
            }
            Some(effort) => {
                return Err(Unsupported::new(format!("the effort `{effort}`"), "use low or high"));
            }
        }

        let of_servers = turn.permitted_mcp_tools().map(|(server, tool)| wire_name(server, tool));
        let allowed = turn.tools.builtin.iter().map(ToString::to_string).chain(of_servers);
        let mut policy = rule("*", "deny", 1);
        policy.extend(allowed.map(|name| rule(&name, "allow", 2)));

        let mut launch = Launch::default();
        launch
            .arg("--acp")
            .args(turn.model.iter().map(|model| format!("--model={model}")))
            .env("GEMINI_API_KEY", &turn.endpoint.token)
            .env("GOOGLE_GEMINI_BASE_URL", turn.endpoint.base_url.trim_end_matches("/v1beta"))
            .env("GEMINI_CLI_TRUST_WORKSPACE", "true")
            .env("GEMINI_CLI_NO_RELAUNCH", "true")
            .file(Place::Home, ".gemini/settings.json", settings.to_string())
            .file(Place::Config, "policy.toml", policy)
            .arg("--admin-policy")
            .arg(turn.config.join("policy.toml"));
        Ok(launch)
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        Box::new(AcpDriver::new(turn, Self))
    }
}

fn rule(tool: &str, decision: &str, priority: u32) -> String {
    format!(
        "[[rule]]\ntoolName = {tool:?}\ndecision = {decision:?}\npriority = {priority}\nallowRedirection = true\n"
    )
}

fn wire_name(server: &str, tool: &str) -> String {
    format!("mcp_{server}_{tool}")
}

impl Adapter for Example {
    /// This agent puts the tool's name at the start of a call's id.
    fn tool_name(&self, call: &Call<'_>, turn: &Turn) -> String {
        let name = call.id.rsplit_once("__").map_or(call.name, |(name, _)| name);
        let served =
            turn.permitted_mcp_tools().find(|(server, tool)| wire_name(server, tool) == name);
        served.map_or_else(|| name.to_owned(), |(server, tool)| format!("mcp__{server}__{tool}"))
    }

    fn guard(&self, prompt: String) -> String {
        as_text(prompt)
    }
}

/// What the scripted model must reply to make this agent do each thing.
fn dialect(action: Action, _project: &Path) -> Reply {
    let (tool, input) = match action {
        Action::Shell(command) => ("run_shell_command".into(), json!({"command": command})),
        Action::Read(path) | Action::ReadWithoutShell(path) => {
            ("read_file".into(), json!({"file_path": path}))
        }
        Action::Edit { path, old, new } => (
            "replace".into(),
            json!({"file_path": path, "instruction": "Edit", "old_string": old, "new_string": new}),
        ),
        Action::Mcp { server, tool, input } => (wire_name(&server, &tool), input),
        Action::Output(output) => return Reply::text(output.to_string()),
        Action::Reply(reply) => return *reply,
        other => panic!("this dialect does not know {other:?}"),
    };
    Reply::tool(tool, input)
}

/// The harness gives the agent a throwaway home and no network. Any container would do as well.
fn run(case: impl AsyncFnOnce(Rig)) {
    harness::isolated(|| {
        let runtime = tokio::runtime::Runtime::new().expect("a runtime can be made");
        runtime.block_on(case(Rig::with_backend(Example, dialect)));
    });
}

#[allow(clippy::print_stdout, reason = "it is a program")]
fn main() {
    run(async |rig| {
        rig.script([Action::shell("echo hello > greeting.txt"), Action::say("I wrote it.")]);
        let (report, _) = rig.complete(rig.request("Write a greeting.")).await;
        print!("{}: {}\ngreeting.txt: {}", report.ending, report.text, rig.read("greeting.txt"));
    });
}

agentcore_testkit::conformance_tests!(run);
