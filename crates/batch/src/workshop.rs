//! A machine's side of a batch: its agents, grants and keys, and what it does with finished work.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use agentcore_agent::Runner;
use agentcore_task::{Place, Script, Task};
use agentcore_types::{Usd, ValidOutcomes};

use crate::{Problem, Retries, Spec};

type Templates = dyn Fn(Option<&str>) -> Result<Task, Problem> + Send + Sync;

/// How this machine runs the tasks of a batch. It is cheap to clone.
#[derive(Clone)]
pub struct Workshop {
    pub(crate) runner: Runner,
    templates: Arc<Templates>,
    pub(crate) retries: Retries,
    pub(crate) after: Option<String>,
    pub(crate) bundles: Option<PathBuf>,
    /// Whether others write the tasks, whose commands then lack the grants meant for the template's own.
    pub(crate) serves_others: bool,
}

impl Workshop {
    /// `template` gives the task to start from for a profile's name, or for none: its agent, grants and cap, and as
    /// its directory the repository of tasks that name none. Its prompt is replaced, and it always gets a worktree.
    pub fn new(
        runner: Runner,
        template: impl Fn(Option<&str>) -> Result<Task, Problem> + Send + Sync + 'static,
    ) -> Self {
        Self {
            runner,
            templates: Arc::new(template),
            retries: Retries::default(),
            after: None,
            bundles: None,
            serves_others: false,
        }
    }

    /// Sets when a task is tried again.
    pub fn retries(self, retries: Retries) -> Self {
        Self { retries, ..self }
    }

    /// Runs this shell command for each completed task, unconfined, in the repository that has its branch.
    ///
    /// It gets the result as JSON on standard input, and the runner's variables with `AGENTCORE_RUN`, `_TASK`,
    /// `_SOURCE`, `_BRANCH`, `_BASE`, `_COMMIT` and `_BUNDLE`. After a crash it may run twice for one task.
    pub fn after(self, command: impl Into<String>) -> Self {
        Self { after: Some(command.into()), ..self }
    }

    /// Writes each completed task's commits to `dir/RUN/TASK.bundle`.
    pub fn bundles(self, dir: impl Into<PathBuf>) -> Self {
        Self { bundles: Some(dir.into()), ..self }
    }

    pub(crate) fn template(&self, profile: Option<&str>) -> Result<Task, Problem> {
        let task = (self.templates)(profile)?;
        if task.request.resume.is_some() || task.request.tape.is_some() {
            return Err(Problem::with(
                "many tasks cannot share one conversation or recording",
                "leave out --resume, --record and --replay",
            ));
        }
        Ok(task)
    }

    /// The template with what `spec` may change in it. Its cap is that for all attempts.
    pub(crate) fn task(&self, spec: &Spec) -> Result<Task, Problem> {
        let mut task = self.template(spec.profile.as_deref())?;
        task.place = Place::Worktree;
        task.request.prompt.clone_from(&spec.prompt);
        task.request.max_cost = lower(task.request.max_cost, spec.max_cost);
        if let Some(outcomes) = spec.outcomes.clone().filter(|outcomes| !outcomes.is_empty()) {
            task.request.outcomes = Some(ValidOutcomes::Only(outcomes));
        }
        for (script, command) in [(&mut task.setup, &spec.setup), (&mut task.check, &spec.check)] {
            if let Some(command) = command {
                script.take_if(|_| self.serves_others);
                script.get_or_insert_with(|| Script::from("")).command.clone_from(command);
            }
        }
        Ok(task)
    }
}

impl fmt::Debug for Workshop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workshop").field("retries", &self.retries).finish_non_exhaustive()
    }
}

/// The lower of two caps, where none is no limit.
pub(crate) fn lower(one: Option<Usd>, other: Option<Usd>) -> Option<Usd> {
    one.into_iter().chain(other).min()
}
