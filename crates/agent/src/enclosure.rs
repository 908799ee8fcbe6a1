//! A sandbox with its gateway: all that surrounds a process, be it an agent or a plain command.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentcore_gateway::{Config, Gateway, Happening, Happenings, Snapshot};
use agentcore_grants::{Ask, Environment, Grants, Policy, Refusal};
use agentcore_mcp::{self as mcp, Lease};
use agentcore_model::WireApi;
use agentcore_sandbox::{Area, Command, Declaration, Listener, Process, Sandbox, Setup, Socket};
use agentcore_types::{McpServer, Placement};

use crate::backend::Endpoint;
use crate::login::Loan;
use crate::{Error, Runner, generated, runner, store};

const LOOPBACK_NAMES: &str = "127.0.0.1,localhost,::1";
const CA_BUNDLE: &str = "ca-bundle.pem";
/// Most of these replace the system's roots, which is why the bundle has those too.
const CA_VARIABLES: [&str; 8] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

/// Verifies `grants`, and keeps every session's records out of them, even if a wide grant would cover the store.
pub(crate) fn verify(
    runner: &Runner,
    grants: &Grants,
    mut ask: Ask,
    host: &Environment,
) -> Result<Policy, Refusal> {
    ask.stripped_prefix.clone_from(&runner.0.stripped_prefix);
    let policy = grants.verify(&ask, host)?;
    let root = runner.store().root();
    let is_exposed = root.exists()
        && match policy.placement() {
            Placement::None => false,
            // It declares that the session reads everything.
            Placement::Claude => policy.writes(root),
            _ => policy.reads(root),
        };
    policy.with_hidden(is_exposed.then_some(root))
}

/// The set-up of the session in `directory`, with a new temporary directory in `private`.
pub(crate) fn setup(
    runner: &Runner,
    directory: &Path,
    private: &Path,
    home: &Path,
) -> Result<Setup, Error> {
    let temp = private.join(store::TMP);
    store::create_private_dir(&temp)?;
    Ok(Setup::new(home, temp).owner(directory).host(runner.host().clone()))
}

/// A gateway that opens the policy's hosts, and as yet no model.
pub(crate) fn gateway_config(runner: &Runner, policy: &Policy) -> Config {
    let mut config = Config::default();
    config.network = policy.network().clone();
    config.outbound = runner.0.outbound.clone();
    config.patience = runner.0.patience;
    config
}

#[derive(Debug)]
pub(crate) struct Enclosure {
    gateway: Gateway,
    pub(crate) happenings: Happenings,
    leases: Vec<Lease>,
    /// The user's login, while the session has it.
    pub(crate) loan: Option<Loan>,
}

/// What starts processes in an enclosure. They do not need it once they run.
#[derive(Debug)]
pub(crate) struct Entrance {
    sandbox: Sandbox,
    /// `HOST:PORT`, as the session dials it.
    gateway_address: String,
    spare_ports: Vec<Listener>,
    ca_bundle: Option<PathBuf>,
}

impl Enclosure {
    /// Sets up the sandbox, with `spare_ports` for [`Self::serve`].
    pub(crate) async fn open(
        policy: Policy,
        setup: Setup,
        config: Config,
        spare_ports: usize,
    ) -> Result<(Self, Entrance), Error> {
        let outbound = config.outbound.clone();
        let (gateway, happenings) = Gateway::new(config)?;
        let mut sandbox = Sandbox::prepare(policy, setup.listeners(spare_ports + 1)).await?;

        let ca_bundle = outbound.ca_bundle().map(|pem| {
            generated::write(sandbox.temp(), CA_BUNDLE.as_ref(), pem)
                .map(|()| sandbox.temp().join(CA_BUNDLE))
        });
        let ca_bundle = ca_bundle.transpose()?;

        let mut spare_ports = sandbox.take_listeners();
        let Listener { address, socket, .. } = spare_ports.remove(0);
        match socket {
            Socket::Tcp(socket) => gateway.serve(socket),
            Socket::Unix(socket) => gateway.serve_unix(socket, address.port()),
        }
        .map_err(Error::Listen)?;
        for Listener { address, socket, .. } in sandbox.take_host_ports() {
            match socket {
                Socket::Tcp(socket) => gateway.forward(socket, address.port()),
                Socket::Unix(socket) => gateway.forward_unix(socket, address.port()),
            }
            .map_err(Error::Listen)?;
        }
        let gateway_address = format!("{}:{}", sandbox.supervisor_host(), address.port());
        Ok((
            Self { gateway, happenings, leases: Vec::new(), loan: None },
            Entrance { sandbox, gateway_address, spare_ports, ca_bundle },
        ))
    }

    /// Points `endpoint` at the gateway.
    pub(crate) fn address_model(&self, entrance: &Entrance, endpoint: &mut Endpoint) {
        let path = match endpoint.api {
            WireApi::Anthropic | WireApi::Bedrock | WireApi::CodexResponses => "",
            WireApi::Gemini | WireApi::Vertex => "/v1beta",
            _ => "/v1",
        };
        endpoint.base_url = format!("http://{}{path}", entrance.gateway_address);
        endpoint.token = self.gateway.token().to_owned();
    }

    /// Serves `server` on a spare port until the enclosure closes. Its token goes into `environment`.
    pub(crate) fn serve(
        &mut self,
        entrance: &mut Entrance,
        server: mcp::Server,
        environment: &mut Environment,
    ) -> Result<McpServer, Error> {
        let failed = |error| Error::Listen(io::Error::other(error));
        let Listener { address, socket, .. } = entrance.spare_ports.remove(0);
        let endpoint = mcp::Endpoint::new(entrance.sandbox.supervisor_host(), address.port())
            .map_err(failed)?;
        let variable = format!("AGENTCORE_MCP_TOKEN_{}", self.leases.len());
        environment.set(&variable, endpoint.token());
        let entry = endpoint.entry(variable);
        let listener = match socket {
            Socket::Tcp(socket) => mcp::Listener::Tcp(socket),
            Socket::Unix(socket) => mcp::Listener::Unix(socket),
        };
        self.leases.push(Lease::serve(server, endpoint, listener).map_err(failed)?);
        Ok(entry)
    }

    /// The gateway as a proxy that this process can reach, if the session must go through it.
    pub(crate) fn proxy_for_host(&self, entrance: &Entrance) -> Option<io::Result<String>> {
        let is_held = entrance.declaration().holds(Area::Network);
        is_held.then(|| Ok(format!("http://{}", self.gateway.serve_loopback()?)))
    }

    /// What has passed the gateway so far.
    pub(crate) fn traffic(&self) -> Snapshot {
        self.gateway.snapshot()
    }

    /// Stops serving. Replies in flight get `grace` to report their usage.
    pub(crate) async fn close(mut self, grace: Duration) -> (Snapshot, Vec<Happening>) {
        for lease in &mut self.leases {
            // A server that failed has already shown in the calls to it.
            let _ = lease.close().await;
        }
        let mut traffic = self.gateway.shutdown(grace).await;
        if let Some(mut loan) = self.loan.take()
            && let Err(error) = runner::blocking(move || loan.end()).await
        {
            traffic.notices.push(format!("your login may lack its last refresh: {error}"));
        }
        (traffic, std::iter::from_fn(|| self.happenings.try_recv()).collect())
    }
}

impl Entrance {
    pub(crate) fn declaration(&self) -> &Declaration {
        self.sandbox.declaration()
    }

    pub(crate) fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// The home as the session sees it.
    pub(crate) fn home(&self) -> &Path {
        self.sandbox.home()
    }

    /// A command with the policy's variables and the added authorities, and with the gateway as its proxy.
    pub(crate) fn command(&self, program: impl Into<OsString>) -> Command {
        let trust = self.ca_bundle.iter().flat_map(|file| CA_VARIABLES.map(|name| (name, file)));
        let command = self.sandbox.command(program).envs(trust);
        // Claude Code's sandbox has a proxy of its own.
        if !self.declaration().holds(Area::Network)
            || self.declaration().placement == Placement::Claude
        {
            return command;
        }
        let proxy = format!("http://{}", self.gateway_address);
        command
            .envs(
                ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
                    .map(|name| (name, &proxy)),
            )
            .envs(["NO_PROXY", "no_proxy"].map(|name| (name, LOOPBACK_NAMES)))
    }

    pub(crate) async fn spawn(&self, command: Command) -> Result<Process, Error> {
        Ok(self.sandbox.spawn(command).await?)
    }
}
