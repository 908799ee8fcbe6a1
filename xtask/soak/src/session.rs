//! Runs one session by its plan, and notes all that can be seen of its end.

use std::sync::Arc;
use std::time::Duration;

use agentcore_agent::store::{State, StoredSession};
use agentcore_agent::{Control, Session};
use agentcore_procs::{Identity, Record};
use agentcore_types::{Ending, Event, Report};
use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::plan::{Blow, Plan};
use crate::stage::Stage;

/// No session of the soak takes nearly as long, even on a loaded host.
const PATIENCE: Duration = Duration::from_secs(180);

pub(crate) struct Seen {
    pub(crate) plan: Plan,
    pub(crate) disk_was_full: bool,
    pub(crate) course: Course,
}

pub(crate) enum Course {
    Refused(String),
    Abandoned,
    Ran(Box<Ran>),
}

pub(crate) struct Ran {
    /// `None` if the handle was dropped.
    pub(crate) told: Option<Told>,
    pub(crate) stored: StoredSession,
    pub(crate) state: State,
}

/// What the caller got.
pub(crate) struct Told {
    /// The ending of each [`Event::Settled`].
    pub(crate) settled: Vec<Ending>,
    pub(crate) report: Report,
}

pub(crate) async fn run(stage: Arc<Stage>, plan: Plan) -> Result<Seen> {
    let was_full = stage.disk.watch();
    let course = timeout(PATIENCE, follow(&stage, plan)).await.context("it never ended");
    let course = course.flatten().with_context(|| format!("{plan:?}"))?;
    if matches!(course, Course::Refused(_)) {
        // Refusals are quick, and one spell would use up all the plans.
        stage.disk.has_room().await;
    }
    Ok(Seen { plan, disk_was_full: was_full(), course })
}

async fn follow(stage: &Stage, plan: Plan) -> Result<Course> {
    let mut request = stage.rig.request(&plan.prompt());
    request.profile.price = Some("3,15".parse()?);
    let starting = stage.runner.start(if plan.is_warm { request.keep_warm() } else { request });
    let patience = if plan.blow == Blow::AbandonStart { plan.delay } else { PATIENCE };
    let session = match timeout(patience, starting).await {
        Ok(Ok(session)) => session,
        Ok(Err(error)) => return Ok(Course::Refused(error.to_string())),
        Err(_) => return Ok(Course::Abandoned),
    };
    let stored = StoredSession::open(stage.runner.store().sessions_dir().join(session.id()))?;
    let attending = attend(session, &stored, plan);
    let told = match plan.fills_disk {
        true => stage.disk.full_during(attending).await??,
        false => attending.await?,
    };
    // After a dropped handle, only the directory's lock shows when the supervisor is done.
    let holder = stored.clone();
    tokio::task::spawn_blocking(move || holder.hold().map(drop)).await??;
    Ok(Course::Ran(Ran { told, state: stored.state()?, stored }.into()))
}

/// Reads the events, and deals the blow meanwhile.
async fn attend(mut session: Session, stored: &StoredSession, plan: Plan) -> Result<Option<Told>> {
    let (control, begun, mut settled) = (session.control().clone(), Notify::new(), Vec::new());
    control.close();
    let reading = async {
        while let Some(event) = session.next().await {
            begun.notify_one();
            if let Event::Settled { ending, .. } = event {
                settled.push(ending);
            }
        }
        begun.notify_one();
    };
    let moment = async {
        if plan.waits_for_event {
            begun.notified().await;
        }
        sleep(plan.delay).await;
    };
    match plan.blow {
        Blow::None => reading.await,
        Blow::AbandonStart => return Ok(None),
        Blow::DropHandle => {
            tokio::select! { () = reading => {}, () = moment => {} }
            return Ok(None);
        }
        blow => {
            let striking = async {
                moment.await;
                strike(blow, &control, stored).await
            };
            tokio::try_join!(striking, futures::FutureExt::map(reading, Ok))?;
        }
    }
    Ok(Some(Told { settled, report: session.finish().await }))
}

async fn strike(blow: Blow, control: &Control, stored: &StoredSession) -> Result<()> {
    match blow {
        Blow::Stop => drop(stored.stop("stopped by the soak").await?),
        Blow::Sigkill => {
            // The record goes when the agent has ended, which it may also do at this moment.
            let agent = Record::read(&stored.path().join("agent.pid")).ok();
            let pid =
                agent.filter(Identity::is_running).and_then(|it| Pid::from_raw(it.pid() as i32));
            let _ = pid.map(|pid| kill_process(pid, Signal::KILL));
        }
        _ => control.cancel(),
    }
    Ok(())
}
