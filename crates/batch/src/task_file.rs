//! The file of tasks: one JSON object on each line.

use std::collections::HashMap;
use std::path::Path;

use agentcore_review::Severity;
use agentcore_types::Usd;
use serde::{Deserialize, Deserializer, Serialize};

use crate::name::digest;
use crate::{Error, Name, Problem, Source};

/// One task. It has no grants: those belong to the [`Workshop`](crate::Workshop) that runs it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object with an id and a prompt")]
#[non_exhaustive]
pub struct Spec {
    /// Its id, which ends the name of its branch.
    pub id: Name,
    /// What the agent is asked.
    pub prompt: String,
    /// The repository, in place of the workshop's own.
    #[serde(alias = "repository")]
    pub repo: Option<Source>,
    /// Where its branch starts, in place of the repository's current commit.
    #[serde(alias = "rev")]
    pub revision: Option<String>,
    /// One of the workshop's profiles.
    pub profile: Option<String>,
    /// The statuses that the agent may report through the `done` tool.
    pub outcomes: Option<Vec<String>>,
    /// A shell command that runs in the sandbox before the agent.
    pub setup: Option<String>,
    /// A shell command that must pass in the sandbox afterwards.
    pub check: Option<String>,
    /// A review that the finished branch must pass.
    #[serde(default, deserialize_with = "review")]
    pub review: Option<ReviewSpec>,
    /// The most that it may spend over all its attempts. The workshop's own cap holds too.
    pub max_cost: Option<Usd>,
}

/// How a task's branch is reviewed. In a task file, `true` stands for the defaults.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "true, false or an object")]
#[non_exhaustive]
pub struct ReviewSpec {
    /// The least severity that fails the task: `high` by default. With none, findings are only reported.
    pub fail_on: Option<Severity>,
    /// The reviewer's profile, in place of the task's.
    pub profile: Option<String>,
}

impl Default for ReviewSpec {
    fn default() -> Self {
        Self { fail_on: Some(Severity::High), profile: None }
    }
}

fn review<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ReviewSpec>, D::Error> {
    match serde_json::Value::deserialize(from)? {
        serde_json::Value::Bool(wanted) => Ok(wanted.then(ReviewSpec::default)),
        other => serde_json::from_value(other).map_err(serde::de::Error::custom),
    }
}

impl Spec {
    /// A task in the workshop's own repository, with its defaults.
    pub fn new(id: Name, prompt: impl Into<String>) -> Self {
        let (repo, revision, profile, outcomes, setup, check, review, max_cost) =
            Default::default();
        Self {
            id,
            prompt: prompt.into(),
            repo,
            revision,
            profile,
            outcomes,
            setup,
            check,
            review,
            max_cost,
        }
    }

    /// What makes it the same task as in an earlier run. How it is run may change in between.
    pub(crate) fn digest(&self) -> String {
        let repo = self.repo.as_ref().map(Source::to_string).unwrap_or_default();
        digest(
            [&self.prompt, &repo, self.revision.as_deref().unwrap_or_default()].map(str::as_bytes),
        )
    }

    pub(crate) fn changed(&self) -> Problem {
        Problem::with(
            format!(
                "the task {} had another prompt, repository or revision when it began",
                self.id
            ),
            "give it a new id, or start a new run (--run-id ID)",
        )
    }

    fn validate(&self) -> Result<(), Problem> {
        if self.prompt.trim().is_empty() {
            return Err(Problem::with("the prompt is empty", "say what the agent should do"));
        }
        if self.max_cost == Some(Usd::ZERO) {
            return Err(Problem::with(
                "a max_cost of zero lets nothing run",
                "raise it, or leave it out",
            ));
        }
        Ok(())
    }
}

/// Tasks with distinct ids, each with the number of its line.
#[derive(Debug, Clone, PartialEq)]
pub struct TaskFile(pub(crate) Vec<(usize, Spec)>);

impl TaskFile {
    /// Reads JSON Lines, and reports every bad line. Relative paths of repositories start at `dir`.
    pub fn parse(text: &str, dir: &Path) -> Result<Self, Error> {
        // Files that were joined have a byte order mark each.
        let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim_end());
        let lines = (1..).zip(lines).filter(|(_, line)| !line.is_empty());
        Self::collect(lines.map(|(number, line)| (number, parse_line(line, dir))))
    }

    /// Takes tasks that were made in code, as if each stood on a line.
    pub fn new(specs: impl IntoIterator<Item = Spec>) -> Result<Self, Error> {
        Self::collect((1..).zip(specs.into_iter().map(Ok)))
    }

    /// The tasks, in order.
    pub fn specs(&self) -> impl ExactSizeIterator<Item = &Spec> {
        self.0.iter().map(|(_, spec)| spec)
    }

    fn collect(lines: impl Iterator<Item = (usize, Result<Spec, Problem>)>) -> Result<Self, Error> {
        let (mut tasks, mut problems, mut seen) = (Vec::new(), Vec::new(), HashMap::new());
        for (number, spec) in lines {
            let checked = spec.and_then(|spec| {
                spec.validate()?;
                // Some file systems cannot keep apart two branches that differ only in letter case.
                match *seen.entry(spec.id.as_str().to_ascii_lowercase()).or_insert(number) {
                    first if first == number => Ok(spec),
                    first => Err(Problem::with(
                        format!("the id {} is taken by line {first}", spec.id),
                        "give each task an id of its own",
                    )),
                }
            });
            match checked {
                Ok(spec) => tasks.push((number, spec)),
                Err(problem) => problems.push((number, problem)),
            }
        }
        Error::unless_none(problems)?;
        if tasks.is_empty() {
            return Err(Problem::with("there are no tasks", FORM).into());
        }
        Ok(Self(tasks))
    }
}

const FORM: &str =
    r#"write each task on one line, as in {"id": "typos", "prompt": "Fix the typos."}"#;

fn parse_line(line: &str, dir: &Path) -> Result<Spec, Problem> {
    let mut spec: Spec = serde_json::from_str(line).map_err(|error| {
        let position = format!(" at line {} column {}", error.line(), error.column());
        let cause = error.to_string().replace(&position, &format!(" (column {})", error.column()));
        Problem::with(cause, FORM)
    })?;
    if let Some(Source::Path(path)) = &mut spec.repo {
        *path = std::path::absolute(dir.join(&path)).map_err(Problem::at(dir))?;
    }
    Ok(spec)
}
