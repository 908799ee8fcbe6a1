//! Tries the caller's MCP servers, for an agent that would carry on without one that fails.

use std::collections::BTreeMap;
use std::time::Duration;

use agentcore_grants::Environment;
use agentcore_mcp::{self as mcp, Client};
use agentcore_sandbox::Stdio;
use agentcore_types::{McpServer, McpTransport};
use tokio::io::AsyncReadExt;

use crate::enclosure::{Enclosure, Entrance};
use crate::servers::{Address, address, referenced_variable};

/// Long enough for a launcher such as `npx` to fetch the server first.
const PATIENCE: Duration = Duration::from_secs(120);
const EXIT_GRACE: Duration = Duration::from_secs(2);
const MAX_COMPLAINT_BYTES: usize = 2048;

/// Where the servers are tried.
#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    pub(crate) enclosure: &'a Enclosure,
    pub(crate) entrance: &'a Entrance,
    /// All of the session's variables.
    pub(crate) environment: &'a Environment,
    /// The session's total time.
    pub(crate) timeout: Duration,
}

impl Probe<'_> {
    /// The names of each server's tools, or what is wrong with the first that fails.
    pub(crate) async fn tools(
        self,
        servers: &BTreeMap<String, McpServer>,
    ) -> Result<Vec<(String, Vec<String>)>, String> {
        let probes = servers.iter().map(|(name, server)| async move {
            let listed = tokio::time::timeout(self.timeout.min(PATIENCE), self.list(name, server));
            match listed.await.unwrap_or_else(|_| Err("it did not answer in time".into())) {
                Ok(tools) => Ok((name.clone(), tools)),
                Err(cause) => Err(format!("the MCP server {name:?} did not start: {cause}")),
            }
        });
        futures::future::try_join_all(probes).await
    }

    async fn list(self, name: &str, server: &McpServer) -> Result<Vec<String>, String> {
        match &server.transport {
            McpTransport::Stdio { command, args, env, .. } => self.start(command, args, env).await,
            McpTransport::Http { url, .. } => {
                let session = self.environment.iter();
                let mut variables: BTreeMap<_, _> =
                    session.map(|(name, value)| (name, value.to_string_lossy())).collect();
                // The gateway decides which addresses a granted name may stand for.
                if let Ok(Address::Remote(..)) = address(name, url)
                    && let Some(proxy) = self.enclosure.proxy_for_host(self.entrance)
                {
                    let proxy = proxy.map_err(|error| error.to_string())?;
                    variables
                        .extend(["http_proxy", "https_proxy"].map(|it| (it, proxy.clone().into())));
                    variables.insert("no_proxy", "".into());
                }
                names(Client::connect(server, &mcp::Environment::new(variables)).await).await
            }
        }
    }

    async fn start(
        self,
        program: &str,
        args: &[String],
        env: &BTreeMap<String, String>,
    ) -> Result<Vec<String>, String> {
        let own = env.iter().map(|(name, value)| {
            let referenced = referenced_variable(value).and_then(|it| self.environment.get(it));
            (name, referenced.unwrap_or(value.as_ref()))
        });
        let command =
            self.entrance.command(program).args(args).envs(self.environment.iter()).envs(own);
        let command = command.stdin(Stdio::Piped).stdout(Stdio::Piped).stderr(Stdio::Piped);
        let mut process = self.entrance.spawn(command).await.map_err(|error| error.to_string())?;
        let streams = process.stdout.take().zip(process.stdin.take()).zip(process.stderr.take());
        let ((answers, requests), mut stderr) = streams.expect("all three streams are piped");

        let asking = async {
            let listed = names(Client::over_bytes(answers, requests).await).await;
            // It must be gone before the agent starts its own, which may want the same lock or port.
            let _ = process.stop(EXIT_GRACE).await;
            listed
        };
        let listening = async {
            let mut said = Vec::new();
            while stderr.read_buf(&mut said).await.is_ok_and(|count| count > 0) {
                said.drain(..said.len().saturating_sub(MAX_COMPLAINT_BYTES));
            }
            String::from_utf8_lossy(&said).trim().to_owned()
        };
        let (listed, said) = tokio::join!(asking, listening);
        listed.map_err(|cause| if said.is_empty() { cause } else { said })
    }
}

async fn names(client: Result<Client, mcp::ClientError>) -> Result<Vec<String>, String> {
    let client = client.map_err(|error| error.to_string())?;
    let tools = client.tools().await;
    client.close().await;
    Ok(tools.map_err(|error| error.to_string())?.into_iter().map(|tool| tool.name).collect())
}
