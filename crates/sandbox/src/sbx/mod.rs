//! The placement `sbx`: a Docker Sandbox, which is a small virtual machine behind a proxy of its own.
//!
//! Preparing creates the machine and opens the supervisor's ports in its network policy. Commands run in it with
//! `sbx exec`, and it is removed when the last of them has ended and the [`Sandbox`](crate::Sandbox) is dropped.

mod dagger;
mod machine;
mod slot;
mod workspaces;

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use agentcore_grants::{Environment, Policy, Refusal, RefusalKind};
use agentcore_procs::Command;

use self::machine::Machine;
pub use self::machine::has_sbx_record;
pub(crate) use self::machine::{recorded, revoke_recorded};
pub use self::slot::Slot;
use self::workspaces::Workspaces;
use crate::boxed::{Client, unsupported};
use crate::{Error, Process, Setup};

/// The name by which a Docker Sandbox reaches the host's loopback.
pub(crate) const HOST_ALIAS: &str = "host.docker.internal";
const HEALTH_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(crate) struct Sbx(Arc<Stay>);

/// One sandbox's use of a machine.
#[derive(Debug)]
struct Stay {
    machine: Arc<Machine>,
    dagger: Option<dagger::Link>,
}

impl Sbx {
    /// Opens `ports` of the host's loopback, besides those of the policy's servers and engine.
    pub(crate) async fn prepare(
        policy: &Policy,
        setup: &Setup,
        ports: Vec<u16>,
    ) -> Result<Self, Error> {
        let dagger =
            policy.dagger_engine().map(|e| dagger::Link::open(e, &setup.host)).transpose()?;
        let needed = Workspaces::of(policy, setup)?;
        let machine = match &setup.slot {
            Some(slot) => slot.machine(policy, setup, &needed).await?,
            None => Machine::create(policy, setup, &needed).await?.into(),
        };

        let ports = ports
            .into_iter()
            .chain(policy.host_servers().values().copied())
            .chain(dagger.as_ref().and_then(|link| link.host_port));
        let hosts = policy.network().hosts().iter().map(ToString::to_string);
        let rules = ports.map(|port| format!("localhost:{port}")).chain(hosts).collect();
        let stay = Arc::new(Stay { machine, dagger });
        let opened = async {
            stay.machine.allow(rules).await?;
            match &policy.box_options().dagger_version {
                Some(version) => dagger::install(&stay.machine, version).await,
                None => Ok(()),
            }
        };
        if let Err(error) = opened.await {
            Stay::leave(stay).await;
            return Err(error);
        }
        Ok(Self(stay))
    }

    pub(crate) async fn spawn(&self, command: Command) -> Result<Process, Error> {
        let Stay { machine, dagger } = &*self.0;
        let mut arguments: Vec<OsString> =
            vec!["exec".into(), "--interactive".into(), "--workdir".into()];
        arguments.push(command.get_current_dir().unwrap_or("/".as_ref()).into());

        // Values travel in the client's environment, where no listing of processes shows them, and under names of
        // ours, so that none of them steers the client. `PATH` is the template's.
        let engine = dagger.iter().map(|link| (dagger::VARIABLE.as_ref(), link.address.as_ref()));
        let variables = command.get_envs().filter(|(name, _)| *name != "PATH").chain(engine);
        let (mut script, mut carried) = (String::new(), Vec::new());
        for (number, (name, value)) in variables.enumerate() {
            let carrier = format!("AGENTCORE_VALUE_{number}");
            script += &format!("export {}=\"${carrier}\"; unset {carrier}; ", shell_name(name)?);
            arguments.extend(["--env".into(), carrier.as_str().into()]);
            carried.push((carrier, value.to_owned()));
        }
        script += r#"PATH="$0:$PATH"; exec "$@""#;
        arguments.extend([&machine.name, "/bin/sh", "-c", &script].map(OsString::from));
        arguments.push(machine.programs.clone().into());
        arguments
            .extend([command.get_program()].into_iter().chain(command.get_args()).map(Into::into));

        let tree = machine.client.in_place_of(command, arguments).envs(carried).spawn().await?;
        Ok(Process::new(tree, None).followed_by(Stay::leave(Arc::clone(&self.0))))
    }
}

impl Stay {
    async fn leave(stay: Arc<Self>) {
        let Some(Self { machine, .. }) = Arc::into_inner(stay) else { return };
        match Arc::try_unwrap(machine) {
            Ok(machine) => machine.remove().await,
            Err(kept) => kept.revoke().await,
        }
    }
}

fn shell_name(name: &std::ffi::OsStr) -> Result<&str, Refusal> {
    let is_plain = |name: &&str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    name.to_str().filter(is_plain).ok_or_else(|| {
        let cause = format!("a Docker Sandbox cannot be given the variable {name:?}");
        Refusal::new(RefusalKind::Invalid, cause, "start its name with a letter")
    })
}

pub(crate) fn client(host: &Environment) -> Result<Client, Refusal> {
    Client::find("sbx", host).ok_or_else(not_installed)
}

pub(crate) fn not_installed() -> Refusal {
    unsupported(
        "there is no sbx on PATH",
        "install Docker Sandboxes, or choose another placement (--sandbox os)",
    )
}

/// Says whether Docker Sandboxes are installed on the `PATH` of `host`, and answer. It creates nothing.
pub async fn check_sbx(host: &Environment) -> Result<(), Error> {
    client(host)?.run("reach Docker Sandboxes", HEALTH_PATIENCE, ["ls"]).await.map(drop)
}
