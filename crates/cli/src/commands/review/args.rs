//! The flags that say what is reviewed, and by whom.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentcore::review::{
    self, CancellationToken, Change, Gather, Notes, Patch, Restricted, Reviewer, Settings, Shelf,
};
use agentcore::task::{SkillCache, Task};
use agentcore::workspace::Repo;
use agentcore::{Runner, jev, workspace};
use clap::Args;

use crate::args::{AgentArgs, PlaceArgs};
use crate::failure::Failure;
use crate::input;
use crate::render::text::inert;
use crate::signals::StopSignals;

#[derive(Debug, Args)]
#[command(next_help_heading = "Change")]
pub(super) struct ChangeArgs {
    /// What the change will be merged into [default: the main branch]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// The change's last commit [default: the working files]
    #[arg(long, value_name = "REV")]
    head: Option<String>,
    /// A patch to review in place of a range; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["base", "head"])]
    diff: Option<PathBuf>,
    /// A description or a linked issue (repeatable)
    #[arg(long, value_name = "FILE")]
    context: Vec<PathBuf>,
}

impl ChangeArgs {
    /// `own_files` are the review's, and so no part of the change even if they lie in the repository.
    pub(super) fn read(
        self,
        reviewer: &ReviewerArgs,
        own_files: impl Iterator<Item = PathBuf>,
    ) -> Result<Change, Failure> {
        let mut gather = Gather::default();
        (gather.base, gather.head, gather.context) = (self.base, self.head, self.context);
        gather.patch = self.diff.as_deref().map(patch).transpose()?;
        let runner = Runner::from_env()?;
        let state = runner.store().root().to_owned();
        let scope = reviewer.agent.clone().apply(&mut Task::new(".", "").request, &runner)?;
        let hidden = scope.hide.iter().map(|path| reviewer.place.dir.join(path));
        let hidden: Vec<_> = hidden.filter_map(|path| path.canonicalize().ok()).collect();
        gather.except =
            own_files.chain(self.diff).chain(reviewer.notes.clone()).chain([state]).collect();
        gather.except.extend(hidden.iter().cloned());
        let mut change = gather.read(&reviewer.place.dir, &workspace::Settings::from_env())?;
        change.not_gathered.extend(hidden.iter().map(|path| {
            format!("{}: the profile hides it, so only what is committed is read", path.display())
        }));
        Ok(change)
    }
}

fn patch(path: &Path) -> Result<Patch, Failure> {
    let (mut bytes, most) = (Vec::new(), Patch::MAX_BYTES as u64 + 1);
    let read = match path == Path::new("-") {
        true => io::stdin().take(most).read_to_end(&mut bytes),
        false => std::fs::File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)),
    };
    read.map_err(|error| input::unreadable(path.display(), &error))?;
    Ok(Patch::parse(bytes).map_err(review::Error::from)?)
}

#[derive(Debug, Clone, Args)]
pub(super) struct ReviewerArgs {
    /// Angles, pins and other settings, as TOML
    #[arg(long, value_name = "FILE", help_heading = "Reviewer")]
    settings: Option<PathBuf>,
    /// The file of dismissals and rules [default: the project's, in the state directory]
    #[arg(long, value_name = "FILE", help_heading = "Reviewer")]
    notes: Option<PathBuf>,
    /// Have Jev order the findings, and leave out those that it doubts
    #[arg(long, help_heading = "Reviewer")]
    rank: bool,
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    place: PlaceArgs,
}

impl ReviewerArgs {
    pub(super) fn shelf(&self) -> Result<Shelf, Failure> {
        let dir = &self.place.dir;
        let project = match Repo::find(dir, &workspace::Settings::isolated())? {
            Some(repo) => repo.root().to_owned(),
            None => dir.canonicalize()?,
        };
        Ok(Shelf::new(&Runner::from_env()?.store().root().join("reviews"), &project))
    }

    pub(super) fn notes(&self) -> Result<Notes, Failure> {
        Ok(Notes::open(&self.notes.clone().unwrap_or(self.shelf()?.notes()))?)
    }

    /// The reviewer, which a signal cancels, and a text that is the same for one that would be asked the same.
    pub(super) async fn build(self) -> Result<(Reviewer, String), Failure> {
        let runner = self.place.runner()?;
        let mut settings = self.settings.as_deref().map(settings).transpose()?.unwrap_or_default();
        let mut request = Task::new(".", "").request;
        self.agent.apply(&mut request, &runner)?;
        let (placement, box_options) = self.place.over(&request.profile);
        for profile in request.fallbacks.iter_mut().chain([&mut request.profile]) {
            profile.placement = placement;
            box_options.apply_to(profile);
        }
        settings.max_cost = request.max_cost.or(settings.max_cost);
        let profiles = request.fallbacks.iter_mut().chain([&mut request.profile]);
        SkillCache::new(runner.store()).resolve(profiles, &workspace::Settings::from_env())?;
        let agent = Restricted::new(runner, request.profile, request.fallbacks).await?;
        let Settings { angles, generated, part_bytes, context_bytes, .. } = &settings;
        let identity =
            format!("{} {angles:?} {generated:?} {part_bytes} {context_bytes}", agent.identity());

        let (cancel, mut signals) = (CancellationToken::new(), StopSignals::catch()?);
        let mut reviewer = Reviewer::new(agent)
            .settings(settings)
            .cancel_on(cancel.clone())
            .on_progress(|step| anstream::eprintln!("{}", inert(&step.to_string())));
        tokio::spawn(async move {
            signals.next().await;
            cancel.cancel();
        });
        if self.rank {
            let mut settings = jev::Settings::default();
            settings.enabled = true;
            let judge = jev::Judge::from_env(settings);
            if let Some(problem) = judge.status().problem {
                return Err(Failure::new(
                    format!("Jev cannot rank: {}", problem.detail),
                    "set its key, or leave out --rank",
                ));
            }
            reviewer = reviewer.rank_with(Arc::new(judge));
        }
        Ok((reviewer, identity))
    }
}

fn settings(path: &Path) -> Result<Settings, Failure> {
    toml::from_str(&input::file(path)?)
        .map_err(|error| Failure::new(format!("{}: {error}", path.display()), "correct the file"))
}
