//! The one version that all crates share, in the root manifest.

use anyhow::{Context, Result, ensure};
use semver::Version;
use toml_edit::{DocumentMut, Item, Value};

/// The manifest with `version` for the workspace and for each of our crates that is required at one.
pub(super) fn set(manifest: &str, version: &Version) -> Result<String> {
    let mut manifest: DocumentMut = manifest.parse()?;
    let own = &mut manifest["workspace"]["package"]["version"];
    let current: Version = own.as_str().context("the workspace has no version")?.parse()?;
    // Before the first release the manifest already has its number.
    ensure!(*version >= current, "{version} is older than the current version, {current}");
    ensure!(version.build.is_empty(), "crates.io ignores what follows the `+` in {version}");
    replace(own, version);

    let dependencies = manifest["workspace"]["dependencies"].as_table_mut();
    for (_, dependency) in dependencies.context("the workspace has no dependencies")?.iter_mut() {
        if dependency.get("path").is_some() && dependency.get("version").is_some() {
            replace(&mut dependency["version"], version);
        }
    }
    Ok(manifest.to_string())
}

/// Keeps the spaces and comments around the value.
fn replace(item: &mut Item, version: &Version) {
    if let Some(value) = item.as_value_mut() {
        let decor = value.decor().clone();
        *value = Value::from(version.to_string());
        *value.decor_mut() = decor;
    }
}

#[cfg(test)]
mod tests {
    use super::set;

    fn manifest(version: &str) -> String {
        format!(
            "[workspace.package]\nversion = \"{version}\" # shared\n\n[workspace.dependencies]\n\
             ours = {{ path = \"a\", version = \"{version}\" }}\nkit = {{ path = \"b\" }}\n\
             theirs = {{ version = \"0.9.0\" }}\nplain = \"0.9.0\"\n"
        )
    }

    #[test]
    fn only_our_own_versions_change() {
        for version in ["0.9.0", "0.10.0", "1.0.0-rc.1"] {
            let changed = set(&manifest("0.9.0"), &version.parse().unwrap());
            assert_eq!(changed.unwrap(), manifest(version));
        }
    }

    #[test]
    fn an_older_version_and_build_metadata_are_refused() {
        for (version, cause) in [("0.8.9", "older"), ("0.9.0-rc.1", "older"), ("1.0.0+a", "`+`")] {
            let refusal = set(&manifest("0.9.0"), &version.parse().unwrap()).unwrap_err();
            assert!(refusal.to_string().contains(cause), "{refusal}");
        }
    }
}
