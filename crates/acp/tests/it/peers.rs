//! Against the official TypeScript SDK, and against real agents.

use std::process::Stdio;

use agentcore_acp::*;
use agentcore_types::{Ending, McpServer};
use tokio::process::{Child, Command};

use crate::scripted::*;

fn start(command: impl Into<Command>) -> (Child, Client, Updates) {
    let mut command = command.into();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let (input, output) = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
    let (client, updates) = Client::over_bytes(input, output, |_| async { Decision::Allow });
    (child, client, updates)
}

/// The peer starts this very test again as its agent.
#[tokio::test]
async fn the_official_client_drives_our_server_on_stdio() {
    if std::env::var_os("SERVE_ON_STDIO").is_some() {
        Server::new(Scripted::default()).serve_stdio().await.unwrap();
        std::process::exit(0);
    }
    let mut peer = Command::from(harness::tools::peer("acp-client.ts"));
    peer.arg(std::env::current_exe().unwrap());
    peer.args(["--quiet", "--exact", "peers::the_official_client_drives_our_server_on_stdio"]);
    let output = peer.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
async fn our_client_drives_an_agent_on_the_official_sdk() {
    let (mut child, client, mut updates) = start(harness::tools::peer("acp-agent.ts"));
    assert!(!client.initialize().await.unwrap().steer);
    let setup = Setup::new("/work")
        .mcp_server("h", McpServer::http("http://127.0.0.1:1/mcp", Some("TOKEN".into())))
        .mcp_server("s", McpServer::stdio("prog", ["arg"]));
    assert_eq!(client.new_session(&setup).await.unwrap().id, "h+s");
    let (_, history) = client.load_session("old", &setup).await.unwrap();
    assert_eq!(history.items, [Past::Agent(text("earlier"))]);
    let options = client.set_option("old", "fast", true).await.unwrap();
    assert_eq!(options["fast"], Setting::Switch(true));
    assert_eq!(client.steer("old", &[]).await, Err(Error::Unsupported("steering")));
    client.prompt("old", &[Content::text("go")]).await.unwrap();
    let expected = [call(), delta("yes"), text("yes"), settled(Ending::Completed, "yes")];
    assert_eq!(until_settled(&mut updates).await[2..], expected);
    drop(client);
    assert!(child.wait().await.unwrap().success());
}

/// Opens a session, which needs no model, and gives what the agent said of itself and of it.
async fn open(
    program: &str,
    args: &[&str],
    variables: &[(&str, &str)],
) -> (AgentInfo, SessionInfo) {
    assert!(harness::is_isolated());
    let workspace = tempfile::tempdir().unwrap();
    let mut command = Command::new(harness::tools::program(program));
    command.args(args).envs(variables.iter().copied()).current_dir(&workspace);
    let (_child, client, _) = start(command);
    let (agent, setup) = (client.initialize().await.unwrap(), Setup::new(workspace.path()));
    assert!(agent.load && agent.http_mcp, "{agent:?}");
    let session = client.new_session(&setup).await.unwrap();
    let unknown = client.load_session("00000000-0000-4000-8000-000000000000", &setup).await;
    assert!(matches!(unknown, Err(Error::Rpc(_))), "{unknown:?}");
    (agent, session)
}

#[tokio::test]
async fn the_real_gemini_opens_a_session() {
    harness::isolated_async(async {
        let args = ["--acp", "-m", "gemini-2.5-flash"];
        let (agent, session) =
            open("gemini", &args, &[("GEMINI_API_KEY", harness::DUMMY_KEY)]).await;
        assert!(agent.name.contains("gemini"), "{agent:?}");
        assert!(session.mode.unwrap().available.contains(&"default".to_owned()));
    })
    .await;
}

#[tokio::test]
async fn the_real_opencode_opens_a_session() {
    harness::isolated_async(async {
        let offline = [
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            ("npm_config_offline", "true"),
        ];
        let (_, session) = open("opencode", &["acp", "--pure"], &offline).await;
        assert!(session.id.starts_with("ses_"), "{session:?}");
        assert!(matches!(session.options["model"], Setting::Select(_)));
    })
    .await;
}
