//! A host and port that a connection is for.

use std::fmt;
use std::net::IpAddr;

use agentcore_types::{Denial, DenialReason};
use http::Uri;

use super::Refusal;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Target {
    /// In lower case, with no brackets and no final dot.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Target {
    /// `None` unless `uri` has a port, or a scheme that implies one, and a host of no unusual characters:
    /// the host is printed as part of a flag that the user may paste into a shell.
    pub(crate) fn of(uri: &Uri) -> Option<Self> {
        let port = uri.port_u16().or(match uri.scheme_str() {
            Some("http") => Some(80),
            Some("https") => Some(443),
            _ => None,
        })?;
        let host = uri.host()?.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
        let target = Self { host, port };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        let is_name = (1..=253).contains(&target.host.len()) && target.host.bytes().all(is_plain);
        (port != 0 && (is_name || target.address().is_some())).then_some(target)
    }

    pub(crate) fn uri(&self, scheme: &str) -> Result<Uri, Refusal> {
        format!("{scheme}://{self}").parse().map_err(|_| Refusal::BadTarget)
    }

    pub(crate) fn address(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.address().is_some_and(|address| address.is_loopback())
    }

    /// `private` is the address, if any, that needs a grant of its own.
    pub(crate) fn denial(&self, reason: DenialReason, private: Option<IpAddr>) -> Denial {
        let flag = |target: &Self| match target.address() {
            Some(IpAddr::V6(_)) => format!("--allow-host '{target}'"),
            _ => format!("--allow-host {target}"),
        };
        let allow_with = match (reason, private) {
            (DenialReason::ModelHost, _) => String::new(),
            _ if self.is_loopback() => format!("--host-port {}", self.port),
            (_, None) => flag(self),
            (_, Some(address)) => flag(&Self { host: address.to_string(), port: self.port }),
        };
        Denial { host: self.host.clone(), port: self.port, reason, allow_with }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
