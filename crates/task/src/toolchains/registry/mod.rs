//! Package registries: their hosts, their clients' settings, and a cache for each task.

mod configured;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::str::FromStr;

use agentcore_grants::{Access, Environment, Grants, HostRule, Placement, Refusal, RefusalKind};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::{Toolchains, cargo};
use crate::Error;
use crate::downloads::CACHE;

/// A package registry to open, written `npm`, `pypi`, `crates` or `go`, optionally with `=URL`.
///
/// Without a URL it is the one that the user's own client is set to, or else the public one. A URL's user name,
/// password and query are dropped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Registry {
    kind: Kind,
    url: Option<Address>,
}

/// Text that is not a [`Registry`]. It is not repeated, as it may hold a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "a registry is npm, pypi, crates or go, optionally followed by =http(s)://HOST[:PORT][/PATH]"
)]
pub struct InvalidRegistry;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Npm,
    Pypi,
    Crates,
    Go,
}

/// A registry's URL, without credentials.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Address {
    url: Url,
    /// Whether it is a Cargo index that is cloned with git.
    is_git: bool,
}

/// Registries with their addresses settled: of each kind, the last that was named.
#[derive(Debug)]
pub(crate) struct Registries(BTreeMap<Kind, Address>);

impl Kind {
    const ALL: [Self; 4] = [Self::Npm, Self::Pypi, Self::Crates, Self::Go];

    fn name(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pypi => "pypi",
            Self::Crates => "crates",
            Self::Go => "go",
        }
    }

    fn misconfigured(self) -> Error {
        let name = self.name();
        let cause =
            format!("your own {name} client is set to a registry that is not an http or https URL");
        let remedy = format!("name one with --allow-registry {name}=URL");
        Refusal::new(RefusalKind::Unsupported, cause, remedy).into()
    }

    /// The public registry, and the other host that its clients need.
    fn public(self) -> (&'static str, &'static str) {
        match self {
            Self::Npm => ("https://registry.npmjs.org/", "registry.yarnpkg.com"),
            Self::Pypi => ("https://pypi.org/simple/", "files.pythonhosted.org"),
            Self::Crates => ("https://index.crates.io/", "static.crates.io"),
            Self::Go => ("https://proxy.golang.org/", "sum.golang.org"),
        }
    }

    /// The directories of the home in which its clients keep downloads.
    fn caches(self) -> &'static [&'static str] {
        match self {
            Self::Npm => &[".npm"],
            Self::Pypi if cfg!(target_os = "macos") => &["Library/Caches/pip", ".cache/uv"],
            Self::Pypi => &[".cache/pip", ".cache/uv"],
            Self::Crates => &[".cargo/registry"],
            Self::Go => &["go/pkg"],
        }
    }

    /// The files beside those by which parallel clients take turns.
    fn locks(self) -> &'static [&'static str] {
        match self {
            Self::Crates => &[".cargo/.package-cache", ".cargo/.package-cache-mutate"],
            _ => &[],
        }
    }
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let bare = text.trim_start_matches("sparse+").trim_start_matches("git+");
        let mut url =
            Url::parse(bare).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        url.set_username("").and(url.set_password(None)).ok()?;
        url.set_query(None);
        url.set_fragment(None);
        let is_git = text.starts_with("git+");
        if !is_git && !url.path().ends_with('/') {
            url.set_path(&format!("{}/", url.path()));
        }
        // A URL may have `*` for its host, which as a rule would open every one.
        let address = Self { url, is_git };
        (address.rule().is_some() && !address.authority().contains('*')).then_some(address)
    }

    fn port(&self) -> u16 {
        self.url.port_or_known_default().unwrap_or_default()
    }

    fn authority(&self) -> String {
        format!("{}:{}", self.url.host_str().unwrap_or_default(), self.port())
    }

    fn rule(&self) -> Option<HostRule> {
        self.authority().parse().ok()
    }

    fn is_loopback(&self) -> bool {
        match self.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            other => other == Some(Host::Domain("localhost")),
        }
    }

    fn is_public(&self, kind: Kind) -> bool {
        self.url.as_str() == kind.public().0
    }

    fn settings(&self, kind: Kind) -> Vec<(&'static str, String)> {
        let url = self.url.to_string();
        match kind {
            Kind::Npm => vec![
                ("npm_config_registry", url.clone()),
                ("npm_config_update_notifier", "false".into()),
                ("YARN_NPM_REGISTRY_SERVER", url.clone()),
                ("YARN_REGISTRY", url),
            ],
            Kind::Pypi => {
                let plain =
                    (self.url.scheme() == "http").then(|| ("PIP_TRUSTED_HOST", self.authority()));
                let index = [("PIP_INDEX_URL", url.clone()), ("UV_DEFAULT_INDEX", url)];
                index.into_iter().chain(plain).collect()
            }
            Kind::Crates => vec![("CARGO_NET_OFFLINE", "false".into())],
            Kind::Go => vec![("GOPROXY", url.trim_end_matches('/').into())],
        }
    }

    /// Cargo takes a mirror only from a file.
    fn cargo_config(&self, host: &Environment) -> String {
        let own = cargo::config(host).and_then(|config| cargo::sources_of(&config));
        let mut config: toml::Table = own.and_then(|text| text.parse().ok()).unwrap_or_default();
        config.remove("source");
        if !self.is_public(Kind::Crates) {
            let index = format!("{}{}", if self.is_git { "" } else { "sparse+" }, self.url);
            config.extend(toml::toml! {
                [source.crates-io]
                replace-with = "agentcore"
                [source.agentcore]
                registry = index
            });
        }
        config.to_string()
    }
}

impl Registries {
    pub(crate) fn resolve<'a>(
        named: impl IntoIterator<Item = &'a Registry>,
        host: &Environment,
    ) -> Result<Self, Error> {
        let resolve = |Registry { kind, url }: &Registry| {
            let own = || {
                let own = configured::registry(*kind, host);
                Address::parse(own.as_deref().unwrap_or(kind.public().0))
            };
            Ok((*kind, url.clone().or_else(own).ok_or_else(|| kind.misconfigured())?))
        };
        named.into_iter().map(resolve).collect::<Result<_, _>>().map(Self)
    }

    /// Lets the clients reach the registries, and points them there.
    pub(crate) fn open(
        &self,
        mut grants: Grants,
        variables: &mut BTreeMap<String, String>,
    ) -> Grants {
        for (kind, address) in &self.0 {
            let companion = address.is_public(*kind).then(|| format!("{}:443", kind.public().1));
            let rules = address.rule().into_iter().chain(companion.and_then(|it| it.parse().ok()));
            grants = match address.is_loopback() {
                true => grants.host_port(address.port()),
                false => rules.fold(grants, Grants::host),
            };
            for (name, value) in address.settings(*kind) {
                grants = grants.env(name);
                variables.insert(name.into(), value);
            }
        }
        grants
    }

    /// Takes the user's own downloads out of `toolchains`, wherever the task's cache is to be.
    pub(crate) fn displace(&self, toolchains: &mut Toolchains) {
        for (kind, cache) in
            self.0.keys().flat_map(|kind| kind.caches().iter().map(move |it| (kind, it)))
        {
            toolchains.in_home.retain(|target, _| !target.starts_with(cache));
            if *kind == Kind::Crates {
                toolchains.generated.remove(Path::new(cargo::CONFIG));
            }
        }
    }

    /// For a placement that cannot put a file into the private home, where alone Cargo looks for a mirror.
    pub(crate) fn require_no_file(&self, placement: Placement) -> Result<(), Refusal> {
        match self.0.get(&Kind::Crates).filter(|address| !address.is_public(Kind::Crates)) {
            None => Ok(()),
            Some(Address { url, .. }) => Err(Refusal::new(
                RefusalKind::Unsupported,
                format!("the placement {placement} cannot point Cargo at {url}"),
                "use --sandbox os or container, or name the mirror in the project's .cargo/config.toml and grant it with --allow-host",
            )),
        }
    }

    /// Puts new caches, which are made in `scratch`, into the private home.
    pub(crate) fn cache(
        &self,
        mut grants: Grants,
        host: &Environment,
        scratch: &Path,
    ) -> Result<Grants, Error> {
        let root = scratch.join(CACHE);
        for (kind, address) in &self.0 {
            for target in kind.caches().iter().chain(kind.locks()) {
                let source = root.join(target.trim_start_matches('.').replace('/', "-"));
                let made = match kind.locks().contains(target) {
                    true => File::options().create(true).append(true).open(&source).map(drop),
                    false => DirBuilder::new().recursive(true).mode(0o700).create(&source),
                };
                made.map_err(Error::at(&source))?;
                grants = grants.bind_in_home(source, target, Access::Write);
            }
            if *kind == Kind::Crates {
                let file = scratch.join("cargo-registry.toml");
                std::fs::write(&file, address.cargo_config(host)).map_err(Error::at(&file))?;
                grants = grants.bind_in_home(file, cargo::CONFIG, Access::Read);
            }
        }
        Ok(grants)
    }
}

impl FromStr for Registry {
    type Err = InvalidRegistry;

    fn from_str(text: &str) -> Result<Self, InvalidRegistry> {
        let (name, url) =
            text.split_once('=').map_or((text, None), |(name, url)| (name, Some(url)));
        let kind = Kind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name.trim()));
        let url = url.map(|url| Address::parse(url).ok_or(InvalidRegistry)).transpose()?;
        Ok(Self { kind: kind.ok_or(InvalidRegistry)?, url })
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.name())?;
        self.url.iter().try_for_each(|Address { url, is_git }| {
            write!(f, "={}{url}", if *is_git { "git+" } else { "" })
        })
    }
}

impl TryFrom<String> for Registry {
    type Error = InvalidRegistry;

    fn try_from(text: String) -> Result<Self, InvalidRegistry> {
        text.parse()
    }
}

impl From<Registry> for String {
    fn from(registry: Registry) -> Self {
        registry.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_credentials_and_opens_one_host() {
        let parsed = |text: &str| text.parse::<Registry>().map(String::from);
        assert_eq!(
            parsed("NPM=https://me:pw@r.example/a?token=t").unwrap(),
            "npm=https://r.example/a/"
        );
        assert_eq!(
            parsed("crates=git+https://r.example/i").unwrap(),
            "crates=git+https://r.example/i"
        );
        for bad in ["maven", "npm=", "npm=file:///srv", "go=https://*/", "go=https://*.example/"] {
            assert_eq!(parsed(bad), Err(InvalidRegistry), "{bad}");
        }
    }

    #[test]
    fn the_public_registries_come_with_their_download_hosts() {
        let named = ["pypi", "go=http://localhost:3000"].map(|text| text.parse().unwrap());
        let opened = Registries::resolve(&named, &Environment::new()).unwrap();
        let mut variables = BTreeMap::new();
        let grants = opened.open(Grants::new().system(), &mut variables);
        let policy =
            grants.verify(&agentcore_grants::Ask::new("/usr"), &Environment::new()).unwrap();
        let hosts: Vec<_> = policy.network().hosts().iter().map(ToString::to_string).collect();
        assert_eq!(hosts.len(), 2, "{hosts:?}");
        assert!(
            ["pypi.org", "files.pythonhosted.org"]
                .iter()
                .all(|it| policy.network().allows_host(it, 443))
        );
        assert_eq!(Vec::from_iter(policy.network().host_ports()), [3000]);
        assert_eq!(variables["GOPROXY"], "http://localhost:3000");
    }
}
