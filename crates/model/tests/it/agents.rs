//! Each real coding agent reasons, runs a command and answers, against the scripted server.

use std::process::{Command, Stdio};

use agentcore_model::WireApi;
use agentcore_model::scripted::{Reply, ScriptedServer};
use harness::{DUMMY_KEY, isolated};
use serde_json::{Value, json};

const SHELL_COMMAND: &str = "printf %s-from-the-shell 42";

fn script(tool: &str, arguments: Value) -> ScriptedServer {
    let call = Reply::thinking("I will run it")
        .and_text("Running")
        .and_tool(tool, arguments)
        .chunk_bytes(7);
    ScriptedServer::start([call, Reply::text("all-done")])
        .when(|request| request.tool_names().is_empty(), Reply::text("A title"))
        .require_key(DUMMY_KEY)
}

fn check(server: &ScriptedServer, tool: &str, agent: &mut Command) {
    let output = agent.stdin(Stdio::null()).output().unwrap();
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stdout).contains("all-done"),
        "{output:?}"
    );
    let last = server.requests().into_iter().rfind(|request| request.offers(tool)).unwrap();
    assert!(last.user_text().contains("the-prompt") && !last.system_text().is_empty());
    assert!(
        last.last_tool_result().unwrap().text.contains("42-from-the-shell"),
        "{:?}",
        last.tool_results()
    );
}

fn write_in_home(path: &str, content: Value) {
    let path = std::env::home_dir().unwrap().join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content.to_string()).unwrap();
}

#[test]
fn claude_code() {
    isolated(|| {
        let server = script("Bash", json!({"command": SHELL_COMMAND}));
        let mut claude = Command::new("claude");
        claude.args(["-p", "the-prompt", "--permission-mode", "dontAsk", "--allowedTools", "Bash"]);
        claude
            .env("ANTHROPIC_BASE_URL", server.url())
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        check(&server, "Bash", &mut claude);
    });
}

#[test]
fn codex() {
    isolated(|| {
        let code = format!("text(await tools.exec_command({}))", json!({"cmd": SHELL_COMMAND}));
        let server = ScriptedServer::start([
            Reply::thinking("I will run it")
                .and_tool("exec_command", json!({"cmd": "true"}))
                .chunk_bytes(7),
            Reply::namespaced_tool("functions", "list_agent_models", json!({})),
            Reply::custom_tool("exec", code),
            Reply::text("all-done"),
        ]);
        let url = server.base_url(WireApi::Responses);
        let provider = format!(
            "model_providers.s={{name='s',base_url='{url}',env_key='OPENAI_API_KEY',wire_api='responses'}}"
        );
        let mut codex = Command::new("codex");
        codex.args([
            "exec",
            "--skip-git-repo-check",
            "--sandbox",
            "danger-full-access",
            "the-prompt",
        ]);
        codex.args(["-c", "model_provider='s'", "-c", &provider, "-c", "features.plugins=false"]);
        check(&server, "functions.exec", &mut codex);
    });
}

/// OpenCode checks every event against a schema, so it is run on each API that it speaks.
#[test]
fn opencode() {
    isolated(|| {
        for (api, package) in [
            (WireApi::ChatCompletions, "@ai-sdk/openai-compatible"),
            (WireApi::Responses, "@ai-sdk/openai"),
            (WireApi::Anthropic, "@ai-sdk/anthropic"),
        ] {
            let server = script("bash", json!({"command": SHELL_COMMAND}));
            let options = json!({"baseURL": server.url() + "/v1", "apiKey": DUMMY_KEY});
            let config = json!({"model": "s/m", "provider": {"s": {"npm": package, "options": options, "models": {"m": {}}}}});
            let mut opencode = Command::new("opencode");
            opencode.args(["run", "the-prompt"]).env("OPENCODE_CONFIG_CONTENT", config.to_string());
            opencode.envs(
                [
                    "OPENCODE_DISABLE_MODELS_FETCH",
                    "OPENCODE_DISABLE_AUTOUPDATE",
                    "npm_config_offline",
                ]
                .map(|n| (n, "true")),
            );
            check(&server, "bash", &mut opencode);
            assert_eq!(server.requests()[0].api, api);
        }
    });
}

#[test]
fn pi() {
    isolated(|| {
        let server = script("bash", json!({"command": SHELL_COMMAND}));
        let api = WireApi::ChatCompletions;
        let provider = json!({"baseUrl": server.base_url(api), "api": api, "apiKey": DUMMY_KEY, "models": [{"id": "m"}]});
        write_in_home(".pi/agent/models.json", json!({"providers": {"s": provider}}));
        check(
            &server,
            "bash",
            Command::new("pi").args(["--model", "s/m", "-p", "the-prompt"]).env("PI_OFFLINE", "1"),
        );
    });
}

#[test]
fn copilot() {
    isolated(|| {
        let server = script("bash", json!({"command": SHELL_COMMAND, "description": "Add"}));
        let mut copilot = Command::new("copilot");
        copilot
            .args(["-p", "the-prompt", "--allow-all-tools"])
            .env("COPILOT_OFFLINE", "true")
            .env("COPILOT_MODEL", "m");
        copilot.env("COPILOT_PROVIDER_BASE_URL", server.base_url(WireApi::ChatCompletions));
        check(&server, "bash", copilot.env("COPILOT_PROVIDER_API_KEY", DUMMY_KEY));
    });
}

#[test]
fn gemini() {
    isolated(|| {
        let server = script("run_shell_command", json!({"command": SHELL_COMMAND}));
        let settings = json!({"privacy": {"usageStatisticsEnabled": false}, "security": {"auth": {"selectedType": "gemini-api-key"}}});
        write_in_home(".gemini/settings.json", settings);
        let mut gemini = Command::new("gemini");
        gemini.args(["-m", "gemini-2.5-flash", "--skip-trust", "--yolo", "-p", "the-prompt"]);
        check(&server, "run_shell_command", gemini.env("GOOGLE_GEMINI_BASE_URL", server.url()));
    });
}
