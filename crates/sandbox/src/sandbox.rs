//! A prepared sandbox.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use agentcore_grants::{Placement, Policy, Refusal, RefusalKind};
use agentcore_procs::Command;

use crate::hosted::seatbelt::Seatbelt;
use crate::{Abilities, Declaration, Error, Listener, Mechanism, Process};

/// What a sandbox needs besides its policy.
#[derive(Debug, Clone)]
#[must_use]
pub struct Setup {
    pub(crate) home: PathBuf,
    pub(crate) temp: PathBuf,
    records: Vec<PathBuf>,
    listeners: usize,
}

impl Setup {
    /// `home` and `temp` are existing directories of the host that belong to this session alone.
    /// The session can write both, and finds them under the same paths.
    pub fn new(home: impl Into<PathBuf>, temp: impl Into<PathBuf>) -> Self {
        Self { home: home.into(), temp: temp.into(), records: Vec::new(), listeners: 0 }
    }

    /// Keeps a directory of the supervisor's records out of reach, even where a grant contains it.
    /// The home and temporary directories may be inside it. The placement `none` cannot do this, as it declares.
    pub fn records(mut self, directory: impl Into<PathBuf>) -> Self {
        self.records.push(directory.into());
        self
    }

    /// Asks for this many free ports on the session's loopback. See [`Sandbox::take_listeners`].
    pub fn listeners(mut self, count: usize) -> Self {
        self.listeners = count;
        self
    }
}

/// A policy, ready to be enforced on commands. They share its network, home and temporary directory,
/// and each has its own process tree. Dropping it does not stop them.
#[derive(Debug)]
pub struct Sandbox {
    policy: Policy,
    declaration: Declaration,
    setup: Setup,
    listeners: Vec<Listener>,
    host_ports: Vec<Listener>,
    enforcer: Enforcer,
}

/// The prepared state of each [`Mechanism`].
#[derive(Debug)]
enum Enforcer {
    #[cfg(target_os = "linux")]
    Namespaces(crate::linux::Namespaces),
    #[cfg(target_os = "linux")]
    Landlock(crate::linux::Brokered),
    Seatbelt(Seatbelt),
    Unconfined,
}

impl Sandbox {
    /// Prepares to enforce `policy`. It runs no program, and needs a Tokio runtime with I/O enabled.
    ///
    /// Add the agent's own files with [`Policy::with_installations`] and [`Policy::with_hidden`] first.
    pub async fn prepare(mut policy: Policy, mut setup: Setup) -> Result<Self, Error> {
        setup.home = private_directory("home", &setup.home)?;
        setup.temp = private_directory("temporary", &setup.temp)?;
        if policy.placement() != Placement::None {
            policy = policy.with_hidden(&setup.records)?;
        }
        let first = Self::prepare_on(&Abilities::likely().await, policy.clone(), &setup).await;
        if first.is_ok() || policy.placement() != Placement::Os {
            return first;
        }
        // Probing costs as much as a launch, so it waits until namespaces have failed.
        match Abilities::probe().await {
            host if host.namespace_failure.is_some() => {
                Self::prepare_on(&host, policy, &setup).await
            }
            _ => first,
        }
    }

    async fn prepare_on(host: &Abilities, policy: Policy, setup: &Setup) -> Result<Self, Error> {
        let mechanism = Mechanism::choose(&policy, host)?;
        let declaration = mechanism.declare(&policy, host);
        let on_the_host = || {
            let listen = |_| Listener::tcp(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
            let listeners: Vec<_> = (0..setup.listeners).map(listen).collect::<Result<_, _>>()?;
            let ports = listeners.iter().map(|listener| listener.address.port());
            let ports = ports.chain(policy.network().host_ports()).collect::<Vec<_>>();
            Ok::<_, Error>((listeners, ports))
        };
        let (enforcer, host_ports, listeners) = match mechanism {
            #[cfg(target_os = "linux")]
            Mechanism::Namespaces => {
                let any = std::iter::repeat_n(0, setup.listeners);
                let ports = policy.network().host_ports().chain(any).collect();
                let (namespaces, mut host_ports) =
                    crate::linux::Namespaces::prepare(&policy, setup, ports).await?;
                let listeners = host_ports.split_off(host_ports.len() - setup.listeners);
                (Enforcer::Namespaces(namespaces), host_ports, listeners)
            }
            #[cfg(target_os = "linux")]
            Mechanism::Landlock => {
                let (listeners, ports) = on_the_host()?;
                let brokered = crate::linux::Brokered::prepare(&policy, setup, ports);
                (Enforcer::Landlock(brokered), Vec::new(), listeners)
            }
            #[cfg(not(target_os = "linux"))]
            Mechanism::Namespaces | Mechanism::Landlock => {
                unreachable!("they are chosen only on Linux")
            }
            Mechanism::Seatbelt => {
                let (listeners, ports) = on_the_host()?;
                (
                    Enforcer::Seatbelt(Seatbelt::prepare(&policy, setup, ports)),
                    Vec::new(),
                    listeners,
                )
            }
            Mechanism::Unconfined => (Enforcer::Unconfined, Vec::new(), on_the_host()?.0),
        };
        Ok(Self { policy, declaration, setup: setup.clone(), listeners, host_ports, enforcer })
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// What enforces each part of the policy.
    pub fn declaration(&self) -> &Declaration {
        &self.declaration
    }

    /// The session's home, on the host and inside.
    pub fn home(&self) -> &Path {
        &self.setup.home
    }

    /// The session's temporary directory, on the host and inside. A session in namespaces also has it as `/tmp`.
    pub fn temp(&self) -> &Path {
        &self.setup.temp
    }

    /// Hands over the listeners that [`Setup::listeners`] asked for. A second call gives none.
    pub fn take_listeners(&mut self) -> Vec<Listener> {
        std::mem::take(&mut self.listeners)
    }

    /// Hands over a listener for each of the policy's host ports, which the caller relays to the same port of the host.
    /// There are none where the session shares the host's loopback.
    pub fn take_host_ports(&mut self) -> Vec<Listener> {
        std::mem::take(&mut self.host_ports)
    }

    /// A command with the policy's variables, `HOME` and `TMPDIR`.
    pub fn command(&self, program: impl Into<OsString>) -> Command {
        let temp = match &self.enforcer {
            #[cfg(target_os = "linux")]
            Enforcer::Namespaces(namespaces) => namespaces.temp(),
            _ => self.temp(),
        };
        Command::new(program)
            .envs(self.policy.environment().iter())
            .env("HOME", self.home())
            .env("TMPDIR", temp)
    }

    /// Starts `command` with exactly the environment that it has. Unless it names a directory, it starts in the policy's.
    pub async fn spawn(&self, mut command: Command) -> Result<Process, Error> {
        if command.get_current_dir().is_none() {
            command = command.current_dir(self.policy.working_directory());
        }
        match &self.enforcer {
            #[cfg(target_os = "linux")]
            Enforcer::Namespaces(namespaces) => namespaces.spawn(command).await,
            #[cfg(target_os = "linux")]
            Enforcer::Landlock(brokered) => brokered.spawn(command).await,
            Enforcer::Seatbelt(seatbelt) => seatbelt.spawn(command).await,
            Enforcer::Unconfined => Ok(Process::new(command.spawn().await?, None)),
        }
    }
}

fn private_directory(role: &str, path: &Path) -> Result<PathBuf, Refusal> {
    let real = path.canonicalize().ok().filter(|real| real.is_dir() && real.parent().is_some());
    real.ok_or_else(|| {
        Refusal::new(
            RefusalKind::Invalid,
            format!("{path:?} cannot be the session's {role} directory"),
            "create a directory for it first",
        )
    })
}
