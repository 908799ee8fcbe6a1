//! Cargo under a private home: the real toolchains and downloads, and none of the real tokens.

use std::path::{Path, PathBuf};

use agentcore_grants::Environment;

use super::Toolchains;

/// What Cargo has downloaded. It unpacks from these into the private home, which it can write.
const DOWNLOADS: [&str; 3] = ["registry/index", "registry/cache", "git/db"];

/// Cargo's configuration, from a home.
pub(super) const CONFIG: &str = ".cargo/config.toml";

/// The text of the user's own configuration.
pub(super) fn config(host: &Environment) -> Option<String> {
    let named = host.get("CARGO_HOME").map(|cargo| Path::new(cargo).join("config.toml"));
    std::fs::read_to_string(named.or_else(|| Some(Path::new(host.get("HOME")?).join(CONFIG)))?).ok()
}

pub(super) fn add(found: &mut Toolchains, host: &Environment, home: &Path) {
    let located = |variable, default| {
        host.get(variable).map_or_else(|| home.join(default), PathBuf::from).canonicalize().ok()
    };
    if let Some(rustup) =
        located("RUSTUP_HOME", ".rustup").filter(|rustup| rustup.join("toolchains").is_dir())
    {
        found.variables.insert("RUSTUP_HOME".into(), rustup.clone().into());
        found.variables.insert("RUSTUP_AUTO_INSTALL".into(), "0".into());
        found.readable.insert(rustup);
    }
    let Some(cargo) = located("CARGO_HOME", ".cargo") else { return };
    for part in DOWNLOADS.into_iter().filter(|part| cargo.join(part).is_dir()) {
        found.in_home.insert(Path::new(".cargo").join(part), cargo.join(part));
    }
    // Without a lock file Cargo would otherwise try to update the index.
    found.variables.insert("CARGO_NET_OFFLINE".into(), "true".into());
    // Some images install Cargo under /usr/local, which every session can read.
    if super::prefix::is_system(&cargo) {
        let private = ["credentials.toml", "credentials", "config.toml", "config"]
            .map(|name| cargo.join(name));
        found.hidden.extend(private.into_iter().filter(|file| file.is_file()));
    }
    found.generated.extend(
        config(host).as_deref().and_then(sources_of).map(|sources| (CONFIG.into(), sources)),
    );
}

/// The part of Cargo's configuration that says under which name downloads are filed: mirrors and registries.
pub(super) fn sources_of(config: &str) -> Option<String> {
    let mut config: toml::Table = config.parse().ok()?;
    config.retain(|key, _| matches!(key, "source" | "registries"));
    let tables = config
        .iter_mut()
        .filter_map(|(_, section)| section.as_table_mut())
        .flat_map(toml::Table::iter_mut);
    for table in tables.filter_map(|(_, entry)| entry.as_table_mut()) {
        let has_no_login =
            |value: &toml::Value| value.as_str().is_some_and(|text| !text.contains('@'));
        table.retain(|key, value| {
            matches!(key, "replace-with" | "registry" | "index") && has_no_login(value)
        });
    }
    (!config.is_empty()).then(|| config.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_are_kept_and_tokens_are_not() {
        let config = r#"
            [registry]
            token = "secret"
            [registries.own]
            index = "sparse+https://registry.example/"
            token = "secret"
            [source.crates-io]
            replace-with = "own"
            [source.other]
            registry = "https://user:secret@git.example/index"
        "#;
        let kept = sources_of(config).unwrap();
        assert!(
            kept.contains("registry.example")
                && kept.contains("replace-with")
                && !kept.contains("secret"),
            "{kept}"
        );
    }
}
