//! All that happens before a batch's first task: checking every line, and finding what earlier commands left.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use agentcore_agent::store::Store;
use agentcore_types::Usd;
use agentcore_workspace::{Repo, Settings};

use crate::attempt::{REVIEW_TAG, RUN_TAG, TASK_TAG, branch_name};
use crate::journal::Past;
use crate::source::{Copies, Origin};
use crate::tally::Tally;
use crate::{Batch, Error, Name, Problem, Source, Spec, Workshop, blocking};

/// A task that is not finished, ready to run.
#[derive(Debug)]
pub(crate) struct Pending {
    pub(crate) origin: Origin,
    pub(crate) own_cap: Option<Usd>,
    pub(crate) has_begun: bool,
}

/// Checks lines, and looks up only once what they share.
pub(crate) struct Preparer<'a> {
    workshop: &'a Workshop,
    batch: &'a Batch,
    run_dir: &'a Path,
    past: &'a Past,
    origins: HashMap<(Source, Option<String>), Result<Origin, Problem>>,
    tried_profiles: HashSet<Option<String>>,
}

impl<'a> Preparer<'a> {
    pub(crate) fn new(
        workshop: &'a Workshop,
        batch: &'a Batch,
        run_dir: &'a Path,
        past: &'a Past,
    ) -> Self {
        Self {
            workshop,
            batch,
            run_dir,
            past,
            origins: HashMap::new(),
            tried_profiles: HashSet::new(),
        }
    }

    /// The tasks that are not finished, by their places in the file.
    pub(crate) async fn check(mut self) -> Result<HashMap<usize, Pending>, Error> {
        let (mut pending, mut problems) = (HashMap::new(), Vec::new());
        for (index, (line, spec)) in self.batch.tasks.0.iter().enumerate() {
            match self.check_line(spec).await {
                Ok(task) => pending.extend(task.map(|task| (index, task))),
                Err(problem) => problems.push((*line, problem)),
            }
        }
        Error::unless_none(problems)?;
        Ok(pending)
    }

    async fn check_line(&mut self, spec: &Spec) -> Result<Option<Pending>, Problem> {
        let begun = self.past.begun.get(&spec.id);
        if begun.is_some_and(|begun| begun.digest != spec.digest()) {
            return Err(spec.changed());
        }
        if self.past.finished.contains_key(&spec.id) {
            return Ok(None);
        }
        let mut task = self.workshop.task(spec)?;
        if let Some(name) = spec.review.as_ref().and_then(|review| review.profile.as_deref()) {
            self.workshop.template(Some(name))?;
        }
        let source =
            spec.repo.clone().unwrap_or_else(|| Source::Path(task.request.workdir.clone()));
        let mut origin = self.origin(source, spec.revision.clone(), &task.git).await?;
        let (repo, branch) = (origin.repo.clone(), branch_name(&self.batch.run, &spec.id));
        match begun.map(|begun| begun.base.clone()) {
            Some(base) => origin.base = blocking(move || repo.history()?.resolve(&base)).await?,
            None => blocking(move || refuse_existing(&repo, &branch)).await?,
        }
        let own_cap = task.request.max_cost;
        if self.tried_profiles.insert(spec.profile.clone()) {
            task.request.workdir = origin.dir();
            task.request.max_cost = own_cap.or(self.batch.budget);
            Box::pin(task.check(&self.workshop.runner)).await?;
        }
        Ok(Some(Pending { origin, own_cap, has_begun: begun.is_some() }))
    }

    async fn origin(
        &mut self,
        source: Source,
        revision: Option<String>,
        git: &Settings,
    ) -> Result<Origin, Problem> {
        let key = (source.clone(), revision.clone());
        if let Some(known) = self.origins.get(&key) {
            return known.clone();
        }
        let origin = match source.clone() {
            Source::Url(_) => {
                Copies::default().get(self.run_dir, &source, revision.as_deref(), git).await
            }
            Source::Path(path) => {
                let git = git.clone();
                blocking(move || {
                    let path = path.canonicalize().map_err(Problem::at(&path))?;
                    let repo = Repo::discover(&path, &git)?;
                    Origin::new(Source::Path(path), repo, revision.as_deref())
                })
                .await
            }
        };
        self.origins.entry(key).or_insert(origin).clone()
    }
}

fn refuse_existing(repo: &Repo, branch: &str) -> Result<(), Problem> {
    match repo.branch(branch)? {
        None => Ok(()),
        Some(_) => Err(Problem::with(
            format!("the branch {branch} exists, and this run did not make it"),
            "start a new run (--run-id ID)",
        )),
    }
}

/// Tidies each repository once.
pub(crate) async fn tidy<'a>(
    workshop: &Workshop,
    tasks: impl Iterator<Item = &'a Pending>,
) -> Result<(), Problem> {
    let origins: HashMap<PathBuf, Origin> =
        tasks.map(|task| (task.origin.repo.root().to_owned(), task.origin.clone())).collect();
    let (store, git) = (workshop.runner.store().clone(), workshop.template(None)?.git);
    blocking(move || origins.values().try_for_each(|origin| origin.tidy(&store, &git))).await
}

/// What the ledger says of a run, the sessions that a crash cut short included.
#[derive(Debug, Default)]
pub(crate) struct Accounts {
    /// By the task's id. It also has the tasks that are no longer in the file, whose spend still counts.
    pub(crate) tallies: HashMap<String, Tally>,
    /// The highest mean cost of a session's requests.
    pub(crate) dearest_request: Option<Usd>,
}

impl Accounts {
    pub(crate) fn read(store: &Store, run: &Name, since: jiff::Timestamp) -> Result<Self, Problem> {
        store.account_for_interrupted()?;
        let mut entries = store.ledger().fold(since, Vec::new(), |entries, entry| {
            if entry.work.tags.get(RUN_TAG).is_some_and(|tag| tag == run.as_str()) {
                entries.push(entry);
            }
        })?;
        entries.sort_by_key(|entry| entry.time);
        let mut accounts = Self::default();
        for entry in entries {
            let task = entry.work.tags.get(TASK_TAG).cloned().unwrap_or_default();
            let tally = accounts.tallies.entry(task).or_default();
            tally.add(entry.cost_usd, entry.usage, entry.turns);
            let mean = entry.cost_usd.and_then(|cost| cost.nanos().checked_div(entry.turns.into()));
            accounts.dearest_request = accounts.dearest_request.max(mean.map(Usd::from_nanos));
            if !entry.work.tags.contains_key(REVIEW_TAG) {
                tally.session = Some(entry.session);
            }
        }
        Ok(accounts)
    }
}
