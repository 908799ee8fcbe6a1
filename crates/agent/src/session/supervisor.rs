//! The task that stays with one agent process: it moves bytes, keeps time, and ends the tree.

use std::io::{Read, Seek, SeekFrom};
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::Ordering;
use std::time::Duration;

use agentcore_gateway::{Happening, Stop};
use agentcore_sandbox::{Process, Signal};
use agentcore_types::{Ending, Report};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until, timeout};

use super::clock::{Clock, Expiry, Waiting};
use super::course::{Course, Phase};
use super::handle::Caller;
use super::lines::{LineCutter, MAX_LINE_BYTES};
use super::pipes::{Input, Output};
use super::verdict;
use crate::backend::{Decision, Permission};
use crate::enclosure::Enclosure;
use crate::records::Records;
use crate::request::Approver;
use crate::store;

/// How long an agent that was asked to leave may stay silent before it gets SIGTERM.
const LEAVE_GRACE: Duration = Duration::from_secs(2);
/// How long it then has before SIGKILL.
const TERMINATE_GRACE: Duration = Duration::from_secs(1);
/// How long output may still come once the tree is dead. Only a placement that holds no survivors needs it.
const DRAIN_GRACE: Duration = Duration::from_secs(1);
/// More reads than it takes to empty a full pipe, so that a survivor which keeps writing is not waited for.
const MAX_DRAIN_READS: usize = 16;
/// How long replies in flight get to report their usage.
const METER_GRACE: Duration = Duration::from_secs(5);
/// Events of the gateway's that are kept for a reader who is behind. The report has their sum.
const MAX_WAITING_EVENTS: usize = 1024;
/// An agent that does not read this much input gets no more, and is not listened to until it does.
const MAX_INPUT_BACKLOG: usize = 256 * 1024 * 1024;
const MAX_QUEUED_PROMPTS: usize = 64;
const STDERR_TAIL_BYTES: u64 = 2048;

pub(crate) struct Supervisor {
    course: Course,
    clock: Clock,
    process: Process,
    input: Input,
    output: Output,
    lines: LineCutter,
    enclosure: Enclosure,
    records: Records,
    approver: Option<Approver>,
    approvals: FuturesUnordered<BoxFuture<'static, (Permission, Decision)>>,
    farewell: Farewell,
    /// The last sign of real work. Once the agent has answered, only the model's traffic is one.
    last_work: Instant,
    was_ending: bool,
    can_steer: bool,
    /// Overloads to sit out, for an agent that answers them by turning to another model.
    overloads_to_bear: u32,
}

/// How far the ending of the process has come.
#[derive(Debug, Clone, Copy)]
enum Farewell {
    NotBegun,
    Asked(Instant),
    Terminated(Instant),
    Killed,
}

/// What a supervisor is made from.
pub(crate) struct Parts {
    pub(crate) course: Course,
    pub(crate) began: Instant,
    pub(crate) timeout: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) process: Process,
    pub(crate) transcript: std::fs::File,
    pub(crate) enclosure: Enclosure,
    pub(crate) records: Records,
    pub(crate) approver: Option<Approver>,
    pub(crate) can_steer: bool,
    pub(crate) overloads_to_bear: u32,
}

impl Supervisor {
    pub(crate) fn new(mut parts: Parts) -> Self {
        Self {
            course: parts.course,
            clock: Clock::new(parts.began, parts.timeout, parts.idle_timeout),
            input: Input::new(parts.process.stdin.take()),
            output: Output::new(parts.process.stdout.take(), parts.transcript),
            process: parts.process,
            lines: LineCutter::new(MAX_LINE_BYTES),
            enclosure: parts.enclosure,
            records: parts.records,
            approver: parts.approver,
            approvals: FuturesUnordered::new(),
            farewell: Farewell::NotBegun,
            last_work: parts.began,
            was_ending: false,
            can_steer: parts.can_steer,
            overloads_to_bear: parts.overloads_to_bear,
        }
    }

    pub(crate) fn can_steer(&self) -> bool {
        self.can_steer
    }

    /// Runs the session to its end. The report is not yet stored.
    pub(crate) async fn run(mut self: Box<Self>, caller: &mut Caller) -> (Report, Records) {
        caller.can_steer.store(self.can_steer, Ordering::Relaxed);
        self.course.out.events.splice(0..0, caller.undelivered.drain(..));
        let status = self.until_exit(caller).await;
        caller.time_used.add(self.clock.used(Instant::now()));
        // Boxed, because an idle session should not carry the state of its own ending.
        Box::pin(self.conclude(status, caller)).await
    }

    async fn until_exit(&mut self, caller: &mut Caller) -> Option<ExitStatus> {
        loop {
            self.pass_on();
            let deadline = self.deadline();
            let has_events = !self.course.out.events.is_empty();
            let backlog = self.input.backlog();
            let takes_commands =
                self.course.queued_prompts() < MAX_QUEUED_PROMPTS && backlog < MAX_INPUT_BACKLOG;
            tokio::select! {
                biased;
                () = caller.dropped.cancelled(), if !matches!(self.farewell, Farewell::Killed) => {
                    self.course.stop(Ending::Cancelled);
                    self.kill();
                }
                () = caller.cancelled.cancelled(), if !matches!(self.farewell, Farewell::Asked(_) | Farewell::Terminated(_) | Farewell::Killed) => {
                    self.course.stop(Ending::Cancelled);
                    self.farewell = Farewell::Asked(Instant::now());
                }
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => self.on_deadline(),
                Some(happening) = self.enclosure.happenings.recv() => self.on_happening(happening),
                Some(command) = caller.commands.recv(), if takes_commands => self.course.command(command),
                () = caller.closed.cancelled(), if !self.course.is_closed() && caller.commands.is_empty() => self.course.close(),
                Some((permission, decision)) = self.approvals.next() => self.course.decide(permission, decision),
                () = self.input.send(), if backlog > 0 => {}
                place = caller.batches.reserve(), if has_events => {
                    let capacity = self.course.out.events.len();
                    // A flood comes in batches of much the same size; a trickle should hold no memory.
                    let next = Vec::with_capacity(if capacity > 16 { capacity + capacity / 8 } else { 0 });
                    let events = std::mem::replace(&mut self.course.out.events, next);
                    place.into_iter().zip([events]).for_each(|(place, events)| place.send(events));
                }
                status = self.process.wait() => return status.ok(),
                () = self.output.receive(), if self.output.is_open() && !has_events && backlog < MAX_INPUT_BACKLOG => self.on_output(),
            }
        }
    }

    /// Hands on what the last step produced, and sets the clock by what is now awaited.
    fn pass_on(&mut self) {
        self.input.queue(std::mem::take(&mut self.course.out.input));
        if self.course.is_ending() {
            self.input.close_once_sent();
        }
        if !self.was_ending {
            (self.was_ending, self.last_work) = (self.course.is_ending(), Instant::now());
        }
        if self.course.phase() == Phase::Stopped && matches!(self.farewell, Farewell::NotBegun) {
            self.farewell = Farewell::Asked(Instant::now());
        }
        if !self.course.waits_for_caller() {
            self.approvals.clear();
        }
        if let Some(Approver(decide)) = &self.approver {
            for permission in self.course.to_ask.drain(..) {
                let (decide, asked) = (decide.clone(), permission.clone());
                // A callback that panics has approved nothing.
                let decision = AssertUnwindSafe(async move { decide(asked).await }).catch_unwind();
                self.approvals.push(
                    decision
                        .map(|decision| (permission, decision.unwrap_or(Decision::Deny)))
                        .boxed(),
                );
            }
        }
        let waiting = match (self.course.waits_for_caller(), self.course.out.events.is_empty()) {
            (true, _) => Waiting::Caller,
            (false, true) => Waiting::Agent,
            (false, false) => Waiting::Reader,
        };
        self.clock.wait_for(waiting, Instant::now());
    }

    fn deadline(&self) -> Option<Instant> {
        let limit = self.clock.next().map(|(_, at)| at);
        match self.farewell {
            // An agent that has answered may stay while it uses the model: background work can still amend its answer.
            Farewell::NotBegun if self.course.is_ending() && self.course.out.events.is_empty() => {
                limit.into_iter().chain([self.last_work + LEAVE_GRACE]).min()
            }
            Farewell::NotBegun => limit,
            Farewell::Asked(at) => Some(at + LEAVE_GRACE),
            Farewell::Terminated(at) => Some(at + TERMINATE_GRACE),
            Farewell::Killed => None,
        }
    }

    fn on_deadline(&mut self) {
        match (self.farewell, self.clock.next()) {
            (Farewell::Terminated(_), _) => self.kill(),
            _ if self.course.is_ending() => {
                self.process.signal(Signal::Terminate);
                self.farewell = Farewell::Terminated(Instant::now());
            }
            (_, Some((Expiry::Idle, _))) => {
                self.course.stop(Ending::Stalled { last_event: self.course.tally.last_event() });
            }
            _ => self.course.stop(Ending::Timeout),
        }
    }

    fn kill(&mut self) {
        self.process.kill();
        self.farewell = Farewell::Killed;
    }

    fn on_happening(&mut self, happening: Happening) {
        // A session that only knocks at closed doors is not at work.
        if !matches!(happening, Happening::Denied(_)) {
            self.last_work = Instant::now();
            self.clock.touch(self.last_work);
        }
        match happening {
            Happening::GaveUp(Stop::Upstream(error))
                if error.status == Some(529) && self.overloads_to_bear > 0 =>
            {
                self.overloads_to_bear -= 1;
            }
            Happening::GaveUp(stop) => self.course.stop(stop.ending()),
            _ if self.course.out.events.len() >= MAX_WAITING_EVENTS => {}
            happening => self.course.out.events.extend(happening.into_event()),
        }
    }

    fn on_output(&mut self) {
        self.clock.touch(Instant::now());
        if let Err(error) = self.output.record() {
            self.course.notice(format!("the transcript is cut short: {error}"));
        }
        let seen = self.course.out.events.len();
        self.lines.push(self.output.chunk(), |cut| self.course.read(cut));
        if !self.output.is_open() {
            self.lines.finish(|cut| self.course.read(cut));
        }
        self.course.digest(seen, || self.enclosure.traffic());
        if let Some(conversation) = self.course.tally.conversation.take()
            && let Err(error) = self.records.save_conversation(&conversation)
        {
            self.course.notice(format!("the session cannot be resumed: {error}"));
        }
    }

    async fn conclude(
        mut self: Box<Self>,
        status: Option<ExitStatus>,
        caller: &mut Caller,
    ) -> (Report, Records) {
        for _ in 0..MAX_DRAIN_READS {
            self.output.flush().await;
            if !self.output.is_open() || timeout(DRAIN_GRACE, self.output.receive()).await.is_err()
            {
                break;
            }
            self.on_output();
        }
        self.output.flush().await;
        if let Some(note) = self.records.stop_note() {
            self.course.stop(Ending::Cancelled);
            self.course.notice(note);
        }
        if let Some(breach) = self.process.breach() {
            self.course.stop(Ending::Failed { message: breach.to_string() });
        }

        let Self { mut course, enclosure, records, .. } = *self;
        let grace = if course.phase() == Phase::Stopped && caller.has_given_up() {
            Duration::ZERO
        } else {
            METER_GRACE
        };
        let (traffic, last_happenings) = enclosure.close(grace).await;
        course.out.events.extend(last_happenings.into_iter().filter_map(Happening::into_event));
        traffic.notices.iter().for_each(|notice| course.tally.notice(notice));
        let stderr = || tail(&records.path().join(store::STDERR)).unwrap_or_default();
        let answer = course.last_word(&traffic, |wire| verdict::of_exit(status, &stderr(), wire));

        let mut report = records.report(answer.ending);
        let spent = course.spent(&traffic);
        report.model =
            traffic.main_model().map(Into::into).or(course.tally.model.take()).or(report.model);
        report.text = answer.text;
        report.output = answer.output;
        report.turns = [traffic.turns, traffic.replies, course.tally.turns]
            .into_iter()
            .find(|turns| *turns > 0)
            .unwrap_or(0);
        (report.usage, report.cost_usd) = (spent.usage, spent.cost);
        report.cost_estimated = traffic.estimated;
        report.agent_cost_usd = course.tally.spent().cost;
        report.denied = traffic.denials;
        report.notices.append(&mut course.tally.notices);
        report.notices.extend(
            course
                .tally
                .total()
                .and_then(|total| records.save_totals(total).err())
                .map(|error| error.to_string()),
        );
        caller.undelivered = course.out.events;
        (report, records)
    }
}

/// The last of a file, as text.
fn tail(path: &Path) -> std::io::Result<String> {
    let (mut file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(STDERR_TAIL_BYTES)))?;
    file.take(STDERR_TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
