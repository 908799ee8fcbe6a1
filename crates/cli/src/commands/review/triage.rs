//! `agentcore review triage`: a decision for each finding, one at a time or from a script.

use std::path::PathBuf;
use std::process::ExitCode;

use agentcore::review::{self, Format, Reviewer, WordOverlap};
use clap::{Args, Subcommand};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::args::ReviewerArgs;
use crate::failure::{Failure, Outcome};
use crate::render::style::HINT;
use crate::render::{self, text};
use crate::signals::StopSignals;

#[derive(Debug, Args)]
pub(super) struct Triage {
    /// Without one, each undecided finding is shown and a decision is read from standard input
    #[command(subcommand)]
    action: Option<Action>,
    /// The review's directory [default: the project's latest]
    #[arg(long, value_name = "DIR", global = true)]
    review: Option<PathBuf>,
    #[command(flatten)]
    reviewer: ReviewerArgs,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Show the findings that are undecided
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Mark a finding for publishing
    Select {
        /// The finding
        id: String,
        /// Your own words, to publish in place of the finding's
        comment: Option<String>,
    },
    /// Turn a finding down, and teach later reviews why
    Dismiss {
        /// The finding
        id: String,
        /// Why
        reason: String,
    },
    /// Leave a finding out this time
    Defer {
        /// The finding
        id: String,
    },
    /// Put a question to the session that made a finding
    Ask {
        /// The finding
        id: String,
        /// The question
        question: String,
    },
    /// Print the report of the selected findings
    Publish {
        /// text, json, markdown, sarif or github
        #[arg(long, value_name = "FORMAT", default_value = "text")]
        format: Format,
    },
}

struct Desk {
    triage: review::Triage,
    args: ReviewerArgs,
    /// Made for the first question, so that other decisions need no agent.
    reviewer: Option<Reviewer>,
}

impl Triage {
    pub(super) async fn run(self) -> Outcome {
        let dir = self.review.or(self.reviewer.shelf()?.latest()).ok_or_else(super::no_review)?;
        let triage = review::Triage::open(&dir)?.with_notes(self.reviewer.notes()?);
        let mut desk = Desk { triage, args: self.reviewer, reviewer: None };
        match self.action {
            Some(action) => desk.act(action).await.map(|()| ExitCode::SUCCESS),
            None => desk.go_through().await,
        }
    }
}

impl Desk {
    async fn act(&mut self, action: Action) -> Result<(), Failure> {
        match action {
            Action::List { json: true } => {
                render::print_json(&self.triage.undecided().collect::<Vec<_>>())?
            }
            Action::List { json: false } => self
                .triage
                .undecided()
                .try_for_each(|finding| render::print(&finding.to_terminal()))?,
            Action::Select { id, comment } => self.triage.select(&id, comment.as_deref())?,
            Action::Defer { id } => self.triage.defer(&id)?,
            Action::Dismiss { id, reason } => {
                self.triage.dismiss(&id, &reason)?;
                self.args.notes()?.consolidate(&WordOverlap)?;
            }
            Action::Ask { id, question } => {
                let reviewer = match &mut self.reviewer {
                    Some(reviewer) => reviewer,
                    none => {
                        none.insert(self.args.clone().build().await?.0.notes(&self.args.notes()?))
                    }
                };
                render::print(&text::inert(&self.triage.ask(reviewer, &id, &question).await?))?;
            }
            Action::Publish { format } => {
                super::print(&self.triage.selected().render(format), format)?
            }
        }
        Ok(())
    }

    async fn go_through(&mut self) -> Outcome {
        let (mut lines, mut signals) =
            (BufReader::new(tokio::io::stdin()).lines(), StopSignals::catch()?);
        let mut shown = String::new();
        loop {
            let Some(finding) = self.triage.undecided().next().cloned() else { break };
            if std::mem::replace(&mut shown, finding.id.clone()) != finding.id {
                render::print(&finding.to_terminal())?;
            }
            anstream::eprint!(
                "{HINT}s[elect] [COMMENT], d[ismiss] REASON, l[ater], a[sk] QUESTION, q[uit]:{HINT:#} "
            );
            let line = tokio::select! {
                line = lines.next_line() => line?.unwrap_or_else(|| "quit".into()),
                _ = signals.next() => return Ok(ExitCode::from(super::CANCELLED)),
            };
            let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
            let (id, rest) = (finding.id, rest.trim().to_owned());
            let action = match word.to_lowercase().as_str() {
                "s" | "select" => {
                    Action::Select { id, comment: Some(rest).filter(|text| !text.is_empty()) }
                }
                "d" | "dismiss" => Action::Dismiss { id, reason: rest },
                "l" | "later" | "defer" => Action::Defer { id },
                "a" | "ask" => Action::Ask { id, question: rest },
                "q" | "quit" => break,
                _ => continue,
            };
            if let Err(failure) = self.act(action).await {
                failure.report();
            }
        }
        let (selected, undecided) =
            (self.triage.selected().findings.len(), self.triage.undecided().count());
        anstream::eprintln!(
            "\n{selected} selected, {undecided} undecided; `agentcore review triage publish` prints the selected"
        );
        Ok(ExitCode::SUCCESS)
    }
}
