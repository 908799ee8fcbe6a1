//! `agentcore workspace`: checkouts of their own, replay and signing.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use agentcore::workspace::{
    Acquire, Progress, Provider, Released, ReplayRequest, ReplayState, Repo, Settings,
};
use agentcore::{Runner, task};
use clap::{ArgGroup, Args, Subcommand};
use serde::Serialize;

use crate::failure::{Failure, Outcome, failures_from};
use crate::render::text::inert;
use crate::render::{self, work};

failures_from!(agentcore::workspace::Error);

#[derive(Debug, Args)]
pub(crate) struct Workspace {
    #[command(subcommand)]
    action: Action,
    /// A directory of the repository
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    dir: PathBuf,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Make a git worktree or jj workspace, and print its directory
    New {
        /// Its name
        name: String,
        /// Where it starts [default: its branch if that exists, else your own commit]
        #[arg(long, value_name = "REV")]
        from: Option<String>,
        /// The branch or bookmark that its commits go on [default: agentcore/NAME]
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
    },
    /// List the repository's workspaces
    List,
    /// Print what has changed in a workspace since it was made
    Diff {
        /// The workspace
        name: String,
    },
    /// Commit a workspace's files on its branch, and print the commit
    Commit {
        /// The workspace
        name: String,
        /// The commit's message
        #[arg(long, short, value_name = "TEXT")]
        message: String,
    },
    /// Give a workspace up; work that no branch has is saved first
    Release {
        /// The workspace
        name: String,
    },
    /// Recover the work of runs that died, and free the checkouts kept for reuse
    Prune,
    /// Copy commits onto another base in a workspace, and print the last copy; a conflict exits 1
    Replay(Replay),
    /// Make signed copies of commits, and print the last; no branch moves
    Sign(Sign),
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("step").required(true))]
struct Replay {
    /// The workspace
    name: String,
    /// The parent of the first copy
    #[arg(long, value_name = "REV", group = "step", requires_all = ["old_base", "head"])]
    onto: Option<String>,
    /// The last commit that is not copied
    #[arg(long, value_name = "REV", requires = "onto")]
    old_base: Option<String>,
    /// The last commit that is
    #[arg(long, value_name = "REV", requires = "onto")]
    head: Option<String>,
    /// Take the resolution from the workspace's files, and go on
    #[arg(long = "continue", group = "step")]
    resume: bool,
    /// With --continue: take this file, named from the top, as it is (repeatable)
    #[arg(long, value_name = "PATH", conflicts_with_all = ["onto", "abort", "status"])]
    accept: Vec<PathBuf>,
    /// Discard the copies, and go back to where the workspace was
    #[arg(long, group = "step")]
    abort: bool,
    /// Say where the replay stands
    #[arg(long, group = "step")]
    status: bool,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("step").required(true))]
struct Sign {
    /// Your name for the operation; running it again signs only what is missing
    operation: String,
    /// The last commit that is not signed
    #[arg(long, value_name = "REV", group = "step", requires = "head")]
    base: Option<String>,
    /// The last commit that is
    #[arg(long, value_name = "REV", requires = "base")]
    head: Option<String>,
    /// Say how far the operation has come
    #[arg(long, group = "step")]
    status: bool,
    /// Delete the references that keep its commits
    #[arg(long, group = "step")]
    forget: bool,
}

#[derive(Clone, Copy)]
enum Output {
    Lines,
    Json,
}

impl Output {
    fn print(
        self,
        value: &impl Serialize,
        lines: impl IntoIterator<Item = String>,
    ) -> io::Result<()> {
        match self {
            Self::Json => render::print_json(value),
            Self::Lines => {
                lines.into_iter().try_for_each(|line| writeln!(io::stdout(), "{}", inert(&line)))
            }
        }
    }
}

impl Workspace {
    pub(crate) fn run(self) -> Outcome {
        let (runner, git) = (Runner::from_env()?, Settings::from_env());
        let repo = Repo::discover(&self.dir, &git)?;
        let worktrees = task::worktrees(runner.store(), &repo)?;
        let out = if self.json { Output::Json } else { Output::Lines };
        match self.action {
            Action::New { name, from, branch } => {
                let branch = branch.unwrap_or_else(|| format!("agentcore/{name}"));
                let request = from
                    .into_iter()
                    .fold(Acquire::new(name).branch(branch), |request, from| request.from(from));
                let made = worktrees.acquire(&request)?;
                out.print(made.info(), [work::path(&made.info().path)])?;
            }
            Action::List => {
                let all = worktrees.list()?;
                let lines = all.iter().map(|info| {
                    format!(
                        "{}\t{}\t{}",
                        info.name,
                        info.branch.as_deref().unwrap_or("-"),
                        work::path(&info.path)
                    )
                });
                out.print(&all, lines)?;
            }
            Action::Diff { name } if self.json => {
                render::print_json(&worktrees.open(&name)?.changes()?)?
            }
            Action::Diff { name } => {
                // In a pipe or a file it stays a patch that applies.
                let patch = worktrees.open(&name)?.diff()?.patch;
                match io::stdout().is_terminal() {
                    true => write!(io::stdout(), "{}", inert(&String::from_utf8_lossy(&patch)))?,
                    false => io::stdout().write_all(&patch)?,
                }
            }
            Action::Commit { name, message } => {
                let commit = worktrees.open(&name)?.commit(&message)?;
                if commit.is_none() {
                    anstream::eprintln!("there is nothing to commit");
                }
                out.print(
                    &serde_json::json!({ "commit": commit }),
                    commit.map(|id| id.to_string()),
                )?;
            }
            Action::Release { name } => {
                let released = worktrees.release(&name)?;
                out.print(&released, [whereabouts(&released)])?;
            }
            Action::Prune => {
                let task::Recovered { reports: recovered, unreadable, .. } =
                    task::recover(runner.store(), repo.root(), &git)?;
                for session in unreadable {
                    render::tell(&inert(&format!("skipped {}: {session}", session.id)));
                }
                let released = worktrees.prune()?;
                let kept = Vec::from_iter(worktrees.kept().iter().map(|dir| work::path(dir)));
                let lines = recovered.iter().flat_map(|report| {
                    let branch = report
                        .branch
                        .as_ref()
                        .map(|branch| format!("; its work is on {}", branch.name));
                    [format!("recovered {}{}", report.id, branch.unwrap_or_default())]
                        .into_iter()
                        .chain(report.notices.clone())
                });
                let all = serde_json::json!({ "recovered": recovered, "released": released, "kept": kept });
                let kept = kept.iter().map(|dir| {
                    format!(
                        "kept {dir}: no commit has its files; remove it when you are done with them"
                    )
                });
                out.print(&all, lines.chain(released.iter().map(whereabouts)).chain(kept))?;
            }
            Action::Replay(replay) => return replay.run(&worktrees, out),
            Action::Sign(sign) => sign.run(&repo, out)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn whereabouts(released: &Released) -> String {
    let places = [
        released.branch.as_ref().map(|branch| format!("; its commits are on {branch}")),
        released
            .saved
            .as_ref()
            .map(|saved| format!("; other work is saved as {}", saved.reference)),
        released.kept.as_ref().map(|dir| format!("; its files are kept in {}", work::path(dir))),
    ];
    format!("released {}{}", released.name, places.into_iter().flatten().collect::<String>())
}

impl Replay {
    fn run(self, worktrees: &impl Provider, out: Output) -> Outcome {
        let replay = worktrees.open(&self.name)?.replay()?;
        let state = match (self.old_base, self.head, self.onto) {
            (Some(old_base), Some(head), Some(onto)) => {
                Some(replay.start(&ReplayRequest::new(old_base, head, onto))?)
            }
            _ if self.resume => Some(replay.resume(&self.accept)?),
            _ if self.abort => replay.abort().map(|()| None)?,
            _ => replay.status()?,
        };
        out.print(&state, state.iter().flat_map(standing))?;
        let is_stuck = state.is_some_and(|state| state.candidate().is_none());
        Ok(if is_stuck { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn standing(state: &ReplayState) -> Vec<String> {
    match &state.progress {
        Progress::Finished { candidate } => vec![candidate.to_string()],
        Progress::Conflicted { conflicts } => {
            conflicts.iter().map(|path| format!("conflict: {}", work::path(path))).collect()
        }
        Progress::Interrupted => vec!["interrupted: use --continue or --abort".into()],
    }
}

impl Sign {
    fn run(self, repo: &Repo, out: Output) -> Result<(), Failure> {
        let signer = repo.signer();
        let signing = match self.base.zip(self.head) {
            Some((base, head)) => {
                let history = repo.history()?;
                let copies = history.to_sign(history.resolve(&base)?, history.resolve(&head)?)?;
                signer.sign(&self.operation, &copies)?
            }
            None if self.forget => return Ok(signer.forget(&self.operation)?),
            None => signer.status(&self.operation)?,
        };
        let so_far = format!("{} of {} signed", signing.commits.len(), signing.request.len());
        Ok(out.print(&signing, [signing.head().map_or(so_far, |head| head.to_string())])?)
    }
}
