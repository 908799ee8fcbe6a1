//! `agentcore cost`: what sessions have cost.

use std::process::ExitCode;

use agentcore::agent::Runner;
use agentcore::agent::store::StoreError;
use agentcore::ops::{GroupBy, Spend};
use agentcore::types::duration;
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde_json::json;

use crate::failure::Outcome;
use crate::render::{self, table, text};

#[derive(Debug, Args)]
pub(crate) struct Cost {
    /// What to sum by
    #[arg(long, value_enum, ignore_case = true, default_value = "day")]
    by: Grouping,
    /// From this local date (2027-01-31), or for this long (7d) [default: ever]
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<Timestamp>,
    /// Print one JSON object for each line
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Grouping {
    Day,
    Agent,
    Model,
    Profile,
    Work,
}

fn since(text: &str) -> Result<Timestamp, String> {
    let date = text
        .parse::<Date>()
        .and_then(|date| date.to_zoned_datetime(TimeZone::system()))
        .map(|start| start.timestamp());
    let ago = || {
        duration::parse(text)
            .map(|length| Timestamp::now().checked_sub(length).unwrap_or(Timestamp::MIN))
    };
    date.or_else(|_| ago())
        .map_err(|_| "expected a date such as 2027-01-31, or a length of time such as 7d".into())
}

impl Cost {
    pub(crate) fn run(self) -> Outcome {
        let runner = Runner::from_env()?;
        let (label, group) = match self.by {
            Grouping::Day => ("day", GroupBy::Day(TimeZone::system())),
            Grouping::Agent => ("agent", GroupBy::Agent),
            Grouping::Model => ("model", GroupBy::Model),
            Grouping::Profile => ("profile", GroupBy::Role),
            Grouping::Work => ("work", GroupBy::Work),
        };
        for session in runner.store().account_for_interrupted()? {
            let notice = format!("the spend of {} may be missing: {session}", session.id);
            render::tell(&text::inert(&notice));
        }
        let sums = runner
            .store()
            .ledger()
            .spend_by(self.since.unwrap_or(Timestamp::MIN), &group)
            .map_err(StoreError::from)?;
        if self.json {
            for (key, spend) in &sums {
                let mut line = json!(spend);
                line[label] = json!(key);
                render::print_json(&line)?;
            }
            return Ok(ExitCode::SUCCESS);
        }
        let mut total = Spend::default();
        for spend in sums.values() {
            (total.sessions, total.unknown) =
                (total.sessions + spend.sessions, total.unknown + spend.unknown);
            (total.cost_usd, total.usage) =
                (total.cost_usd + spend.cost_usd, total.usage + spend.usage);
        }
        let rows = sums.iter().map(|(key, spend)| row(key, spend)).chain([row("total", &total)]);
        render::print(&table::render([&label.to_uppercase(), "SESSIONS", "TOKENS", "COST"], rows))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn row(key: &str, spend: &Spend) -> [String; 4] {
    let unknown = if spend.unknown > 0 {
        format!(" + {} of unknown cost", spend.unknown)
    } else {
        String::new()
    };
    let key = if key.is_empty() { "(none)" } else { key };
    [
        key.into(),
        spend.sessions.to_string(),
        spend.usage.total().to_string(),
        format!("{}{unknown}", spend.cost_usd),
    ]
}
