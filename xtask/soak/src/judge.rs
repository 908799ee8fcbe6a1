//! Holds each session to the promise of one truthful ending.

use std::collections::BTreeMap;
use std::fs;

use agentcore_agent::store::{State, Store, StoredSession};
use agentcore_testkit::Reply;
use agentcore_types::{Ending, Report};
use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use crate::plan::{Blow, Conduct, Plan};
use crate::session::{Course, Ran, Seen, Told};

const NO_SPACE: &str = "No space left on device";

#[derive(Default)]
pub(crate) struct Judge {
    counts: BTreeMap<String, usize>,
    broken: Vec<String>,
    /// For each session that began, the endings that its one line in the ledger may have.
    owed: BTreeMap<String, Vec<&'static str>>,
    /// Sessions that met a full disk, whose directories upkeep may still need.
    kept: Vec<StoredSession>,
}

impl Judge {
    pub(crate) fn session(&mut self, seen: Seen) {
        let Seen { plan, disk_was_full, course } = seen;
        self.count(format!("agent: {:?}", plan.conduct));
        self.count(format!("blow: {:?}", plan.blow));
        if disk_was_full {
            self.count("disk: full at some time");
        }
        match course {
            Course::Abandoned => self.count("ending: start abandoned"),
            Course::Refused(why) if disk_was_full && why.contains(NO_SPACE) => {
                self.count("ending: start refused for want of space");
            }
            Course::Refused(why) => self.broken.push(format!("{plan:?}: refused: {why}")),
            Course::Ran(ran) => {
                let verdict = self.ran(plan, disk_was_full, *ran);
                self.broken.extend(verdict.err().map(|error| format!("{plan:?}: {error}")));
            }
        }
    }

    fn ran(&mut self, plan: Plan, disk_was_full: bool, ran: Ran) -> Result<()> {
        let Ran { told, stored, state } = ran;
        let told_ending = told.as_ref().map(|told| told.report.ending.name());
        self.count(format!("ending: {}", told_ending.unwrap_or(state.name())));
        let mut endings: Vec<_> = told_ending.into_iter().chain([state.name()]).collect();
        if matches!(state, State::Interrupted { .. }) {
            self.count("disk: no room for result.json");
            if told.is_none() {
                endings.extend(possible_endings(plan));
            }
        }
        self.owed.insert(stored.record().id.clone(), endings);
        match disk_was_full {
            true => self.kept.push(stored),
            false => fs::remove_dir_all(stored.path())?,
        }

        if let Some(Told { settled, report }) = &told {
            let expected = if plan.is_warm { vec![report.ending.clone()] } else { Vec::new() };
            ensure!(*settled == expected, "it settled as {settled:?}, and {}", report.ending);
            is_truthful(plan, report)?;
        }
        match (state, told.map(|told| told.report)) {
            (State::Finished(stored), Some(told)) => {
                ensure!(*stored == told, "result.json has {stored:?}, and the report {told:?}");
            }
            (State::Finished(stored), None) => is_truthful(plan, &stored)?,
            (State::Interrupted { .. }, told) if disk_was_full => {
                let admits = |report: Report| report.notices.iter().any(|it| it.contains(NO_SPACE));
                ensure!(told.is_none_or(admits), "the report hides that it was not stored");
            }
            (state, _) => bail!("it is {} after its end", state.name()),
        }
        Ok(())
    }

    /// Checks the ledger and empties the store. Gives the counts, and each promise that was broken.
    pub(crate) fn conclude(
        mut self,
        store: &Store,
    ) -> Result<(BTreeMap<String, usize>, Vec<String>)> {
        let lines = store.ledger().read_since(Timestamp::MIN)?.len();
        store.account_for_interrupted()?;
        let entries = store.ledger().read_since(Timestamp::MIN)?;
        self.counts.insert("ledger: lines".into(), entries.len());
        self.counts.insert("ledger: of those, entered later".into(), entries.len() - lines);
        for entry in entries {
            let endings = self.owed.remove(&entry.session).unwrap_or_default();
            if !endings.contains(&&*entry.ending) {
                let (id, ending) = (entry.session, entry.ending);
                self.broken.push(format!("{id}: the ledger has {ending}, not one of {endings:?}"));
            }
        }
        self.broken.extend(self.owed.keys().map(|id| format!("{id}: the ledger lacks it")));

        self.kept.iter().try_for_each(|session| fs::remove_dir_all(session.path()))?;
        store.ledger().trim_before(Timestamp::MAX)?;
        Ok((self.counts, self.broken))
    }

    fn count(&mut self, what: impl Into<String>) {
        *self.counts.entry(what.into()).or_default() += 1;
    }
}

fn is_truthful(plan: Plan, report: &Report) -> Result<()> {
    let possible = possible_endings(plan);
    ensure!(possible.contains(&report.ending.name()), "{}, not {possible:?}", report.ending);
    if report.ending == Ending::Completed {
        ensure!(report.text == plan.prompt(), "it has another's answer: {:?}", report.text);
        let is_metered = report.usage.output >= Reply::DEFAULT_USAGE.output
            && report.cost_usd.is_some_and(|cost| cost.nanos() > 0);
        ensure!(is_metered, "its reply was not charged: {:?}", report.usage);
    }
    Ok(())
}

/// A blow may come too late to matter.
fn possible_endings(plan: Plan) -> Vec<&'static str> {
    let own: &[_] = match plan.conduct {
        conduct if conduct.can_complete() => &["completed"],
        Conduct::Lies | Conduct::BreaksOff => &["failed"],
        Conduct::Dies => &["crashed"],
        _ => &[],
    };
    let dealt: &[_] = match plan.blow {
        Blow::None => &[],
        // After a cut stream, the wire's failure is the ending.
        Blow::Sigkill if plan.conduct == Conduct::Retries => &["crashed", "failed"],
        Blow::Sigkill => &["crashed"],
        _ => &["cancelled"],
    };
    [own, dealt].concat()
}
