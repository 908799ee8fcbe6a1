//! The caller's MCP entries, checked against the session's network and reduced to what every agent can express.

use std::collections::BTreeMap;
use std::ffi::OsString;

use agentcore_grants::{Environment, Policy, Refusal, RefusalKind};
use agentcore_types::{McpServer, McpTransport, Placement};
use url::{Host, Url};

/// The variable that a value stands for, if the value is exactly `${NAME}`.
///
/// In a [`Turn`](crate::backend::Turn), each value of an MCP entry's `env` and `headers` is that, or is literal.
pub fn referenced_variable(value: &str) -> Option<&str> {
    value.strip_prefix("${")?.strip_suffix('}').filter(|name| !name.contains('}'))
}

/// Moves each value that mixes text and references into a variable of its own, so that no secret reaches a file.
pub(crate) fn by_reference(
    servers: &mut BTreeMap<String, McpServer>,
    session: &Environment,
) -> Result<Environment, Refusal> {
    let mut generated = Environment::new();
    for (name, server) in servers {
        if let Some(unset) =
            server.referenced_variables().into_iter().find(|name| session.get(name).is_none())
        {
            let cause =
                format!("the MCP server {name:?} needs the variable {unset}, which is not set");
            return Err(Refusal::new(RefusalKind::Invalid, cause, format!("set {unset}")));
        }
        let (McpTransport::Stdio { env: values, .. } | McpTransport::Http { headers: values, .. }) =
            &mut server.transport;
        for value in values
            .values_mut()
            .filter(|value| value.contains("${") && referenced_variable(value).is_none())
        {
            let variable = format!("AGENTCORE_MCP_{}", generated.names().count());
            generated.set(&variable, expand(value, session));
            *value = format!("${{{variable}}}");
        }
    }
    Ok(generated)
}

fn expand(mut text: &str, variables: &Environment) -> OsString {
    let mut expanded = OsString::new();
    while let Some((before, (name, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        expanded.extend([before.as_ref(), variables.get(name).unwrap_or_default()]);
        text = after;
    }
    expanded.push(text);
    expanded
}

/// A command that sets each variable from the one that it is paired with, and then runs the server. It is for agents
/// that cannot pass a variable on under another name. The runner has checked that both are plain names.
pub(crate) fn with_renamed_variables(
    command: &str,
    args: &[String],
    renamed: &BTreeMap<&str, &str>,
) -> Vec<String> {
    let renames: String =
        renamed.iter().map(|(name, source)| format!("{name}=\"${source}\" ")).collect();
    let shell = ["/bin/sh".into(), "-c".into(), format!("{renames}exec \"$@\""), "sh".into()];
    let shell = shell.into_iter().filter(|_| !renamed.is_empty());
    shell.chain([command.to_owned()]).chain(args.iter().cloned()).collect()
}

/// Parts values into the literal ones and those that name a variable.
pub(crate) fn split_references(
    values: &BTreeMap<String, String>,
) -> (BTreeMap<&str, &str>, BTreeMap<&str, &str>) {
    let (mut literal, mut referenced) = (BTreeMap::new(), BTreeMap::new());
    for (name, value) in values {
        match referenced_variable(value) {
            Some(variable) => referenced.insert(name.as_str(), variable),
            None => literal.insert(name.as_str(), value.as_str()),
        };
    }
    (literal, referenced)
}

/// An HTTP server's headers, with its bearer token as one that refers to `${NAME}`.
pub(crate) fn headers_with_bearer(
    headers: &BTreeMap<String, String>,
    token_variable: Option<&String>,
) -> BTreeMap<String, String> {
    let bearer = token_variable.map(|name| ("Authorization".into(), format!("Bearer ${{{name}}}")));
    headers.clone().into_iter().chain(bearer).collect()
}

/// Where a server's URL leads.
pub(crate) enum Address {
    Loopback(u16),
    Remote(String, u16),
}

pub(crate) fn address(server: &str, url: &str) -> Result<Address, Refusal> {
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
    match url.as_ref().and_then(|url| url.host().zip(url.port_or_known_default())) {
        Some((Host::Domain("localhost"), port)) => Ok(Address::Loopback(port)),
        Some((Host::Ipv4(address), port)) if address.is_loopback() => Ok(Address::Loopback(port)),
        Some((Host::Ipv6(address), port)) if address.is_loopback() => Ok(Address::Loopback(port)),
        Some((host, port)) => Ok(Address::Remote(host.to_string(), port)),
        None => {
            let cause = format!("the URL of the MCP server {server:?} is not plain http or https");
            Err(Refusal::new(
                RefusalKind::Invalid,
                cause,
                "give credentials in `headers`, as `${NAME}`",
            ))
        }
    }
}

/// Refuses a server that the session could not reach, before the agent finds that out.
pub(crate) fn require_reachable(
    servers: &BTreeMap<String, McpServer>,
    policy: &Policy,
) -> Result<(), Refusal> {
    let network = policy.network();
    for (name, server) in servers {
        let McpTransport::Http { url, .. } = &server.transport else { continue };
        let flag = match address(name, url)? {
            _ if policy.placement() == Placement::None
                || policy.host_servers().contains_key(name) =>
            {
                continue;
            }
            Address::Loopback(port) if !network.host_ports().any(|granted| granted == port) => {
                format!("--host-port {port}")
            }
            Address::Remote(host, port) if !network.allows_host(&host, port) => {
                format!("--allow-host {host}:{port}")
            }
            Address::Loopback(_) | Address::Remote(..) => continue,
        };
        let cause = format!("the address of the MCP server {name:?} is not granted");
        return Err(Refusal::new(RefusalKind::NotGranted, cause, format!("grant it ({flag})")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mixed_value_becomes_one_reference_and_its_secret_stays_in_the_environment() {
        let entry = serde_json::json!({"url": "http://x", "headers": {"A": "Bearer ${T}!", "B": "${T}", "C": "plain"}});
        let mut servers =
            BTreeMap::from([("s".to_owned(), serde_json::from_value(entry).unwrap())]);
        assert!(
            by_reference(&mut servers.clone(), &Environment::new())
                .unwrap_err()
                .to_string()
                .contains("T, which is not set")
        );

        let generated =
            by_reference(&mut servers, &Environment::from_iter([("T", "secret")])).unwrap();
        assert_eq!(generated, Environment::from_iter([("AGENTCORE_MCP_0", "Bearer secret!")]));
        let headers = serde_json::json!({"A": "${AGENTCORE_MCP_0}", "B": "${T}", "C": "plain"});
        assert_eq!(serde_json::to_value(&servers["s"]).unwrap()["headers"], headers);
    }
}
