//! Services of the host that only a Docker Sandbox can be given: MCP servers on loopback, and a Dagger engine.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use agentcore_types::{McpTransport, Placement};
use serde::Serialize;

use crate::{Ask, Refusal};

const LOOPBACK_NAMES: [&str; 4] = ["127.0.0.1", "[::1]", "localhost", "host.docker.internal"];

/// Where a Dagger engine listens. Access to one amounts to root on its host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
#[non_exhaustive]
pub enum DaggerEngine {
    /// `unix://PATH`
    Socket(PathBuf),
    /// `tcp://HOST:PORT`
    Tcp {
        /// A name or an address.
        host: String,
        /// The port.
        port: u16,
    },
    /// `docker-container://NAME`
    Container(String),
}

impl FromStr for DaggerEngine {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let made_of = |text: &str, extra: &str| {
            text.starts_with(|c| c != '-')
                && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        let engine = match text.split_once("://") {
            Some(("unix", path)) if path.starts_with('/') => Some(Self::Socket(path.into())),
            Some(("tcp", address)) => address.rsplit_once(':').and_then(|(host, port)| {
                let port = port.parse().ok().filter(|port| *port != 0)?;
                made_of(host, "_.-[:]").then(|| Self::Tcp { host: host.to_owned(), port })
            }),
            Some(("docker-container", name)) if made_of(name, "_.-") => {
                Some(Self::Container(name.to_owned()))
            }
            _ => None,
        };
        engine.ok_or_else(|| {
            Refusal::invalid(
                format!("{text:?} is not a Dagger engine's address"),
                "write unix://ABSOLUTE-PATH, tcp://HOST:PORT or docker-container://NAME",
            )
        })
    }
}

impl fmt::Display for DaggerEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(path) => write!(f, "unix://{}", path.display()),
            Self::Tcp { host, port } => write!(f, "tcp://{host}:{port}"),
            Self::Container(name) => write!(f, "docker-container://{name}"),
        }
    }
}

impl From<DaggerEngine> for String {
    fn from(engine: DaggerEngine) -> Self {
        engine.to_string()
    }
}

/// The engine that is both granted and asked for.
pub(crate) fn dagger_engine(
    granted: Option<&DaggerEngine>,
    ask: &Ask,
) -> Result<Option<DaggerEngine>, Refusal> {
    let asked = ask.box_options.dagger_engine.as_deref().map(str::parse).transpose()?;
    match (granted, &asked) {
        (None, None) => Ok(None),
        _ if ask.placement != Placement::Sbx => Err(only_in_sbx("a Dagger engine", ask)),
        (Some(granted), None) => Err(Refusal::unsupported(
            format!("the Dagger engine {granted} is granted, and the profile asks for none"),
            "ask for it in the profile, or remove the grant",
        )),
        (granted, Some(asked)) if granted == Some(asked) => Ok(Some(asked.clone())),
        (_, Some(asked)) => Err(Refusal::not_granted(
            format!("the Dagger engine {asked} is not granted"),
            "grant that same engine",
        )),
    }
}

/// The servers that are both granted and in the profile, with their ports.
pub(crate) fn host_servers(
    granted: &BTreeMap<String, u16>,
    ask: &Ask,
) -> Result<BTreeMap<String, u16>, Refusal> {
    if !granted.is_empty() && ask.placement != Placement::Sbx {
        return Err(only_in_sbx("a host server", ask));
    }
    let mut open = BTreeMap::new();
    for (name, &port) in granted {
        let Some(entry) = ask.mcp_servers.get(name) else { continue };
        if !matches!(&entry.transport, McpTransport::Http { url, .. } if loopback_port(url) == Some(port))
        {
            return Err(Refusal::not_granted(
                format!(
                    "the MCP server {name:?} is granted only as HTTP on the host's port {port}"
                ),
                format!("give its entry a URL under http://localhost:{port}/"),
            ));
        }
        open.insert(name.clone(), port);
    }
    Ok(open)
}

fn loopback_port(url: &str) -> Option<u16> {
    let authority = url.strip_prefix("http://")?.split(['/', '?', '#']).next()?;
    match LOOPBACK_NAMES.iter().find_map(|name| authority.strip_prefix(name))? {
        "" => Some(80),
        rest => rest.strip_prefix(':')?.parse().ok().filter(|port| *port != 0),
    }
}

fn only_in_sbx(what: &str, ask: &Ask) -> Refusal {
    Refusal::unsupported(
        format!("the placement {} cannot give a session {what}", ask.placement),
        "use a Docker Sandbox (--sandbox sbx), or open a port of the host (--host-port PORT)",
    )
}
