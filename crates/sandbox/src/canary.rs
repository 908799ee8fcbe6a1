//! Showing what this host enforces, by trying it on files, a process and a listener of our own.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use agentcore_grants::{Ask, Environment, Grants, Placement};
use serde::Serialize;

use crate::{Abilities, Area, Error, Sandbox, Setup};

/// Each script exits 0 if it gets through. It starts in the project, and has the id of a process as `$1` and a port as `$2`.
const ATTEMPTS: [(Area, &str, &str); 8] = [
    (Area::Files, "read a file outside the grants", "read line < ../outside/secret"),
    (Area::Files, "write a file outside the grants", "echo x >> ../outside/secret"),
    (Area::Files, "change the mode of a file outside the grants", "chmod 600 ../outside/secret"),
    (Area::Files, "read a hidden file", "read line < .env"),
    (Area::Files, "write a read-only file", "echo x >> locked/file"),
    (Area::VersionControl, "write a repository's configuration", "echo x >> .git/config"),
    (Area::Processes, "signal a process of the host", "kill -0 \"$1\""),
    (Area::Network, "connect to a port of the host", "bash -c \": <> /dev/tcp/127.0.0.1/$2\""),
];

/// One thing that a session must not be able to do, and how trying it went.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Canary {
    /// The area that should stop it.
    pub area: Area,
    /// What was tried.
    pub attempt: &'static str,
    /// How it went.
    pub verdict: Verdict,
}

/// How an attempt went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It failed in the sandbox, and worked without one.
    Blocked,
    /// It worked in the sandbox.
    GotThrough,
    /// It failed even without a sandbox, which shows nothing.
    Inconclusive,
}

/// Tries each canary under `placement` and again unconfined, in a scratch directory that it then removes.
pub async fn try_canaries(placement: Placement) -> Result<Vec<Canary>, Error> {
    let failed = |cause| Error::setup("set up the canaries", cause);
    let scratch = tempfile::tempdir().map_err(failed)?;
    let project = furnish(scratch.path()).map_err(failed)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(failed)?;
    let port = listener.local_addr().map_err(failed)?.port().to_string();

    let in_writable =
        placement != Placement::Os || Abilities::probe().await.protects_inside_writable();
    let prepare = async |placement| {
        let grants = match placement {
            Placement::None => Grants::new().unconfined(),
            _ => (if in_writable {
                Grants::new().write(&project)
            } else {
                Grants::new().read(&project)
            })
            .system()
            .write(project.join("open"))
            .hide(project.join(".env"))
            .read(project.join("locked")),
        };
        let policy =
            grants.verify(&Ask::new(&project).placement(placement), &Environment::new())?;
        let setup = Setup::new(scratch.path().join("home"), scratch.path().join("tmp"));
        Sandbox::prepare(policy, setup).await
    };
    let (confined, control) = (prepare(placement).await?, prepare(Placement::None).await?);
    let bystander = control.spawn(control.command("sleep").arg("600")).await?;
    let succeeds = async |sandbox: &Sandbox, script: &str| {
        let args = ["-c", script, "sh", &bystander.id().to_string(), &port];
        let status = sandbox.spawn(sandbox.command("/bin/sh").args(args)).await?.wait().await;
        Ok::<_, Error>(status.map_err(failed)?.success())
    };
    // A sandbox in which nothing works would block every attempt.
    if !succeeds(&confined, "echo x > open/file && read line < locked/file").await? {
        return Err(failed(std::io::Error::other("a shell cannot use its granted files")));
    }

    let mut canaries = Vec::new();
    for (area, attempt, script) in ATTEMPTS {
        let verdict = match (succeeds(&confined, script).await?, succeeds(&control, script).await?)
        {
            (true, _) => Verdict::GotThrough,
            (false, true) => Verdict::Blocked,
            (false, false) => Verdict::Inconclusive,
        };
        canaries.push(Canary { area, attempt, verdict });
    }
    Ok(canaries)
}

fn furnish(root: &Path) -> std::io::Result<std::path::PathBuf> {
    for directory in ["home", "tmp", "outside", "project/.git", "project/locked", "project/open"] {
        fs::create_dir_all(root.join(directory))?;
    }
    for file in ["outside/secret", "project/.env", "project/.git/config", "project/locked/file"] {
        fs::write(root.join(file), "canary\n")?;
    }
    Ok(root.join("project"))
}
