//! Preparing a boundary once, and running many turns inside it.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use agentcore_grants::{Ask, BoxOptions, Grants, Policy, Refusal, RefusalKind};
use agentcore_sandbox::Declaration;
use agentcore_types::{Placement, Profile, Report};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::{Error, Request, Runner, Session, boxes, enclosure, runner, store};

/// A prepared boundary. [`Enforcer`] is the real one, and the test kit has one that starts no process.
pub trait Enforce: fmt::Debug + Send + Sync {
    /// What it was prepared with.
    fn boundary(&self) -> &Boundary;

    /// Runs a turn to its end, if the [boundary admits it](Boundary::admit).
    fn run(&self, request: Request) -> BoxFuture<'_, Result<Report, Error>>;

    /// What its turns get. Ask it what they may [read](Policy::reads), [write](Policy::writes),
    /// [run](Policy::runs) and [call](Policy::allows_tool).
    fn policy(&self) -> &Policy {
        &self.boundary().policy
    }

    /// A request for one turn with the prepared profile, directory and grants.
    fn request(&self, prompt: &str) -> Request {
        let Boundary { profile, workdir, grants, .. } = self.boundary();
        Request::new(profile.clone(), workdir, grants.clone(), prompt)
    }

    /// Refuses all later turns. Those that are running go on, and a second call does nothing.
    fn release(&self) {
        self.boundary().is_released.store(true, Ordering::Relaxed);
    }
}

/// Grants that were verified for one profile, and the rules for turns under them.
#[derive(Debug)]
pub struct Boundary {
    profile: Profile,
    workdir: PathBuf,
    grants: Grants,
    policy: Policy,
    is_released: AtomicBool,
}

impl Boundary {
    /// `policy` is what `grants` came to for `profile` in `workdir`. A placement in which only the agent holds
    /// itself, or nothing does, is refused.
    pub fn new(
        profile: Profile,
        workdir: PathBuf,
        grants: Grants,
        policy: Policy,
    ) -> Result<Self, Refusal> {
        if matches!(profile.placement, Placement::None | Placement::Claude) {
            let cause = format!(
                "in the placement {}, nothing but the agent holds a turn",
                profile.placement
            );
            let refusal = Refusal::new(RefusalKind::Unsupported, cause, "use os, container or sbx");
            return Err(refusal.for_profile(&profile.name));
        }
        Ok(Self { profile, workdir, grants, policy, is_released: AtomicBool::new(false) })
    }

    /// Fills in the grants, agent, placement and box that `request` leaves at their defaults, and refuses it if it
    /// names others. Its working directory may be any that the grants cover.
    pub fn admit(&self, request: &mut Request) -> Result<(), Refusal> {
        let refuse = |kind, cause: &str, remedy| {
            Err(Refusal::new(kind, cause, remedy).for_profile(&self.profile.name))
        };
        if self.is_released.load(Ordering::Relaxed) {
            return refuse(
                RefusalKind::Released,
                "the enforcer has been released",
                "prepare another",
            );
        }
        let mut agreed = vec![("grants", settle(&mut request.grants, &self.grants))];
        for profile in request.fallbacks.iter_mut().chain([&mut request.profile]) {
            let mut options = BoxOptions::of(profile);
            agreed.extend([
                ("agent", settle(&mut profile.agent, &self.profile.agent)),
                ("placement", settle(&mut profile.placement, &self.profile.placement)),
                ("login", settle(&mut profile.login, &self.profile.login)),
                ("box", settle(&mut options, self.policy.box_options())),
            ]);
            options.apply_to(profile);
        }
        match agreed.into_iter().find(|(_, is_agreed)| !is_agreed) {
            Some((what, _)) => refuse(
                RefusalKind::NotGranted,
                &format!("the request and the enforcer differ in their {what}"),
                "leave that out of the request, or prepare another enforcer",
            ),
            None => Ok(()),
        }
    }
}

fn settle<T: Default + Clone + PartialEq>(asked: &mut T, prepared: &T) -> bool {
    if *asked == T::default() {
        asked.clone_from(prepared);
    }
    asked == prepared
}

/// Runs any number of turns under one policy, and refuses a turn once the host has drifted from it.
#[derive(Debug)]
pub struct Enforcer {
    runner: Runner,
    boundary: Boundary,
    declaration: Declaration,
    image: Option<String>,
}

impl Runner {
    /// Checks `grants` and this host with no request. A container's image is pinned, and pulled if need be.
    pub async fn enforcer(
        &self,
        profile: Profile,
        workdir: impl Into<PathBuf>,
        grants: Grants,
    ) -> Result<Enforcer, Error> {
        if profile.container_use.is_some() {
            let cause = "an enforcer needs one image, and a container-use environment can change";
            return Err(Refusal::new(RefusalKind::Unsupported, cause, "name an image").into());
        }
        let workdir = workdir.into();
        let policy = self.current_policy(&profile, &workdir, &grants).await?;
        let boundary = Boundary::new(profile, workdir, grants, policy)?;
        let declaration = agentcore_sandbox::check(&boundary.policy).await?;
        let image = agentcore_sandbox::check_box(&boundary.policy, self.host()).await?;
        Ok(Enforcer { runner: self.clone(), boundary, declaration, image })
    }

    async fn current_policy(
        &self,
        profile: &Profile,
        workdir: &std::path::Path,
        grants: &Grants,
    ) -> Result<Policy, Error> {
        let backend = self.backend_for(&profile.agent)?;
        let (runner, grants, placement) = (self.clone(), grants.clone(), profile.placement);
        let mut ask = Ask::from_profile(profile, workdir);
        // Tool names are judged for each turn, once they are mapped to the agent's own.
        ask.tools.clear();
        runner::blocking(move || {
            // Otherwise the first turn would make it, and that could look like drift.
            store::create_private_dir(runner.store().root())?;
            let installation = boxes::installation(&runner, &*backend, placement)?;
            let policy = enclosure::verify(&runner, &grants, ask, runner.host())?;
            Ok(policy.with_installations(&installation.readable)?)
        })
        .await
    }
}

impl Enforcer {
    /// What enforces each part of the policy.
    pub fn declaration(&self) -> &Declaration {
        &self.declaration
    }

    /// The digest of the image in which a container's turns run, wherever its tag has moved since.
    pub fn image(&self) -> Option<&str> {
        self.image.as_deref()
    }

    /// Starts a turn, if the [boundary admits it](Boundary::admit) and the grants still come to the same policy.
    pub async fn start(&self, mut request: Request) -> Result<Session, Error> {
        self.boundary.admit(&mut request)?;
        let Boundary { profile, workdir, grants, policy, .. } = &self.boundary;
        policy.require_unchanged(&self.runner.current_policy(profile, workdir, grants).await?)?;
        for profile in request.fallbacks.iter_mut().chain([&mut request.profile]) {
            profile.image.clone_from(&self.image);
        }
        self.runner.start(request).await
    }
}

impl Enforce for Enforcer {
    fn boundary(&self) -> &Boundary {
        &self.boundary
    }

    fn run(&self, request: Request) -> BoxFuture<'_, Result<Report, Error>> {
        async { Ok(self.start(request).await?.finish().await) }.boxed()
    }
}
