//! A prepared sandbox.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentcore_grants::{Environment, Placement, Policy, Refusal, RefusalKind};
use agentcore_procs::Command;

use crate::claude::{self, ShortTemp};
use crate::hosted::seatbelt::Seatbelt;
use crate::sbx::{self, Sbx};
use crate::{Abilities, Declaration, Error, Listener, Mechanism, Process, Slot};

/// What a sandbox needs besides its policy.
#[derive(Debug, Clone)]
#[must_use]
pub struct Setup {
    pub(crate) home: PathBuf,
    pub(crate) temp: PathBuf,
    records: Vec<PathBuf>,
    pub(crate) listeners: usize,
    pub(crate) host: Environment,
    owner: Option<PathBuf>,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only a container needs it"))]
    pub(crate) agent: Option<(String, Vec<PathBuf>)>,
    pub(crate) slot: Option<Arc<Slot>>,
}

impl Setup {
    /// `home` and `temp` are existing directories of the host that belong to this session alone.
    /// The session can write both, and finds them under the same paths.
    pub fn new(home: impl Into<PathBuf>, temp: impl Into<PathBuf>) -> Self {
        Self {
            home: home.into(),
            temp: temp.into(),
            records: Vec::new(),
            listeners: 0,
            host: Environment::new(),
            owner: None,
            agent: None,
            slot: None,
        }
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

    /// For a box: the host's variables, in which its engine is sought. The engine gets only those that it needs.
    pub fn host(self, host: Environment) -> Self {
        Self { host, ..self }
    }

    /// For a box: the session's own directory, which no grant may let it write. The box's files go there, and
    /// [`find_boxes`](crate::find_boxes) reports it. Without one, the parent of the temporary directory serves.
    pub fn owner(self, directory: impl Into<PathBuf>) -> Self {
        Self { owner: Some(directory.into()), ..self }
    }

    /// For a container: if the image has `program`, the policy's `installation` of it is not mounted.
    /// See [`Sandbox::own_agent`].
    pub fn agent(self, program: impl Into<String>, installation: Vec<PathBuf>) -> Self {
        Self { agent: Some((program.into(), installation)), ..self }
    }

    /// For a Docker Sandbox: uses the machine in `slot`, and leaves it there.
    pub fn slot(self, slot: Arc<Slot>) -> Self {
        Self { slot: Some(slot), ..self }
    }

    pub(crate) fn owner_directory(&self) -> &Path {
        self.owner.as_deref().or(self.temp.parent()).unwrap_or(&self.temp)
    }
}

/// A policy, ready to be enforced on commands. They share its network, home and temporary directory,
/// and each has its own process tree, and in a container its own loopback. Dropping it does not stop them.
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
    #[cfg(target_os = "linux")]
    Container(Box<crate::container::Container>),
    Sbx(Sbx),
    AgentsOwn(ShortTemp),
    Unconfined,
}

impl Sandbox {
    /// Prepares to enforce `policy`. The placements `os` and `none` run no program for that. It needs a Tokio runtime with I/O enabled.
    ///
    /// Add the agent's own files with [`Policy::with_installations`] and [`Policy::with_hidden`] first.
    pub async fn prepare(mut policy: Policy, mut setup: Setup) -> Result<Self, Error> {
        setup.home = private_directory("home", &setup.home)?;
        setup.temp = private_directory("temporary", &setup.temp)?;
        if policy.placement() != Placement::None {
            policy = policy.with_hidden(&setup.records)?;
        }
        let host = match policy.placement() {
            Placement::Os => Abilities::likely().await,
            _ => Abilities::assumed(),
        };
        let first = Self::prepare_on(&host, policy.clone(), &setup).await;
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
            Mechanism::Namespaces | Mechanism::Landlock | Mechanism::Container => {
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
            #[cfg(target_os = "linux")]
            Mechanism::Container => {
                let (container, mut host_ports) =
                    crate::container::Container::prepare(&policy, setup).await?;
                let listeners = host_ports.split_off(host_ports.len() - setup.listeners);
                (Enforcer::Container(container.into()), host_ports, listeners)
            }
            Mechanism::Sbx => {
                let (listeners, ports) = on_the_host()?;
                (Enforcer::Sbx(Sbx::prepare(&policy, setup, ports).await?), Vec::new(), listeners)
            }
            Mechanism::AgentsOwn => {
                claude::try_programs_for(&policy).await?;
                (Enforcer::AgentsOwn(ShortTemp::new()?), Vec::new(), on_the_host()?.0)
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

    /// The name under which the session reaches the listeners and the host's ports.
    pub fn supervisor_host(&self) -> &'static str {
        if matches!(self.enforcer, Enforcer::Sbx(_)) { sbx::HOST_ALIAS } else { "127.0.0.1" }
    }

    /// The digest of a container's image.
    pub fn image(&self) -> Option<&str> {
        match &self.enforcer {
            #[cfg(target_os = "linux")]
            Enforcer::Container(container) => Some(container.image_id()),
            _ => None,
        }
    }

    /// Where a container's image has the program of [`Setup::agent`].
    pub fn own_agent(&self) -> Option<&Path> {
        match &self.enforcer {
            #[cfg(target_os = "linux")]
            Enforcer::Container(container) => container.own_agent.as_deref(),
            _ => None,
        }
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
            #[cfg(target_os = "linux")]
            Enforcer::Container(container) => container.temp(),
            Enforcer::AgentsOwn(short) => short.path(),
            _ => self.temp(),
        };
        Command::new(program)
            .envs(self.policy.environment().iter())
            .env("HOME", self.home())
            .env("TMPDIR", temp)
    }

    /// Starts `command` with exactly the environment that it has, and in a box the image's under that.
    /// Unless it names a directory, it starts in the policy's.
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
            #[cfg(target_os = "linux")]
            Enforcer::Container(container) => container.spawn(&self.policy, command).await,
            Enforcer::Sbx(sbx) => sbx.spawn(command).await,
            Enforcer::AgentsOwn(short) => short.spawn(command).await,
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
