//! `agentcore sessions` and `agentcore kill`: past and running sessions.

use std::process::ExitCode;
use std::time::Duration;

use agentcore::agent::Runner;
use agentcore::agent::store::{Pruning, State, Store, StoreError, StoredSession};
use agentcore::types::duration;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::failure::Outcome;
use crate::render::text::{brief, count, inert};
use crate::render::{self, progress, table};

#[derive(Debug, Args)]
pub(crate) struct Sessions {
    #[command(subcommand)]
    action: Option<Action>,
    /// List only this many of the newest [default: 20; with --json, all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Print one JSON object for each line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Remove old sessions; `cost` keeps their spend
    Prune {
        /// Only those that began longer ago than this
        #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "30d")]
        older_than: Duration,
        /// All of them, however young
        #[arg(long, conflicts_with = "older_than")]
        all: bool,
        /// Say what would be removed, and remove nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl Sessions {
    pub(crate) fn run(self) -> Outcome {
        let runner = Runner::from_env()?;
        let Some(Action::Prune { older_than, all, dry_run }) = self.action else {
            return self.list(runner.store());
        };
        let cutoff = if all {
            Timestamp::MAX
        } else {
            Timestamp::now().checked_sub(older_than).unwrap_or(Timestamp::MIN)
        };
        let pruned = runner
            .store()
            .prune(cutoff, if dry_run { Pruning::DryRun } else { Pruning::Remove })?;
        if !dry_run {
            agentcore::task::prune_caches(runner.store(), cutoff)?;
            agentcore::worker::prune_histories(runner.store(), cutoff)?;
        }
        if self.json {
            render::print_json(&pruned)?;
        } else {
            let kept =
                pruned.kept.iter().map(|(id, reason)| format!("kept {id}: {}\n", inert(reason)));
            let verb = if dry_run { "would remove" } else { "removed" };
            render::print(&format!(
                "{}{verb} {}",
                kept.collect::<String>(),
                count(pruned.removed.len() as u64, "session")
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn list(&self, store: &Store) -> Outcome {
        let ids = store.ids()?;
        let limit = self.limit.unwrap_or(if self.json { usize::MAX } else { 20 });
        let mut sessions = Vec::new();
        for id in &ids[ids.len().saturating_sub(limit)..] {
            // One damaged directory must not hide the others.
            match store.open(id).and_then(|session| Ok((session.state()?, session))) {
                Ok(found) => sessions.push(found),
                Err(error) => {
                    anstream::eprintln!("skipped {}: {}", inert(id), inert(&error.to_string()))
                }
            }
        }
        sessions.sort_by_key(|(_, session)| session.record().started_at);
        if self.json {
            sessions
                .iter()
                .try_for_each(|(state, session)| render::print_json(&to_json(session, state)))?;
        } else if sessions.is_empty() {
            render::print("no sessions yet")?;
        } else {
            let rows = sessions.iter().map(|(state, session)| row(session, state));
            render::print(&table::render(["ID", "STATE", "TURNS", "COST", "PROMPT"], rows))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(session: &StoredSession, state: &State) -> [String; 5] {
    let spend = state.spend();
    let prompt = brief(&session.prompt().unwrap_or_default(), 50);
    [
        session.record().id.clone(),
        state.name().into(),
        spend.turns.to_string(),
        progress::cost(spend.cost_usd),
        prompt,
    ]
}

/// A finished session's report; for any other, its record and its spend so far. Either has `state`.
pub(super) fn to_json(session: &StoredSession, state: &State) -> Value {
    let (mut value, name) = match state {
        State::Finished(report) => (json!(report), "finished"),
        unfinished => (json!(session.record()), unfinished.name()),
    };
    let spend = state.spend();
    (value["state"], value["directory"]) = (json!(name), json!(session.path().to_string_lossy()));
    (value["turns"], value["cost_usd"], value["usage"]) =
        (json!(spend.turns), json!(spend.cost_usd), json!(spend.usage));
    value
}

#[derive(Debug, Args)]
pub(crate) struct Kill {
    /// The session: its id, or enough of the start or the end to tell it
    #[arg(required_unless_present = "orphans")]
    id: Option<String>,
    /// Stop whatever is left of sessions whose supervisor has died
    #[arg(long, conflicts_with = "id")]
    orphans: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Kill {
    pub(crate) async fn run(self) -> Outcome {
        let runner = Runner::from_env()?;
        let (value, line) = match &self.id {
            Some(id) => stop(runner.store().open(id)?).await?,
            None => {
                let stopped = runner.stop_orphans().await?;
                let line =
                    format!("stopped what was left of {}", count(stopped.len() as u64, "session"));
                (json!({"stopped": stopped}), line)
            }
        };
        if self.json { render::print_json(&value) } else { render::print(&line) }?;
        Ok(ExitCode::SUCCESS)
    }
}

async fn stop(session: StoredSession) -> Result<(Value, String), StoreError> {
    let session = session.last_attempt()?;
    let state = session.stop("it was stopped with `agentcore kill`").await?;
    Ok((to_json(&session, &state), format!("{}: {}", session.record().id, state.name())))
}
