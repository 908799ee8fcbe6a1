//! `acp`, `worker` and `archive`, as a client and an operator meet them.

mod budgets;
mod editor;
mod image;
mod team;
mod wire;
mod worker;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use agentcore_testkit::Rig;

const AGENTCORE: &str = env!("CARGO_BIN_EXE_agentcore");

macro_rules! for_each_agent {
    ($($agent:ident),+) => {$(
        mod $agent {
            #[test]
            fn is_driven_by_the_official_client() {
                harness::isolated(|| super::editor::the_official_client_drives(stringify!($agent)));
            }

            #[test]
            fn keeps_to_a_workers_budgets() {
                harness::isolated(|| super::budgets::hold(stringify!($agent)));
            }
        }
    )+};
}

for_each_agent!(claude, codex, copilot, gemini, native, opencode, pi);

/// `command` with the rig's variables alone, in its project.
fn in_rig(mut command: Command, rig: &Rig) -> Command {
    assert!(harness::is_isolated());
    command.env_clear().envs(rig.host.iter()).current_dir(rig.project());
    command
}

fn agentcore(rig: &Rig, args: &[&str]) -> Command {
    let mut command = in_rig(Command::new(AGENTCORE), rig);
    command.args(args);
    command
}

/// Puts an MCP server on the official SDK in the rig's `peers`, and gives the paths that it needs to read.
fn echo_server(rig: &Rig) -> [PathBuf; 2] {
    let peers = rig.root().join("peers");
    rig.write(peers.join("echo.mts"), &rig.read(harness::fixture("peers/mcp-echo-server.ts")));
    let packages = harness::tools::dir("peers").join("node_modules").canonicalize();
    packages
        .and_then(|packages| std::os::unix::fs::symlink(packages, peers.join("node_modules")))
        .expect("they are installed");
    [peers, harness::tools::root()]
}

/// Answers each request with what `respond` makes of the server's address and the request. Gives that address,
/// and each request as its first line and body.
fn http_server(
    respond: impl Fn(&str, &str) -> Vec<u8> + Send + 'static,
) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("loopback is up");
    let address = format!("http://{}", listener.local_addr().expect("it is bound"));
    let (own, (seen, requests)) = (address.clone(), channel());
    std::thread::spawn(move || -> std::io::Result<()> {
        loop {
            let mut client = BufReader::new(listener.accept()?.0);
            let lines = client.by_ref().lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut request = head[0].clone();
            client.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request)?;
            client.get_mut().write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
            client.get_mut().write_all(&respond(&own, &request))?;
            let _ = seen.send(request);
        }
    });
    (address, requests)
}

/// What a command that must succeed printed.
fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().expect("it starts");
    let stdout = String::from_utf8_lossy(&stdout).into_owned();
    assert!(status.success(), "{status}: {stdout}{}", String::from_utf8_lossy(&stderr));
    stdout
}

/// All that a command which must exit with `code` printed.
fn fail(command: &mut Command, code: i32) -> String {
    let Output { status, stdout, stderr } = command.output().expect("it starts");
    let printed = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    assert_eq!(status.code(), Some(code), "{printed}");
    printed
}

/// The isolation's own time limit ends a wait that never does.
pub(crate) fn wait_until(mut is_so: impl FnMut() -> bool) {
    while !is_so() {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn text(path: &Path) -> &str {
    path.to_str().expect("a test's paths are Unicode")
}
