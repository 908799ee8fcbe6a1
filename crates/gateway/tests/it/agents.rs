//! The real agents, unconfined, with a gateway before the scripted model.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use agentcore_gateway::WireApi::{self, *};
use agentcore_gateway::{Credential, Snapshot, Stop, Tape, TapeMode};
use agentcore_model::AwsKeys;
use agentcore_model::scripted::{Reply, ScriptedServer};
use serde_json::json;

use crate::session::{KEY, Session, config, upstream};

fn agent(name: &str, arguments: &str) -> Command {
    assert!(harness::is_isolated());
    let mut command = Command::new(harness::tools::program(name));
    command.args(arguments.split(' ')).stdin(Stdio::null());
    command
}

fn claude(url: &str, token: &str) -> Command {
    let mut command = agent("claude", "-p go --model claude-sonnet-4-6 --allowedTools Write,Bash");
    command.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_API_KEY", token);
    command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    command
}

fn codex(url: &str, token: &str) -> Command {
    let provider =
        format!(r#"{{name="g",base_url="{url}/v1",env_key="TOKEN",wire_api="responses"}}"#);
    let settings = format!(
        r#"-c model_provider="g" -c model_providers.g={provider} -c features.plugins=false"#
    );
    let mut command =
        agent("codex", &format!("exec --skip-git-repo-check -s danger-full-access {settings} go"));
    command.env("TOKEN", token);
    command
}

/// Runs the agent that `command` makes of the gateway's URL and token, to its own end.
async fn run(session: Session, command: impl FnOnce(&str, &str) -> Command) -> (Output, Snapshot) {
    let mut command = command(&format!("http://{}", session.address), session.gateway.token());
    let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
    (output, session.finish().await)
}

/// Nothing here kills the agent, and its own retries are left on: it must stop by itself.
async fn stops_at_the_cap(api: WireApi, call: Reply, command: fn(&str, &str) -> Command) {
    let server = ScriptedServer::start([call.tokens(1000, 100).forever()]).require_key(KEY);
    let mut config = config(api, &server.base_url(api));
    config.limits.max_cost = "0.05".parse().ok();
    let (output, totals) = run(Session::start(config), command).await;
    assert!(!output.status.success() && format!("{output:?}").contains("cost cap"), "{output:?}");
    assert_eq!((totals.stop, totals.usage), (Some(Stop::CostCap), server.billed()));
    assert_eq!((server.request_count(), totals.turns, totals.notices.len()), (3, 3, 0));
    assert!(!server.requests()[0].offers("web_search"));
}

#[tokio::test]
async fn claude_stops_at_the_cap() {
    let call = Reply::tool("Bash", json!({"command": "true"}));
    harness::isolated_async(stops_at_the_cap(Anthropic, call, claude)).await;
}

#[tokio::test]
async fn codex_stops_at_the_cap() {
    let call = Reply::tool("exec_command", json!({"cmd": "true"}));
    harness::isolated_async(stops_at_the_cap(Responses, call, codex)).await;
}

#[tokio::test]
async fn claudes_recorded_edit_is_made_again_in_another_directory() {
    harness::isolated_async(async {
        let root = std::env::current_dir().unwrap();
        let write =
            Reply::tool("Write", json!({"file_path": root.join("first/a.txt"), "content": "é"}));
        let mut server = Some(ScriptedServer::start([write.chunk_bytes(7), Reply::text("done")]));
        let mut config = config(Anthropic, &server.as_ref().unwrap().url());
        for (mode, place) in [(TapeMode::Record, "first"), (TapeMode::Replay, "second")] {
            let workspace = root.join(place);
            fs::create_dir(&workspace).unwrap();
            config.tape =
                Some(Tape { mode, path: root.join("run"), workspace: Some(workspace.clone()) });
            let within = |url: &str, token: &str| in_directory(claude(url, token), &workspace);
            let (output, totals) = run(Session::start(config.clone()), within).await;
            assert!(output.status.success() && totals.turns == 2, "{output:?}");
            assert_eq!(fs::read_to_string(workspace.join("a.txt")).unwrap(), "é");
            drop(server.take());
        }
    })
    .await;
}

fn in_directory(mut command: Command, directory: &Path) -> Command {
    command.current_dir(directory);
    command
}

#[tokio::test]
async fn claude_reaches_bedrock_and_vertex_with_only_the_token() {
    harness::isolated_async(async {
        let signed = Credential::aws(AwsKeys {
            access_key_id: "AKIDEXAMPLE".into(),
            secret_access_key: "secret".into(),
            session_token: None,
            region: "us-east-1".into(),
        });
        for (api, cloud, credential, proof) in [
            (Bedrock, "BEDROCK", signed, "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/"),
            (Vertex, "VERTEX", Credential::bearer(KEY), KEY),
        ] {
            let server = ScriptedServer::start([Reply::text("from the cloud").forever()]);
            let mut config = config(api, &server.base_url(api));
            upstream(&mut config).credential = credential;
            let (output, totals) = run(Session::start(config), |url, token| {
                let mut command = claude(url, token);
                command.env_remove("ANTHROPIC_API_KEY").env("ANTHROPIC_AUTH_TOKEN", token);
                command.env(format!("CLAUDE_CODE_USE_{cloud}"), "1");
                command.env(format!("CLAUDE_CODE_SKIP_{cloud}_AUTH"), "1");
                command.env(format!("ANTHROPIC_{cloud}_BASE_URL"), url);
                command.env("AWS_REGION", "us-east-1").env("CLOUD_ML_REGION", "global");
                command.env("ANTHROPIC_VERTEX_PROJECT_ID", "any");
                command
            })
            .await;
            assert!(
                output.status.success() && output.stdout.starts_with(b"from the cloud"),
                "{api}: {output:?}"
            );
            assert!(server.requests()[0].header("authorization").unwrap().contains(proof));
            assert_eq!((totals.usage, totals.estimated), (server.billed(), false));
        }
    })
    .await;
}
