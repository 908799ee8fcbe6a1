//! The placement `container`: Docker or Podman, with no network but the supervisor's listeners.
//!
//! Preparing pins the image and lays out the mounts. Each command then gets a container of its own, whose first
//! process is the program in `inside/`.

mod binds;
mod engine;
mod environment;
mod image;
mod launch;
#[path = "../../inside/protocol.rs"]
mod protocol;

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentcore_grants::{BoxOptions, Environment, Policy, Refusal, VCS_PROGRAMS, VcsLevel};

use self::binds::Binds;
use self::engine::Engine;
pub(crate) use self::engine::labelled;
use self::environment::Recipe;
use self::image::Image;
use crate::boxed::{Stage, unsupported};
use crate::linux::plan::Plan;
use crate::{Error, Listener, Setup, Socket};

/// Empty if it could not be built.
const INSIDE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/inside"));
/// Above the ports that Linux hands out by itself.
const FIRST_OWN_PORT: u16 = 61_000;

#[derive(Debug)]
pub(crate) struct Container {
    engine: Engine,
    image: Image,
    stage: Arc<Stage>,
    plan: Plan,
    binds: Binds,
    ports: Vec<u16>,
    /// Where the image has the agent.
    pub(crate) own_agent: Option<PathBuf>,
}

impl Container {
    /// Gives a listener for each host port, and then those that `setup` asks for.
    pub(crate) async fn prepare(
        policy: &Policy,
        setup: &Setup,
    ) -> Result<(Self, Vec<Listener>), Error> {
        require_inside()?;
        let plan = Plan::new(policy, setup)?;
        let engine = Engine::find(policy.box_options(), &setup.host).await?;
        let image = Image::obtain(&engine, policy).await?;
        let stage = Stage::new(setup.owner_directory())?;
        let mut binds = Binds::new(&plan, &stage)?;
        let inside = stage.file("init", 0o555, INSIDE)?;

        let masked = VCS_PROGRAMS.into_iter().filter(|_| policy.vcs() == VcsLevel::None);
        let agent = setup.agent.as_ref();
        let sought: Vec<_> = masked.chain(agent.map(|(program, _)| program.as_str())).collect();
        let survey = image.survey(&engine, &inside, &sought).await?;
        let own_agent = agent.and_then(|(program, _)| survey.on_path(program));
        if let (Some((_, installation)), Some(_)) = (agent, &own_agent) {
            binds.leave_out(policy, installation);
        }
        binds.mask(survey.parts_of(&VCS_PROGRAMS), &stage)?;

        let host_ports: BTreeSet<_> = policy.network().host_ports().collect();
        let free = (FIRST_OWN_PORT..u16::MAX).filter(|port| !host_ports.contains(port));
        let ports: Vec<_> = host_ports.iter().copied().chain(free.take(setup.listeners)).collect();
        let sockets = stage.directory("ports")?;
        let listeners = ports.iter().map(|port| {
            let socket = Socket::Unix(listen(&sockets, &port.to_string())?);
            Ok(Listener { address: (Ipv4Addr::LOCALHOST, *port).into(), socket })
        });
        let listeners = listeners.collect::<Result<_, Error>>()?;
        binds.own(protocol::PROGRAM, inside);
        binds.own(protocol::PORTS, sockets);
        binds.arguments()?;
        Ok((Self { engine, image, stage: stage.into(), plan, binds, ports, own_agent }, listeners))
    }

    pub(crate) fn temp(&self) -> &Path {
        &self.plan.temp
    }

    pub(crate) fn image_id(&self) -> &str {
        &self.image.id
    }
}

fn require_inside() -> Result<(), Refusal> {
    if INSIDE.is_empty() {
        return Err(unsupported(
            "this build cannot run containers: their first process could not be linked statically",
            "install the static C library (glibc-static on Fedora), then build it again",
        ));
    }
    Ok(())
}

/// Whether there is an engine that answers.
pub(crate) async fn try_engine(options: &BoxOptions, host: &Environment) -> Result<(), Error> {
    require_inside()?;
    Engine::find(options, host).await?.try_storage().await
}

/// All that can be known of `policy`'s container without its image.
pub(crate) async fn try_policy(policy: &Policy, host: &Environment) -> Result<(), Error> {
    let options = policy.box_options();
    options.container_use.as_ref().map(|dir| Recipe::read(policy, dir)).transpose()?;
    try_engine(options, host).await
}

/// The digest of the image that `policy` names, which is pulled or built if need be.
pub(crate) async fn pin_image(policy: &Policy, host: &Environment) -> Result<String, Error> {
    let engine = Engine::find(policy.box_options(), host).await?;
    Ok(Image::obtain(&engine, policy).await?.id)
}

/// A socket's address holds only about a hundred bytes, so the directory is named by a descriptor.
fn listen(directory: &Path, name: &str) -> Result<UnixListener, Error> {
    let bind = || {
        let directory = File::open(directory)?;
        let socket = UnixListener::bind(format!("/proc/self/fd/{}/{name}", directory.as_raw_fd()))?;
        socket.set_nonblocking(true)?;
        io::Result::Ok(socket)
    };
    bind().map_err(|cause| Error::setup(format!("listen in {directory:?}"), cause))
}
