//! Starts one attempt: its directory, sandbox, gateway and process.

use std::io::Write;
use std::sync::Arc;

use agentcore_gateway::{Gateway, TapeMode};
use agentcore_sandbox::{Setup, Slot, Stdio};
use agentcore_types::{Ending, McpServer, Placement};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::backend::{Backend, Feature, Installation, Launch, Place, SystemPrompt, Turn};
use crate::enclosure::{self, Enclosure};
use crate::plan::Preparation;
use crate::probe::Probe;
use crate::records::{Records, SpendFile};
use crate::session::{Course, Parts, Rules, Supervisor};
use crate::step::Step;
use crate::store::{self, Home, RECORD_VERSION, Record, SessionDir, SpendSoFar, StoreError};
use crate::{Error, Plan, Request, Runner, Summary, boxes, generated, runner};

/// Claude Code turns to its fallback model after this many overloads.
const OVERLOADS_BEFORE_FALLBACK_MODEL: u32 = 3;

/// Plans an attempt, and checks what only making its gateway would show.
pub(crate) fn check(runner: &Runner, request: &Request, step: Step) -> Result<Plan, Error> {
    let plan = Plan::new(runner, request, step, None)?;
    let mut gateway = plan.launch.gateway.clone();
    if let Some(tape) = gateway.tape.take_if(|tape| tape.mode == TapeMode::Record) {
        tape.check_destination()?;
    }
    Gateway::new(gateway)?;
    Ok(plan)
}

/// A fallback that could never start is refused now, not at night when it is needed.
pub(crate) fn check_fallbacks(runner: &Runner, request: &Request) -> Result<(), Error> {
    let mut steps = (1..=request.fallbacks.len()).map(|index| Step::whole(request, index));
    steps.try_for_each(|step| check(runner, request, step).map(drop))
}

/// An attempt that is planned and has its directories.
struct Staged {
    plan: Plan,
    directory: SessionDir,
    home: Home,
    began: (Instant, Timestamp),
}

/// Starts an attempt, and hands the request back for the next.
pub(crate) async fn start(
    runner: Runner,
    mut request: Box<Request>,
    step: Step,
) -> (Box<Request>, Result<(Box<Supervisor>, Summary), Error>) {
    let stager = runner.clone();
    let (request, staged) = runner::blocking(move || {
        let staged = stage(&stager, &mut request, step).map(Box::new);
        (request, staged)
    })
    .await;
    let started = match staged {
        Ok(staged) => Box::pin(launch(&runner, &request, step, *staged)).await,
        Err(error) => Err(error),
    };
    (request, started)
}

fn stage(runner: &Runner, request: &mut Request, step: Step) -> Result<Staged, Error> {
    let began = (Instant::now(), Timestamp::now());
    // The directory comes first, so that the plan finds the store and can hide it.
    let directory = match request.directory.take() {
        Some(directory) => directory,
        None => runner
            .store()
            .create(request.name.as_deref().unwrap_or(step.profile(request).role()))?,
    };
    let config = boxes::private_directory(request, &directory, Slot::readable).join(store::CONFIG);
    store::create_private_dir(&config)?;
    let mut plan = Plan::new(runner, request, step, Some(&config))?;
    if step.index == 0 {
        check_fallbacks(runner, request)?;
    }
    let Preparation { turn, skills, resumed, gateway, .. } = &mut plan.launch;
    let home = resumed.as_ref().map_or_else(|| Home::fresh(&directory), Home::resumed)?;
    skills.copy()?;
    write_prompts(&directory, &request.prompt, &turn.system_prompt)?;
    if !request.is_replay() {
        gateway.store = Some(Arc::new(SpendFile(directory.path().join(store::SPEND))));
    }
    Ok(Staged { plan, directory, home, began })
}

async fn launch(
    runner: &Runner,
    request: &Request,
    step: Step,
    staged: Staged,
) -> Result<(Box<Supervisor>, Summary), Error> {
    let Staged { plan, directory, home, began: (began, started_at) } = staged;
    let mut summary = Summary::new(directory.id(), &plan);
    let Preparation {
        backend,
        mut turn,
        mut environment,
        gateway,
        host_tools,
        schema,
        resumed,
        unpacked,
        loan,
        ..
    } = plan.launch;
    let agent = *backend.descriptor();

    if let Some(unpacked) = unpacked {
        let (variable, files) = unpacked.fill(runner, &plan.installation).await?;
        environment.set(variable, files);
    }
    let mut variables = plan.policy.environment().clone();
    variables.extend(environment.iter());

    let servers = host_tools.servers(directory.path())?;
    let private = boxes::private_directory(request, &directory, Slot::writable);
    let home_path = if request.slot.is_some() { private.join(store::HOME) } else { home.path() };
    store::create_private_dir(&home_path)?;
    let mut setup = enclosure::setup(runner, directory.path(), &private, &home_path)?;
    setup = request.slot.iter().cloned().fold(setup, Setup::slot);
    setup = setup.agent(agent.executable, plan.installation.readable.clone());
    let (mut enclosure, mut entrance) =
        Enclosure::open(plan.policy, setup, gateway, servers.len()).await?;
    summary.not_held = entrance.declaration().not_held();
    summary.not_held.extend(plan.route.not_held());
    turn.home = entrance.home().to_owned();
    if let Some(loan) = &loan {
        loan.point_to(&home_path, &turn.home, &mut environment)?;
        // Until the agent reports it, the cost is unknown.
        let spend = SpendSoFar { cost_usd: None, ..SpendSoFar::default() };
        store::write_json(&directory.path().join(store::SPEND), &spend)?;
    }
    enclosure.loan = loan;
    enclosure.address_model(&entrance, &mut turn.endpoint);
    let probe = Probe {
        enclosure: &enclosure,
        entrance: &entrance,
        environment: &variables,
        timeout: plan.limits.timeout,
    };
    let failure = try_servers(&*backend, probe, &mut turn).await;
    if summary.placement == Placement::Sbx {
        boxes::readdress(&mut turn.mcp_servers, entrance.sandbox().supervisor_host());
    }
    for server in servers {
        let name = server.name().to_owned();
        turn.mcp_tools.insert(name.clone(), server.tools().into_iter().map(|it| it.name).collect());
        turn.mcp_servers.insert(name, enclosure.serve(&mut entrance, server, &mut environment)?);
    }
    variables.extend(environment.iter());
    turn.mcp_variables = (turn.mcp_servers.values().flat_map(McpServer::referenced_variables))
        .filter_map(|name| Some((name.to_owned(), variables.get(name)?.to_str()?.to_owned())))
        .collect();

    let Launch { args, env, files } = backend
        .launch(&turn)
        .map_err(|option| Error::Unsupported { title: agent.title, option })?;
    for (place, path, contents) in files {
        generated::write(
            &if place == Place::Home { home_path.clone() } else { turn.config.clone() },
            &path,
            &contents,
        )?;
    }
    let transcript = store::create_private_file(&directory.path().join(store::TRANSCRIPT))?;
    let stderr = store::create_private_file(&directory.path().join(store::STDERR))?;
    let earlier = home.totals()?;
    let installation =
        entrance.sandbox().own_agent().map_or(plan.installation, Installation::standalone);
    let command = entrance.command(&installation.program).args(installation.args).args(args);
    let command =
        command.envs(environment.iter()).envs(env).env(store::SESSION_VARIABLE, directory.path());
    let process = entrance
        .spawn(command.stdin(Stdio::Piped).stdout(Stdio::Piped).stderr(Stdio::File(stderr)))
        .await?;
    let pid = process.id();
    tracing::debug!(program = %installation.program.display(), pid, "started");

    let record = Record {
        version: RECORD_VERSION,
        id: directory.id().to_owned(),
        agent: agent.name.to_owned(),
        role: step.profile(request).role().to_owned(),
        model: turn.model.clone(),
        workdir: turn.workdir.clone(),
        work: request.work.clone(),
        started_at,
        home: home.owner_id(),
        placement: summary.placement,
        resumed_from: resumed.map(|session| session.record().id.clone()),
    };
    let rules = Rules {
        agent,
        lifetime: request.lifetime,
        tools: turn.tools.clone(),
        approvals: turn.approvals,
        schema,
        max_cost: step.max_cost,
    };
    let mut course = Course::new(rules, backend.driver(&turn), request.prompt.clone(), earlier);
    plan.notices.into_iter().for_each(|notice| course.notice(notice));
    let ledger = (!request.is_replay()).then(|| runner.store().ledger());
    // The agent never gets its prompt, and the session ends with a report like any other.
    failure.into_iter().for_each(|ending| course.stop(ending));
    let supervisor = Supervisor::new(Parts {
        course,
        began,
        timeout: plan.limits.timeout,
        idle_timeout: plan.limits.idle_timeout,
        process,
        transcript,
        enclosure,
        records: Records::begin(
            ledger,
            directory,
            home,
            record,
            pid,
            began,
            summary.not_held.clone(),
        )?,
        approver: request.approver.clone(),
        can_steer: agent.has(Feature::Steer),
        overloads_to_bear: if turn.fallback_model.is_some() {
            OVERLOADS_BEFORE_FALLBACK_MODEL
        } else {
            0
        },
    });
    Ok((Box::new(supervisor), summary))
}

/// Learns the tools of the turn's MCP servers where the agent needs that, and gives the ending if one does not start.
async fn try_servers(backend: &dyn Backend, probe: Probe<'_>, turn: &mut Turn) -> Option<Ending> {
    // To offer only some of a server's tools, a backend may need to know the others.
    if !backend.assistance().probe_servers && turn.tools.mcp_only.is_empty() {
        return None;
    }
    match probe.tools(&turn.mcp_servers).await {
        Ok(tools) => {
            turn.mcp_tools.extend(tools);
            None
        }
        Err(message) => {
            turn.mcp_servers.clear();
            Some(Ending::Failed { message })
        }
    }
}

fn write_prompts(
    directory: &SessionDir,
    prompt: &str,
    system_prompt: &SystemPrompt,
) -> Result<(), StoreError> {
    let texts = [(store::PROMPT, Some(prompt)), (store::SYSTEM_PROMPT, system_prompt.text())];
    for (name, text) in texts.into_iter().filter_map(|(name, text)| Some((name, text?))) {
        let path = directory.path().join(name);
        store::create_private_file(&path)?
            .write_all(text.as_bytes())
            .map_err(StoreError::at(&path))?;
    }
    Ok(())
}
