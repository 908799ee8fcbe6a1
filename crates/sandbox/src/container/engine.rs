//! Docker and Podman, and the little in which their command lines differ.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentcore_grants::{BoxOptions, Environment};

use crate::Error;
use crate::boxed::{Client, unsupported};

const USUAL: [&str; 2] = ["docker", "podman"];
/// The label whose value is the container's stage, which is directly inside its session's directory.
pub(super) const LABEL: &str = "agentcore.box";

#[derive(Debug)]
pub(super) struct Engine {
    pub(super) client: Client,
    flavour: Flavour,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Flavour {
    Docker,
    /// Its root is the user who runs it.
    RootlessDocker,
    Podman,
}

impl Engine {
    /// The engine that `options` names, else the first usual one that works.
    pub(super) async fn find(options: &BoxOptions, host: &Environment) -> Result<Self, Error> {
        let names = options.engine.as_deref().map_or(USUAL.to_vec(), |name| vec![name]);
        let mut first_failure = None;
        for client in names.iter().filter_map(|name| Client::find(name, host)) {
            match Flavour::of(&client).await {
                Ok(flavour) => return Ok(Self { client, flavour }),
                Err(failure) => first_failure.get_or_insert(failure),
            };
        }
        let cause = first_failure.map_or_else(
            || format!("there is no {} on PATH", names.join(" or ")),
            |failure| failure.to_string(),
        );
        let remedy = "install and start Docker or Podman, or use the placement os (--sandbox os)";
        Err(unsupported(cause, remedy).into())
    }

    /// Podman has no daemon, so finding it has not yet shown that it works.
    pub(super) async fn try_storage(&self) -> Result<(), Error> {
        let listing = ["images", "--quiet"];
        self.client.run("reach the container engine", Client::BRIEF, listing).await.map(drop)
    }

    /// The start of every `run`: a container that has nothing and keeps nothing.
    pub(super) fn run_arguments(&self) -> Vec<String> {
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        run_arguments(self.flavour, user.as_raw(), group.as_raw())
    }
}

impl Flavour {
    async fn of(client: &Client) -> Result<Self, Error> {
        let action = "reach the container engine";
        // `docker` may be another name for Podman.
        if client.program().ends_with("podman")
            || client.run(action, Client::BRIEF, ["--version"]).await?.starts_with("podman")
        {
            return Ok(Self::Podman);
        }
        let asked = ["info", "--format={{.ServerVersion}} {{.SecurityOptions}}"];
        let answer = client.run(action, Client::BRIEF, asked).await?;
        // Some releases report a daemon that is not there with a blank answer and no error.
        if !answer.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Err(Error::setup(
                action,
                std::io::Error::other("Docker's daemon is not running"),
            ));
        }
        Ok(if answer.contains("name=rootless") { Self::RootlessDocker } else { Self::Docker })
    }
}

fn run_arguments(flavour: Flavour, user: u32, group: u32) -> Vec<String> {
    let mut arguments = vec![
        "run",
        "--rm",
        "--pull=never",
        "--network=none",
        "--ipc=private",
        "--read-only",
        "--cap-drop=ALL",
        "--security-opt=no-new-privileges",
        // Otherwise SELinux would need the user's files relabelled.
        "--security-opt=label=disable",
        "--log-driver=none",
        "--no-healthcheck",
        "--init=false",
        // Otherwise Podman's forced removal first waits ten seconds.
        "--stop-signal=SIGKILL",
    ];
    if flavour == Flavour::Podman {
        arguments.extend([
            "--read-only-tmpfs=false",
            "--http-proxy=false",
            "--image-volume=ignore",
        ]);
        arguments.extend((user != 0).then_some("--userns=keep-id"));
    }
    let ids = if flavour == Flavour::RootlessDocker { (0, 0) } else { (user, group) };
    let ours = [
        format!("--user={}:{}", ids.0, ids.1),
        format!("--entrypoint={}", super::protocol::PROGRAM),
    ];
    arguments.into_iter().map(String::from).chain(ours).collect()
}

/// Each container with our label, with its engine, name and stage. An engine that does not answer has none.
pub(crate) async fn labelled(host: &Environment) -> Vec<(Client, String, PathBuf)> {
    let mut found = Vec::new();
    for client in USUAL.iter().filter_map(|name| Client::find(name, host)) {
        let filter = format!("--filter=label={LABEL}");
        let listing = ["ps", "--all", &filter, "--format={{.Names}}"];
        let names = client.run("list containers", Client::BRIEF, listing).await.unwrap_or_default();
        // One at a time, since a container that has gone meanwhile fails the whole command.
        for name in names.lines() {
            let asked = ["container", "inspect", "--format={{json .Config.Labels}}", name];
            let labels = client.run("inspect", Client::BRIEF, asked).await.unwrap_or_default();
            let mut labels: BTreeMap<String, PathBuf> =
                serde_json::from_str(&labels).unwrap_or_default();
            found
                .extend(labels.remove(LABEL).map(|stage| (client.clone(), name.to_owned(), stage)));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_a_container_writes_belong_to_the_user_on_every_engine() {
        let about_users = |flavour, user| {
            let arguments = run_arguments(flavour, user, 20).into_iter();
            arguments.filter(|argument| argument.starts_with("--user")).collect::<Vec<_>>()
        };
        assert_eq!(about_users(Flavour::Docker, 1000), ["--user=1000:20"]);
        assert_eq!(about_users(Flavour::RootlessDocker, 1000), ["--user=0:0"]);
        assert_eq!(about_users(Flavour::Podman, 1000), ["--userns=keep-id", "--user=1000:20"]);
        assert_eq!(about_users(Flavour::Podman, 0), ["--user=0:20"]);
    }
}
