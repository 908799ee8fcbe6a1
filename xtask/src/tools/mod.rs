//! Installing the tools that the files in `xtask/tools` describe.
//!
//! Under `target/tools`, `store/NAME-DIGEST` holds an installation, `NAME` links to the one that
//! the checkout asks for, and `bin` links to the programs. A changed pin gets a new directory,
//! so it never disturbs a test that is using the old one.

mod npm;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::process::run;

/// Created last, so that an interrupted installation is done again.
const STAMP: &str = ".installed";

/// Exact versions by package name.
type Pins = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Tool {
    #[serde(skip)]
    name: String,
    #[serde(flatten)]
    source: Source,
    programs: Vec<String>,
    #[serde(default)]
    linux_only: bool,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(tag = "source", content = "packages", rename_all = "kebab-case")]
enum Source {
    /// System packages, at the distribution's version, installed only if a program is missing.
    Debian(Vec<String>),
    CondaForge(Pins),
    /// Last in the order, because it needs Node from conda-forge.
    Npm(Pins),
}

/// Installs whatever is missing. Parallel runs wait for each other.
pub(crate) fn install_all() -> Result<()> {
    let tools = read_tools()?;
    if tools.iter().all(Tool::is_current) {
        return Ok(());
    }
    fs::create_dir_all(harness::tools::bin_dir())?;
    let lock = File::create(harness::tools::root().join(".lock"))?;
    lock.lock()?;
    for tool in tools.iter().filter(|tool| !tool.is_current()) {
        eprintln!("installing {}", tool.name);
        tool.install().with_context(|| format!("cannot install {}", tool.name))?;
    }
    Ok(())
}

fn read_tools() -> Result<Vec<Tool>> {
    let mut tools = Vec::new();
    for entry in fs::read_dir(harness::workspace_root().join("xtask/tools"))? {
        let path = entry?.path();
        let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".toml"))
        else {
            continue;
        };
        let tool: Tool = toml::from_str(&fs::read_to_string(&path)?)
            .with_context(|| path.display().to_string())?;
        if cfg!(target_os = "linux") || !tool.linux_only {
            tools.push(Tool { name: name.to_owned(), ..tool });
        }
    }
    tools.sort_by(|a, b| a.source.cmp(&b.source));
    Ok(tools)
}

impl Tool {
    fn is_current(&self) -> bool {
        self.links().is_some_and(|links| links.iter().all(|(link, target)| points_to(link, target)))
    }

    /// Each link with its target, or `None` if the tool is not installed.
    fn links(&self) -> Option<Vec<(PathBuf, PathBuf)>> {
        let mut links = Vec::new();
        let programs_dir = match &self.source {
            Source::Debian(_) => None,
            Source::CondaForge(pins) => Some((self.store(pins), "bin")),
            Source::Npm(pins) => Some((self.store(pins), "node_modules/.bin")),
        };
        if let Some((store, _)) = &programs_dir {
            store.join(STAMP).exists().then_some(())?;
            links.push((harness::tools::root().join(&self.name), store.clone()));
        }
        for program in &self.programs {
            let target = match &programs_dir {
                Some((store, bin)) => {
                    Some(store.join(bin).join(program)).filter(|path| path.exists())
                }
                None => harness::tools::on_system(program).next(),
            };
            links.push((harness::tools::bin_dir().join(program), target?));
        }
        Some(links)
    }

    fn store(&self, pins: &Pins) -> PathBuf {
        let mut digest = Sha256::new();
        pins.iter().for_each(|(package, version)| digest.update(format!("{package}={version}\n")));
        // Only npm tools have a lock file, and only after their first installation.
        digest.update(fs::read(npm::lock_path(&self.name)).unwrap_or_default());
        harness::tools::root().join(format!(
            "store/{}-{}",
            self.name,
            hex::encode(&digest.finalize()[..6])
        ))
    }

    fn install(&self) -> Result<()> {
        match &self.source {
            Source::Debian(_) if self.links().is_some() => {}
            Source::Debian(packages) => install_debian(packages)?,
            Source::CondaForge(pins) => {
                fill_once(&self.store(pins), |dir| install_conda(pins, dir))?
            }
            Source::Npm(pins) => {
                npm::update_lock(&self.name, pins)?;
                fill_once(&self.store(pins), |dir| npm::install(&self.name, pins, dir))?;
            }
        }
        let links = self
            .links()
            .with_context(|| format!("its packages lack one of {:?}", self.programs))?;
        for (link, target) in links {
            // Renamed into place, so that a running test never finds the link missing.
            let staged = link.with_added_extension("new");
            let _ = fs::remove_file(&staged);
            symlink(target, &staged)?;
            fs::rename(staged, link)?;
        }
        Ok(())
    }
}

fn points_to(link: &Path, target: &Path) -> bool {
    fs::read_link(link).is_ok_and(|actual| actual == target)
}

fn fill_once(dir: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if !dir.join(STAMP).exists() {
        if dir.exists() {
            fs::remove_dir_all(dir)?;
        }
        fill(dir)?;
        fs::write(dir.join(STAMP), "")?;
    }
    Ok(())
}

fn install_conda(pins: &Pins, prefix: &Path) -> Result<()> {
    ensure!(
        Command::new("micromamba").arg("--version").stdout(Stdio::null()).status().is_ok(),
        "micromamba is not on PATH; install it as https://mamba.readthedocs.io describes, then run this again"
    );
    run(Command::new("micromamba")
        .args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ])
        .arg(prefix)
        .args(pins.iter().map(|(package, version)| format!("{package}=={version}")))
        .stdout(io::stderr()))
}

fn install_debian(packages: &[String]) -> Result<()> {
    let apt = || {
        let mut command = Command::new("apt-get");
        command.arg("-qq").env("DEBIAN_FRONTEND", "noninteractive").stdout(io::stderr());
        command
    };
    run(apt().arg("update"))
        .and_then(|()| run(apt().args(["install", "--no-install-recommends"]).args(packages)))
        .with_context(|| {
            format!(
                "install these system packages as root, then run this again: {}",
                packages.join(" ")
            )
        })
}
