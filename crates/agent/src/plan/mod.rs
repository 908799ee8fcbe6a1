//! Everything that can be checked about an attempt before anything is written or started.

mod confinement;
mod options;
mod toolbox;
mod traffic;
mod turn;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentcore_gateway::Config;
use agentcore_grants::{Environment, Policy};
use agentcore_types::{Profile, Usd, duration};
use serde::Serialize;

use self::confinement::Confinement;
use self::toolbox::Toolbox;
use crate::backend::{
    Assistance, Backend, Descriptor, Installation, ProjectTrust, ToolSet, Turn, Unsupported,
};
use crate::host_tools::HostTools;
use crate::login::Loan;
use crate::route::Route;
use crate::session::AnswerSchema;
use crate::skills::Skills;
use crate::step::Step;
use crate::store::StoredSession;
use crate::unpacked::Unpacked;
use crate::{Error, Request, Runner, boxes};

/// What a session would get. Serialising it shows no secret.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The backend.
    pub agent: &'static str,
    /// Its program.
    pub installation: Installation,
    /// Its way to the model.
    pub route: Route,
    /// The tools that it is offered.
    pub tools: ToolSet,
    /// What it may take from the project's own files.
    pub trust: ProjectTrust,
    /// The verified grants.
    pub policy: Policy,
    /// Where it is stopped.
    pub limits: Limits,
    /// What the caller should know, short of a refusal.
    pub notices: Vec<String>,
    #[serde(skip)]
    pub(crate) launch: Preparation,
}

/// Where a session is stopped.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Limits {
    /// The cost cap.
    pub max_cost_usd: Option<Usd>,
    /// The most replies from the model.
    pub max_turns: Option<u32>,
    /// The total time.
    #[serde(serialize_with = "as_text")]
    pub timeout: Duration,
    /// The longest silence.
    #[serde(serialize_with = "as_text")]
    pub idle_timeout: Duration,
}

fn as_text<S: serde::Serializer>(length: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&duration::format(*length))
}

/// What only the launch needs.
#[derive(Debug)]
pub(crate) struct Preparation {
    pub(crate) backend: Arc<dyn Backend>,
    /// Lacks what comes with the session's directory and gateway.
    pub(crate) turn: Turn,
    /// Variables of our own, beside the policy's.
    pub(crate) environment: Environment,
    pub(crate) gateway: Config,
    pub(crate) skills: Skills,
    pub(crate) host_tools: HostTools,
    pub(crate) schema: Option<Arc<AnswerSchema>>,
    pub(crate) resumed: Option<StoredSession>,
    pub(crate) unpacked: Option<Unpacked>,
    pub(crate) loan: Option<Loan>,
}

/// What every part of a plan is made from.
struct Subject<'a> {
    runner: &'a Runner,
    request: &'a Request,
    step: Step,
    profile: &'a Profile,
    backend: &'a dyn Backend,
    agent: &'a Descriptor,
    assistance: Assistance,
    route: &'a Route,
    /// The directory of generated files, which a dry run does not have.
    config: Option<&'a Path>,
}

impl Plan {
    /// `config` is the directory of generated files, which a dry run does not have.
    pub(crate) fn new(
        runner: &Runner,
        request: &Request,
        step: Step,
        config: Option<&Path>,
    ) -> Result<Self, Error> {
        let profile = step.profile(request);
        let backend = runner.backend_for(&profile.agent)?;
        let agent = *backend.descriptor();
        let unsupported = |option: Unsupported| Error::Unsupported { title: agent.title, option };
        options::check(&agent, profile, request)?;
        backend.check(profile).map_err(unsupported)?;
        let installation = boxes::installation(runner, &*backend, profile.placement)?;
        let route = if request.is_replay() {
            Route::unkeyed(&*backend, profile, runner.host())?
        } else {
            runner.route(&*backend, profile)?
        };
        let assistance = backend.assistance();
        let subject = Subject {
            runner,
            request,
            step,
            profile,
            backend: &*backend,
            agent: &agent,
            assistance,
            route: &route,
            config,
        };

        let mut notices = Vec::new();
        let Confinement { policy, unpacked, loan } =
            subject.confinement(&installation, &mut notices)?;
        let (toolbox, policy) = subject.toolbox(policy, &mut notices)?;
        let (resumed, conversation) = options::resumed(runner, request, step, &agent)?.unzip();
        let turn = subject.turn(&policy, &toolbox, conversation)?;
        backend.launch(&turn).map_err(unsupported)?;
        let gateway = subject.gateway(&policy, &turn, &mut notices);
        if request.resume.is_some() && resumed.is_none() {
            notices.push(format!(
                "{} cannot continue another agent's conversation, and starts afresh",
                agent.title
            ));
        }

        let limits = Limits {
            max_cost_usd: step.max_cost,
            max_turns: step.max_turns,
            timeout: step.timeout,
            idle_timeout: profile.idle_timeout.unwrap_or(Profile::DEFAULT_IDLE_TIMEOUT),
        };
        let Toolbox { tools, skills, host_tools, environment, .. } = toolbox;
        let schema = options::schema(request)?;
        let launch = Preparation {
            backend,
            turn,
            environment,
            gateway,
            skills,
            host_tools,
            schema,
            resumed,
            unpacked,
            loan,
        };
        Ok(Self {
            agent: agent.name,
            installation,
            route,
            tools,
            trust: request.trust,
            policy,
            limits,
            notices,
            launch,
        })
    }
}
