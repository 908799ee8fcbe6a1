//! The registry that the user's own client is set to. The project's files have no say: they could open any host.

use std::path::{Path, PathBuf};

use agentcore_grants::Environment;

use super::Kind;
use crate::toolchains::cargo;

/// More replacements than this are a loop.
const MAX_REPLACEMENTS: usize = 8;

pub(super) fn registry(kind: Kind, host: &Environment) -> Option<String> {
    let variable = |name: &str| {
        Some(host.get(name)?.to_str()?.trim().to_owned()).filter(|value| !value.is_empty())
    };
    let named = |name| variable(name).map(PathBuf::from);
    let home = |path| Some(named("HOME")?.join(path));
    let config =
        |path: &str| Some(named("XDG_CONFIG_HOME").or_else(|| home(".config"))?.join(path));
    let library = |path: &str| Some(home("Library/Application Support")?.join(path));
    let first = |files: &[Option<PathBuf>], keys: &[&str]| {
        files.iter().flatten().find_map(|file| setting(file, keys))
    };
    match kind {
        Kind::Npm => variable("npm_config_registry")
            .or_else(|| variable("NPM_CONFIG_REGISTRY"))
            .or_else(|| {
                let file =
                    named("npm_config_userconfig").or_else(|| named("NPM_CONFIG_USERCONFIG"));
                first(&[file.or_else(|| home(".npmrc"))], &["registry"])
            }),
        Kind::Pypi => ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"]
            .into_iter()
            .find_map(variable)
            .or_else(|| {
                let files = [
                    named("PIP_CONFIG_FILE"),
                    library("pip/pip.conf"),
                    config("pip/pip.conf"),
                    home(".pip/pip.conf"),
                    Some("/etc/pip.conf".into()),
                ];
                first(&files, &["index-url", "index_url"])
            }),
        Kind::Crates => cargo_mirror(&cargo::config(host)?.parse().ok()?),
        Kind::Go => {
            let list = variable("GOPROXY").or_else(|| {
                first(&[named("GOENV"), library("go/env"), config("go/env")], &["GOPROXY"])
            })?;
            list.split([',', '|']).next().map(Into::into)
        }
    }
}

/// The last value of one of `keys` in a file of `key = value` lines.
fn setting(file: &Path, keys: &[&str]) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let mut pairs =
        text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once(['=', ':']));
    let (_, value) =
        pairs.rfind(|(key, _)| keys.iter().any(|it| it.eq_ignore_ascii_case(key.trim())))?;
    Some(value.split_whitespace().next()?.trim_matches(['"', '\'']).to_owned())
}

/// What replaces crates.io. One that is no index, such as a directory, comes back as text that is no URL.
fn cargo_mirror(config: &toml::Table) -> Option<String> {
    let text =
        |section: &str, name: &str, key: &str| config.get(section)?.get(name)?.get(key)?.as_str();
    let replacement = |name: &&str| text("source", name, "replace-with");
    let name = std::iter::successors(Some("crates-io"), replacement)
        .skip(1)
        .take(MAX_REPLACEMENTS)
        .last()?;
    let index = text("source", name, "registry")
        .or_else(|| text("registries", name, "index"))
        .unwrap_or(name);
    Some(if index.starts_with("sparse+") { index.to_owned() } else { format!("git+{index}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clients_own_file_names_its_registry() {
        let home = tempfile::tempdir().unwrap();
        let host = Environment::from_iter([("HOME", home.path())]);
        let cargo = "[source.crates-io]\nreplace-with = 'own'\n[registries.own]\nindex = 'sparse+https://r.example/'";
        for (kind, file, text) in [
            (
                Kind::Npm,
                ".npmrc",
                "\u{feff}registry = \"https://r.example/\"\r\n@a:registry=https://other/\r\n;registry=x\r\n",
            ),
            (
                Kind::Pypi,
                ".config/pip/pip.conf",
                "[global]\nindex-url: https://r.example/\nextra-index-url = https://other/",
            ),
            (Kind::Crates, ".cargo/config.toml", cargo),
            (Kind::Go, ".config/go/env", "GOPROXY=https://r.example/,direct\n"),
        ] {
            let file = home.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
            assert_eq!(
                registry(kind, &host).unwrap().trim_start_matches("sparse+"),
                "https://r.example/",
                "{kind:?}"
            );
        }
    }
}
