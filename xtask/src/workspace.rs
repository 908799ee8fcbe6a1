//! The packages and files of the checkout, less those that git ignores.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use crate::process::{at_root, cargo, read};

pub(crate) struct Workspace {
    pub(crate) packages: Vec<Package>,
    /// Names of members that git ignores, such as a developer's scratch crate.
    ignored: Vec<String>,
    files: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) description: Option<String>,
    pub(crate) license: Option<String>,
    pub(crate) keywords: Vec<String>,
    pub(crate) categories: Vec<String>,
    /// The registries that it is limited to: none for `publish = false`.
    pub(crate) publish: Option<Vec<String>>,
    /// `[package.metadata]`.
    pub(crate) metadata: serde_json::Value,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    pub(crate) manifest_path: PathBuf,
    pub(crate) dependencies: Vec<Dependency>,
    pub(crate) targets: Vec<Target>,
}

#[derive(Deserialize)]
pub(crate) struct Dependency {
    pub(crate) name: String,
    /// The versions that it accepts: `*` if none is given.
    pub(crate) req: String,
    /// `dev`, `build`, or nothing for a normal one.
    pub(crate) kind: Option<String>,
    pub(crate) optional: bool,
    /// Its directory, if it is one of ours.
    pub(crate) path: Option<PathBuf>,
}

#[derive(Deserialize)]
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) kind: Vec<String>,
    pub(crate) src_path: PathBuf,
    #[serde(default, rename = "required-features")]
    pub(crate) required_features: Vec<String>,
}

impl Workspace {
    pub(crate) fn load() -> Result<Self> {
        let listing = read(at_root("git").args([
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ]))?;
        let files = listing.split_terminator('\0').map(|file| harness::workspace_root().join(file));
        let files: Vec<_> = files.filter(|file| file.is_file()).collect();

        let (packages, ignored): (Vec<_>, Vec<_>) =
            packages_in(cargo("metadata").arg("--no-deps"))?
                .into_iter()
                .partition(|package| files.contains(&package.manifest_path));
        Ok(Self {
            packages,
            ignored: ignored.into_iter().map(|package| package.name).collect(),
            files,
        })
    }

    /// The packages that go to crates.io.
    pub(crate) fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.publish != Some(vec![]))
    }

    pub(crate) fn all_files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The files below `dir` that have this extension.
    pub(crate) fn files(&self, dir: &Path, extension: &str) -> Vec<&Path> {
        let wanted = |file: &&Path| {
            file.starts_with(dir) && file.extension().is_some_and(|own| own == extension)
        };
        self.files.iter().map(PathBuf::as_path).filter(wanted).collect()
    }

    /// Flags that select every package with every feature.
    pub(crate) fn everything(&self) -> Vec<String> {
        let excluded = self.ignored.iter().map(|name| format!("--exclude={name}"));
        ["--workspace", "--all-features"].map(String::from).into_iter().chain(excluded).collect()
    }

    /// A cargo subcommand on [`everything`](Self::everything).
    pub(crate) fn cargo(&self, subcommand: &str) -> Command {
        let mut command = cargo(subcommand);
        command.args(self.everything());
        command
    }
}

/// The packages that a `cargo metadata` command lists.
pub(crate) fn packages_in(metadata: &mut Command) -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }

    Ok(serde_json::from_str::<Metadata>(&read(metadata.arg("--format-version=1"))?)?.packages)
}

impl Package {
    pub(crate) fn dir(&self) -> &Path {
        self.manifest_path.parent().expect("a manifest is a file in a directory")
    }
}
