//! Everything that can be checked about an attempt before anything is written or started.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentcore_gateway::{Config, HostedWeb, Tape};
use agentcore_grants::{Ask, Environment, Grants, Policy, Refusal, RefusalKind};
use agentcore_types::{Placement, Profile, Tool, Usd, duration};
use serde::Serialize;

use crate::attempt::Step;
use crate::backend::{
    Approvals, Backend, Descriptor, Feature, Installation, OwnSandbox, ProjectTrust, SearchPath,
    SystemPrompt, ToolError, ToolSet, Turn, Unsupported,
};
use crate::host_tools::HostTools;
use crate::login::{self, Loan};
use crate::route::Route;
use crate::session::AnswerSchema;
use crate::skills::Skills;
use crate::store::StoredSession;
use crate::unpacked::Unpacked;
use crate::{Error, Request, Runner, assist, boxes, enclosure, instructions, personal, servers};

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
        check_options(&agent, profile, request)?;
        let unsupported = |option| Error::Unsupported { title: agent.title, option };
        backend.check(profile).map_err(unsupported)?;
        let assistance = backend.assistance();
        let installation = boxes::installation(runner, &*backend, profile.placement)?;
        let unpack =
            assistance.unpack.filter(|_| config.is_some() && !installation.readable.is_empty());
        let unpacked = unpack
            .map(|how| Unpacked::reserve(runner, agent.name, &installation, how))
            .transpose()?;
        let route = if request.is_replay() {
            Route::unkeyed(&*backend, profile, runner.host())?
        } else {
            runner.route(&*backend, profile)?
        };

        // A grant such as `ANTHROPIC_*` must not carry the model's key in.
        let (with_key, keyless): (Vec<_>, Vec<_>) =
            runner.host().iter().partition(|(_, value)| route.key_is_in(value));
        let ours = config.into_iter().chain(unpacked.as_ref().map(Unpacked::directory));
        let mut grants = request.grants.clone();
        let mut loan = None;
        if route.is_login() {
            let stored = login::Stored::of(&*backend, runner.host(), runner.store())?;
            grants = stored.grant_hosts(grants);
            loan = config.map(|_| stored.lend()).transpose()?;
            grants = loan.iter().fold(grants, |grants, loan| loan.grant(grants));
        }
        let policy =
            verify(runner, request, grants, profile, &keyless.into_iter().collect(), ours)?;
        let policy = route.hide_credential_file(policy)?;
        let mut policy = assist::hide_project_files(policy, &agent, &assistance, request.trust)?
            .with_installations(&installation.readable)?;
        if let Some((name, _)) =
            policy.environment().iter().find(|(_, value)| route.key_is_in(value))
        {
            return Err(Error::invalid(
                format!("the variable {name} holds the model's key, which stays outside"),
                "leave it out",
            ));
        }
        let withheld = with_key.into_iter().filter(|(name, _)| policy.allows_variable(name));
        let notice = |(name, _)| {
            format!("the variable {name} is withheld, because it holds the model's key")
        };
        let mut notices: Vec<String> = withheld.map(notice).collect();
        let mut tools = ToolSet::resolve(
            &agent,
            policy.tools().names(),
            &profile.tools,
            &profile.disallowed_tools,
        )
        .map_err(|error| refuse_tool(error, &agent, profile))?;

        let mut environment = Environment::new();
        if let Some(name) = assistance.search_program
            && profile.placement != Placement::Sbx
            && agent.tools.of(Tool::Search).iter().any(|tool| tools.has(tool))
        {
            match SearchPath::new(runner.host().get("PATH").unwrap_or_default()).find(name) {
                Some(program) => policy = assist::lend(&program, policy, &mut environment)?,
                None => notices
                    .push(format!("{} searches with `{name}`, which is not on PATH", agent.title)),
            }
        }

        let skills = Skills::find(&profile.skills, config.unwrap_or(Path::new("/")))?;
        let can_read = [Tool::Read, Tool::Shell]
            .iter()
            .flat_map(|tool| agent.tools.of(*tool))
            .any(|name| tools.has(name));
        if skills.directory().is_some() && !can_read {
            return Err(Error::invalid(
                "a session that cannot read files cannot use skills",
                "grant the tool `read`",
            ));
        }
        let mut mcp_servers = profile.mcp_servers.clone();
        mcp_servers.retain(|name, _| tools.servers.contains(name));
        let host_tools = HostTools::plan(
            request,
            profile.role(),
            &agent,
            &policy,
            config,
            &mcp_servers,
            &mut tools,
        )?;
        servers::require_reachable(&mcp_servers, &policy)?;
        environment.extend(servers::by_reference(&mut mcp_servers, policy.environment())?.iter());

        let resumed = resumed(runner, request, step, &agent)?;
        let has_own_limit = agent.has(Feature::TurnLimit);
        let turn = Turn {
            workdir: policy.working_directory().to_owned(),
            endpoint: route.endpoint(),
            model: route.model.clone(),
            fallback_model: fallback_model(runner, request, step, &*backend, &route),
            effort: profile.effort,
            budgets: profile.into(),
            system_prompt: system_prompt(
                request,
                personal::instructions(request, &backend.account(), runner.host(), &policy),
                &assist::instruction_files(&agent, &assistance, request),
                &policy,
                skills.listing().into_iter().chain(host_tools.guidance()),
            ),
            skills: skills.directory().map(Into::into),
            config: config.map(Into::into).unwrap_or_default(),
            tools: tools.clone(),
            mcp_servers,
            packages: profile.packages.clone(),
            variables: (profile.env.keys())
                .filter_map(|name| {
                    Some((name.clone(), policy.environment().get(name)?.to_str()?.into()))
                })
                .collect(),
            schema: request.schema.clone(),
            max_turns: profile.max_turns.filter(|_| has_own_limit),
            resume: resumed.as_ref().map(|(_, conversation)| conversation.clone()),
            trust: request.trust,
            hooks: personal::hooks(request, &*backend, runner.host())?,
            approvals: if request.approver.is_some() {
                Approvals::Caller
            } else {
                Approvals::Grants
            },
            detail: request.detail,
            own_sandbox: OwnSandbox::of(&policy),
            ..Turn::default()
        };
        backend.launch(&turn).map_err(unsupported)?;

        let limits = Limits {
            max_cost_usd: step.max_cost,
            max_turns: profile.max_turns,
            timeout: profile.timeout.unwrap_or(Profile::DEFAULT_TIMEOUT),
            idle_timeout: profile.idle_timeout.unwrap_or(Profile::DEFAULT_IDLE_TIMEOUT),
        };
        let has_web = agent.tools.of(Tool::Web).iter().any(|name| tools.offered().contains(name));
        let mut gateway = enclosure::gateway_config(runner, &policy);
        gateway.upstream = Some(route.upstream(profile.price));
        (gateway.limits.max_cost, gateway.limits.max_turns) =
            (limits.max_cost_usd, limits.max_turns);
        gateway.shaping = request.shaping.clone();
        let shaping = &mut gateway.shaping;
        shaping.max_output_tokens = shaping.max_output_tokens.or(profile.output_tokens);
        shaping.max_tool_result_bytes = shaping.max_tool_result_bytes.or(profile.tool_output_bytes);
        gateway
            .shaping
            .removed_tools
            .extend(agent.tools.removed.iter().map(|name| name.to_string()));
        gateway.shaping.hosted_web = if has_web { HostedWeb::Granted } else { HostedWeb::Removed };
        if assistance.system_prompt {
            gateway.shaping.system_text = assist::system_text(&turn);
        }
        if route.is_login() {
            // The gateway refuses what is left, since it cannot see into this traffic.
            gateway.upstream = None;
            gateway.limits.max_turns.take_if(|_| has_own_limit);
            gateway.shaping.removed_tools.clone_from(&request.shaping.removed_tools);
            gateway.shaping.hosted_web = HostedWeb::default();
            notices.push("the session can read your login, and is not metered".into());
        }
        gateway.tape = request.tape.clone().map(|(mode, path)| Tape {
            mode,
            path,
            workspace: Some(turn.workdir.clone()),
        });

        if step.index > 0 && request.resume.is_some() && resumed.is_none() {
            notices.push(format!(
                "{} cannot continue another agent's conversation, and starts afresh",
                agent.title
            ));
        }
        let schema =
            request.schema.as_ref().map(AnswerSchema::new).transpose().map_err(|cause| {
                Error::invalid(
                    format!("the schema is not valid: {cause}"),
                    "give a JSON Schema with no remote references",
                )
            })?;
        let resumed = resumed.map(|(session, _)| session);
        Ok(Self {
            agent: agent.name,
            installation,
            route,
            tools,
            trust: request.trust,
            policy,
            limits,
            notices,
            launch: Preparation {
                backend,
                turn,
                environment,
                gateway,
                skills,
                host_tools,
                schema: schema.map(Arc::new),
                resumed,
                unpacked,
                loan,
            },
        })
    }
}

fn check_options(agent: &Descriptor, profile: &Profile, request: &Request) -> Result<(), Error> {
    if request.prompt.trim().is_empty() {
        return Err(Error::invalid("the prompt is empty", "say what the agent should do"));
    }
    if profile.max_turns == Some(0) || request.max_cost == Some(Usd::ZERO) {
        return Err(Error::invalid(
            "a limit of zero lets nothing run",
            "raise it, or leave it out for no limit",
        ));
    }
    if profile.compact_at_tokens.is_some() && profile.compact_at_tokens >= profile.prompt_tokens {
        return Err(Error::invalid("compact_at_tokens needs a larger prompt_tokens", "set both"));
    }
    if request.tape.is_some() && !request.fallbacks.is_empty() {
        return Err(Error::invalid(
            "a recording holds one agent's traffic",
            "leave out the fallbacks",
        ));
    }
    let needed = [
        (request.schema.is_some(), Feature::Schema),
        (request.approver.is_some(), Feature::Approvals),
        (!profile.packages.is_empty(), Feature::Packages),
    ];
    match needed.into_iter().find(|(is_needed, feature)| *is_needed && !agent.has(*feature)) {
        Some((_, feature)) => {
            let option =
                Unsupported::new(feature.to_string(), "do without it, or choose another agent");
            Err(Error::Unsupported { title: agent.title, option })
        }
        None => Ok(()),
    }
}

fn verify<'a>(
    runner: &Runner,
    request: &Request,
    grants: Grants,
    profile: &Profile,
    host: &Environment,
    ours: impl Iterator<Item = &'a Path>,
) -> Result<Policy, Refusal> {
    let mut ask = Ask::from_profile(profile, &request.workdir);
    // Tool names are judged once they are mapped to the agent's own.
    ask.tools.clear();
    ask.variables = request.env.iter().collect();
    let ours =
        ours.filter(|_| profile.placement != Placement::None && request.grants != Grants::new());
    enclosure::verify(runner, &ours.fold(grants, Grants::read), ask, host)
}

fn refuse_tool(error: ToolError, agent: &Descriptor, profile: &Profile) -> Error {
    let unsupported = |what, remedy| Error::Unsupported {
        title: agent.title,
        option: Unsupported::new(what, remedy),
    };
    match error {
        ToolError::Unknown(name) => {
            let portable = agent.tools.portable.iter().map(|(tool, _)| tool.as_str());
            let names: Vec<_> = portable.chain(agent.tools.all()).collect();
            unsupported(
                format!("a tool called {name:?}"),
                format!("choose from {}", names.join(", ")),
            )
        }
        ToolError::RuleUnsupported(rule) => {
            unsupported(format!("the rule {rule:?}"), "name whole tools".to_owned())
        }
        ToolError::NotGranted(name) => {
            let remedy =
                format!("grant it (--tool {})", name.split('(').next().unwrap_or_default());
            let refusal = Refusal::new(
                RefusalKind::NotGranted,
                format!("the tool {name:?} is not granted"),
                remedy,
            );
            refusal.for_profile(&profile.name).into()
        }
    }
}

/// The session to continue, with the agent's own id for the conversation. No other agent is ever given that id.
fn resumed(
    runner: &Runner,
    request: &Request,
    step: Step,
    agent: &Descriptor,
) -> Result<Option<(StoredSession, String)>, Error> {
    let Some(id) = &request.resume else { return Ok(None) };
    let session = runner.store().open(id)?;
    let record = session.record();
    match (record.agent == agent.name, session.conversation()?) {
        (true, Some(conversation)) => Ok(Some((session, conversation))),
        (false, _) if step.index > 0 => Ok(None),
        (false, _) => Err(Error::invalid(
            format!(
                "the session {} is {}'s, and no other agent can resume it",
                record.id, record.agent
            ),
            format!("use --agent {}, or start afresh", record.agent),
        )),
        (true, None) => Err(Error::invalid(
            format!("the session {} has no conversation to resume", record.id),
            "start afresh",
        )),
    }
}

/// The next profile's model, if the same agent would reach it by the same route.
fn fallback_model(
    runner: &Runner,
    request: &Request,
    step: Step,
    backend: &dyn Backend,
    route: &Route,
) -> Option<String> {
    let agent = backend.descriptor();
    let next = request
        .fallbacks
        .get(step.index)
        .filter(|next| next.agent.eq_ignore_ascii_case(agent.name))?;
    let next = runner
        .route(backend, next)
        .ok()
        .filter(|next| agent.has(Feature::FallbackModel) && next.leads_to_same(route))?;
    next.model.filter(|model| Some(model) != route.model.as_ref())
}

fn system_prompt(
    request: &Request,
    users_own: Option<String>,
    instruction_files: &[&str],
    policy: &Policy,
    guidance: impl Iterator<Item = String>,
) -> SystemPrompt {
    users_own
        .into_iter()
        .chain(instructions::gather(policy, instruction_files))
        .chain(guidance)
        .fold(request.system_prompt.clone(), SystemPrompt::followed_by)
}
