//! `agentcore review`: a change, read by agents and checked by code.

mod args;
mod triage;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use agentcore::review::eval::Evaluation;
use agentcore::review::{self, Format, Report, Round, Severity};
use clap::{Args, Subcommand};

use self::args::{ChangeArgs, ReviewerArgs};
use crate::failure::{Failure, Outcome};
use crate::render::style::{FAINT, WARN};
use crate::render::text::{self, inert};

/// Some part of the change could not be reviewed.
const INCOMPLETE: u8 = 5;
const CANCELLED: u8 = 130;

#[derive(Debug, Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Review {
    #[command(subcommand)]
    step: Option<Step>,
    #[command(flatten)]
    pass: Pass,
}

#[derive(Debug, Subcommand)]
enum Step {
    /// Decide what becomes of each finding of a review
    Triage(triage::Triage),
    /// Check whether an earlier review's findings are fixed in the revised change
    Verify(Pass),
    /// Score precision and recall against a folder of changes with known issues
    Eval(Eval),
}

#[derive(Debug, Args)]
struct Pass {
    #[command(flatten)]
    change: ChangeArgs,
    /// text, json, markdown, sarif or github
    #[arg(long, value_name = "FORMAT", default_value = "text", help_heading = "Result")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format", help_heading = "Result")]
    json: bool,
    /// Exit 1 for a finding at or above this: info, low, medium or high
    #[arg(long, value_name = "SEVERITY", help_heading = "Result")]
    fail_on: Option<Severity>,
    /// An earlier review's directory, whose findings are left out; for `verify`, the one to check [default there: the latest]
    #[arg(long, value_name = "DIR", help_heading = "Result")]
    previous: Option<PathBuf>,
    /// Where to keep this review [default: in the state directory]
    #[arg(long, value_name = "DIR", help_heading = "Result")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reviewer: ReviewerArgs,
}

#[derive(Debug, Args)]
struct Eval {
    /// Has a folder for each change
    cases: PathBuf,
    /// Where to keep the reviews; those that are there are resumed
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    reviewer: ReviewerArgs,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Review,
    Verify,
}

impl Review {
    pub(crate) async fn run(self) -> Outcome {
        match self.step {
            None => self.pass.run(Purpose::Review).await,
            Some(Step::Verify(pass)) => pass.run(Purpose::Verify).await,
            Some(Step::Triage(triage)) => triage.run().await,
            Some(Step::Eval(Eval { cases, out, reviewer })) => {
                let evaluation = Evaluation::run(&reviewer.build().await?.0, &cases, &out).await?;
                write!(io::stdout(), "{}", inert(&evaluation.to_string()))?;
                let is_whole = evaluation.cases.iter().all(|case| case.problem.is_none());
                Ok(ExitCode::from(if is_whole { 0 } else { INCOMPLETE }))
            }
        }
    }
}

impl Pass {
    async fn run(self, purpose: Purpose) -> Outcome {
        let (shelf, notes) = (self.reviewer.shelf()?, self.reviewer.notes()?);
        let own_files = self.out.iter().chain(&self.previous).cloned();
        let change = self.change.read(&self.reviewer, own_files)?;
        let (reviewer, identity) = self.reviewer.build().await?;
        let mut reviewer = reviewer.notes(&notes);
        let format = if self.json { Format::Json } else { self.format };

        let earlier = match (purpose, self.previous) {
            (Purpose::Verify, previous) => {
                Some(previous.or_else(|| shelf.latest()).ok_or_else(no_review)?)
            }
            (Purpose::Review, None) => None,
            (Purpose::Review, Some(previous)) => {
                reviewer = reviewer.previous(&Report::load(&previous)?);
                None
            }
        };
        let dir =
            self.out.unwrap_or_else(|| shelf.dir_for(&change, &format!("{identity} {earlier:?}")));
        anstream::eprintln!("{FAINT}review in {}{FAINT:#}", inert(&dir.to_string_lossy()));
        let (rendered, status) = match earlier {
            None => {
                let report = reviewer.review(change, &dir).await?;
                (report.render(format), report.exit_code(self.fail_on))
            }
            Some(earlier) => {
                let round = reviewer.verify(&earlier, change, &dir).await?;
                if let Round::Reviewed { because, .. } = &round {
                    anstream::eprintln!(
                        "{WARN}notice:{WARN:#} this is a full review: {}",
                        inert(because)
                    );
                }
                (round.render(format), round.exit_code(self.fail_on))
            }
        };
        print(&rendered, format).map_err(|error| Failure::from(error).with_status(INCOMPLETE))?;
        if let Err(error) = shelf.prune() {
            anstream::eprintln!(
                "{WARN}notice:{WARN:#} an old review is left: {}",
                inert(&error.to_string())
            );
        }
        Ok(ExitCode::from(status))
    }
}

fn no_review() -> Failure {
    Failure::new(
        "this project has no finished review",
        "run `agentcore review`, or name a review's directory",
    )
}

fn print(rendered: &str, format: Format) -> io::Result<()> {
    match format {
        // It has styles, and the library has made inert all the text between them.
        Format::Text => write!(anstream::stdout(), "{rendered}"),
        Format::Markdown => write!(io::stdout(), "{}", inert(rendered)),
        // In JSON such characters stand only in strings, where an escape keeps their value.
        _ => {
            let mut escaped = String::with_capacity(rendered.len());
            for c in rendered.chars() {
                match text::is_active(c) {
                    true => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
                    false => escaped.push(c),
                }
            }
            write!(io::stdout(), "{escaped}")
        }
    }
}

impl From<review::Error> for Failure {
    fn from(error: review::Error) -> Self {
        let failure = Self::of(&error, error.remedy());
        match error {
            review::Error::Brief(_) | review::Error::Unanswered(_) => {
                failure.with_status(INCOMPLETE)
            }
            review::Error::Cancelled => failure.with_status(CANCELLED),
            _ => failure,
        }
    }
}
