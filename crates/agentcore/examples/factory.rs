//! A small factory: an agent works on a ticket in a workspace of its own, a second one reviews the result, and it is
//! replayed onto the current commit and signed.
//!
//! Run it in a git repository whose configuration has a signing key, with a provider's key in the environment:
//! `factory "An empty cart crashes the checkout."`. It leaves the branch `factory/SESSION`.
#![expect(clippy::print_stdout, reason = "it is a program")]

use std::error::Error;
use std::path::Path;

use agentcore::mcp::{Server, Tool};
use agentcore::review::{Format, Gather, Restricted, Reviewer, Severity};
use agentcore::workspace::{ReplayRequest, Repo, Settings, ToSign};
use agentcore::{Ending, Runner, Task, Usd};

fn main() -> Result<(), Box<dyn Error>> {
    // This program is also the agent `native`.
    agentcore::helper::run_if_asked();
    let ticket = std::env::args().nth(1).ok_or("give the ticket's text")?;
    let work = factory(Runner::from_env()?, Path::new("."), ticket);
    println!("{}", tokio::runtime::Runtime::new()?.block_on(work)?);
    Ok(())
}

/// Gives the branch that has the signed commit.
pub(crate) async fn factory(
    runner: Runner,
    dir: &Path,
    ticket: String,
) -> Result<String, Box<dyn Error>> {
    let git = Settings::from_env();
    let repo = Repo::discover(dir, &git)?;
    let base = repo.history()?.head()?.ok_or("the repository has no commit")?;

    // The tool runs in this process, so it could use a tracker's key that the agent never sees.
    let text = ticket.clone();
    let read_ticket =
        Tool::new("read_ticket", "Gives the ticket to work on.", move |_: NoInput| {
            std::future::ready(Ok(text.clone()))
        });
    let mut task = Task::new(dir, "Read the ticket, and do what it asks.")
        .agent("native")
        .max_cost(Usd::from_cents(200));
    task.request = task.request.serve(Server::new("tracker", "1", [read_ticket.read_only()])?);
    let profile = task.request.profile.clone();
    let draft = format!("factory/draft-{}", std::process::id());
    repo.swap_branch(&draft, None, Some(base))?;
    task.branch = Some(draft.clone());
    let report = task.worktree().run(&runner).await?;
    let tip = repo.branch(&draft)?.filter(|tip| *tip != base && report.ending == Ending::Completed);
    let tip = tip.ok_or_else(|| {
        format!("there is nothing to review on {draft}: the session {}", report.ending)
    })?;

    let mut gather = Gather::default();
    (gather.base, gather.head) = (Some(base.to_string()), Some(tip.to_string()));
    let reviewer = Reviewer::new(Restricted::new(runner, profile, Vec::new()).await?);
    let review =
        reviewer.review(gather.read(repo.root(), &git)?, &report.directory.join("review")).await?;
    println!("{}", review.render(Format::Markdown));
    if review.exit_code(Some(Severity::High)) != 0 {
        return Err(format!("the review did not pass; the work is on {draft}").into());
    }

    // Others may have committed meanwhile.
    let replayed = repo.replay_commits(&ReplayRequest::new(base.to_string(), &draft, "HEAD"))?;
    let candidate = replayed
        .candidate()
        .ok_or_else(|| format!("{draft} conflicts in {:?}", replayed.conflicts()))?;

    let commit =
        ToSign::new(candidate.to_string(), format!("{ticket}\n")).parent(replayed.onto.to_string());
    let signed = repo.signer().sign(&report.id, &[commit])?.head();
    let branch = format!("factory/{}", report.id);
    repo.swap_branch(&branch, None, signed)?;
    repo.signer().forget(&report.id)?;
    repo.swap_branch(&draft, Some(tip), None)?;
    Ok(branch)
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoInput {}
