//! Which hosts a session may reach. These are pure decisions: the gateway resolves and dials.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde::{Deserialize, Serialize};

/// One grant of network access: `example.com`, `*.example.com`, `*`, `10.1.2.3`, `10.0.0.0/8` or `[fd00::/8]`,
/// each with an optional `:PORT`. Without a port it covers every port.
///
/// `*.example.com` does not cover `example.com`, and `*` covers every public host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct HostRule {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Hosts {
    Public,
    Name(String),
    /// With its leading dot.
    Suffix(String),
    Range(IpNet),
}

/// Text that is not a [`HostRule`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a host to allow: {reason}")]
pub struct InvalidHost {
    text: String,
    reason: &'static str,
}

impl InvalidHost {
    /// The forms that are accepted.
    pub fn remedy(&self) -> Option<String> {
        Some("write NAME, *.NAME, an address or a CIDR range, with an optional :PORT".into())
    }
}

impl FromStr for HostRule {
    type Err = InvalidHost;

    fn from_str(text: &str) -> Result<Self, InvalidHost> {
        let invalid = |reason| InvalidHost { text: text.to_owned(), reason };
        let rule = text.trim();
        if rule.contains("://") {
            return Err(invalid("it is a URL, and only its host is wanted"));
        }
        let (host, port) = match rule.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                let port = port.parse().ok().filter(|port| *port != 0);
                (host, Some(port.ok_or_else(|| invalid("a port is a number from 1 to 65535"))?))
            }
            _ => (rule, None),
        };
        let name = |text| host_name(text).ok_or_else(|| invalid("it is no ASCII name or address"));
        let hosts = if host == "*" {
            Hosts::Public
        } else if let Some(address) = address(host) {
            Hosts::Range(address.to_canonical().into())
        } else if let Ok(range) = unbracketed(host).parse::<IpNet>() {
            Hosts::Range(range.trunc())
        } else if let Some(suffix) = host.strip_prefix("*.") {
            Hosts::Suffix(format!(".{}", name(suffix)?))
        } else {
            Hosts::Name(name(host)?)
        };
        Ok(Self { hosts, port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Public => f.write_str("*")?,
            Hosts::Name(name) => f.write_str(name)?,
            Hosts::Suffix(suffix) => write!(f, "*{suffix}")?,
            Hosts::Range(range) => {
                let single = range.prefix_len() == range.max_prefix_len();
                let text = if single { range.addr().to_string() } else { range.to_string() };
                match range {
                    IpNet::V4(_) => f.write_str(&text)?,
                    IpNet::V6(_) => write!(f, "[{text}]")?,
                }
            }
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for HostRule {
    type Error = InvalidHost;

    fn try_from(text: String) -> Result<Self, InvalidHost> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

/// The network that a session may reach. The default is none.
///
/// A connection needs both [`allows_host`](Self::allows_host), before the name is resolved, and
/// [`allows_address`](Self::allows_address) for the very address that is then dialled.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Network {
    pub(crate) hosts: Vec<HostRule>,
    pub(crate) host_ports: BTreeSet<u16>,
}

impl Network {
    /// The network that these rules open.
    pub fn new(hosts: impl IntoIterator<Item = HostRule>) -> Self {
        Self { hosts: hosts.into_iter().collect(), host_ports: BTreeSet::new() }
    }

    /// The rules.
    pub fn hosts(&self) -> &[HostRule] {
        &self.hosts
    }

    /// Ports of the host's loopback that appear on the session's own.
    pub fn host_ports(&self) -> impl Iterator<Item = u16> {
        self.host_ports.iter().copied()
    }

    /// Whether the session may ask for `host`, a name or an address (IPv6 with or without brackets).
    pub fn allows_host(&self, host: &str, port: u16) -> bool {
        if let Some(address) = address(host) {
            return self.grants_range_of(address, port)
                || is_public(address) && self.on_port(port).any(|hosts| *hosts == Hosts::Public);
        }
        let Some(name) = host_name(host) else { return false };
        self.on_port(port).any(|hosts| match hosts {
            Hosts::Public => true,
            Hosts::Name(granted) => *granted == name,
            Hosts::Suffix(suffix) => name.ends_with(suffix),
            Hosts::Range(_) => false,
        })
    }

    /// Whether an address that an allowed host resolved to may be dialled: it is public, or itself granted.
    pub fn allows_address(&self, address: IpAddr, port: u16) -> bool {
        is_public(address) || self.grants_range_of(address, port)
    }

    fn grants_range_of(&self, address: IpAddr, port: u16) -> bool {
        let address = address.to_canonical();
        self.on_port(port)
            .any(|hosts| matches!(hosts, Hosts::Range(range) if range.contains(&address)))
    }

    fn on_port(&self, port: u16) -> impl Iterator<Item = &Hosts> {
        let rules = self.hosts.iter().filter(move |rule| rule.port.is_none_or(|p| p == port));
        rules.map(|rule| &rule.hosts)
    }
}

const fn v4(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const SPECIAL_V4: [Ipv4Net; 15] = [
    v4(0, 0, 0, 8),       // "this network", which reaches the host itself
    v4(10, 0, 0, 8),      // private
    v4(100, 64, 0, 10),   // carrier-grade NAT
    v4(127, 0, 0, 8),     // loopback
    v4(169, 254, 0, 16),  // link-local, with the clouds' metadata services
    v4(172, 16, 0, 12),   // private
    v4(192, 0, 0, 24),    // protocol assignments
    v4(192, 0, 2, 24),    // documentation
    v4(192, 88, 99, 24),  // 6to4 relays
    v4(192, 168, 0, 16),  // private
    v4(198, 18, 0, 15),   // benchmarking
    v4(198, 51, 100, 24), // documentation
    v4(203, 0, 113, 24),  // documentation
    v4(224, 0, 0, 3),     // multicast, reserved and broadcast
    Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32), // Azure's platform services
];
const GLOBAL_UNICAST: Ipv6Net = v6(0x2000, 0, 3);
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);
const SPECIAL_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // protocol assignments, with Teredo
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x2002, 0, 16),     // 6to4
    v6(0x3fff, 0, 20),     // documentation
];

/// Whether an address belongs to the public internet. A NAT64 address is judged by the IPv4 address in it,
/// and an IPv4-mapped one, which no honest resolver returns, is never public.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !SPECIAL_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            let [.., a, b, c, d] = address.octets();
            is_public([a, b, c, d].into())
        }
        IpAddr::V6(address) => {
            GLOBAL_UNICAST.contains(&address)
                && !SPECIAL_V6.iter().any(|range| range.contains(&address))
        }
    }
}

fn unbracketed(host: &str) -> &str {
    host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host)
}

fn address(host: &str) -> Option<IpAddr> {
    unbracketed(host).parse().ok()
}

/// The name in lower case with no final dot. Resolvers read `127.1` and `0x7f000001` as addresses,
/// so a last label that starts with a digit makes no name.
fn host_name(text: &str) -> Option<String> {
    let name = text.strip_suffix('.').unwrap_or(text);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    };
    let numeric = name.rsplit('.').next()?.starts_with(|c: char| c.is_ascii_digit());
    (name.len() <= 253 && name.split('.').all(is_label) && !numeric)
        .then(|| name.to_ascii_lowercase())
}
