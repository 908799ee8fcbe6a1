//! How a completed task's branch leaves: as a bundle, and through the user's command.

use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentcore_procs::{Command, Stdio};

use crate::attempt::Attempt;
use crate::journal::create_private_dir;
use crate::source::Origin;
use crate::tally::Tally;
use crate::{Problem, TaskResult, blocking};

const AFTER_TIMEOUT: Duration = Duration::from_secs(15 * 60);

impl Attempt<'_> {
    pub(crate) async fn deliver(
        &self,
        result: &mut TaskResult,
        tally: &mut Tally,
    ) -> Result<(), Problem> {
        let commit = result.report.branch.as_ref().map(|branch| branch.commit.clone());
        if let Some(dir) = self.workshop.bundles.as_ref().filter(|_| commit != result.base) {
            result.bundle = Some(self.bundle(dir).await?);
        }
        let Some(command) = &self.workshop.after else { return Ok(()) };
        if let Some(clearance) = self.clearance {
            clearance(tally.clone()).await?;
        }
        // It stays set if this is cancelled.
        tally.is_delivering = true;
        let delivered = self.after(command, &commit.unwrap_or_default(), result).await;
        tally.is_delivering = false;
        delivered
    }

    async fn bundle(&self, dir: &Path) -> Result<PathBuf, Problem> {
        let dir = std::path::absolute(dir.join(self.run.as_str())).map_err(Problem::at(dir))?;
        let file = dir.join(format!("{}.bundle", self.spec.id));
        let (Origin { repo, base, .. }, branch) = (self.origin.clone(), self.branch());
        blocking(move || {
            std::fs::create_dir_all(&dir).map_err(Problem::at(&dir))?;
            repo.bundle(&branch, Some(base), &file)?;
            Ok(file)
        })
        .await
    }

    /// Its output stays in a file: the command has the host's keys, and a result may travel.
    async fn after(&self, command: &str, commit: &str, result: &TaskResult) -> Result<(), Problem> {
        let logs = self.run_dir.join("after");
        let log = logs.join(format!("{}.log", self.spec.id));
        let open = || {
            create_private_dir(&logs)?;
            let mut input = tempfile::tempfile_in(&logs)?;
            std::io::Write::write_all(
                &mut input,
                &[serde_json::to_vec(result)?, vec![b'\n']].concat(),
            )?;
            input.rewind()?;
            let output = File::create(&log)?;
            Ok((input, output.try_clone()?, output))
        };
        let (input, output, errors) = open().map_err(Problem::at(&log))?;
        let mut tree = Command::new("sh")
            .args(["-c", command])
            .envs(self.workshop.runner.host().iter())
            .env("AGENTCORE_RUN", self.run.as_str())
            .env("AGENTCORE_TASK", self.spec.id.as_str())
            .env("AGENTCORE_SOURCE", self.origin.source.to_string())
            .env("AGENTCORE_BRANCH", self.branch())
            .env("AGENTCORE_BASE", self.origin.base.to_string())
            .env("AGENTCORE_COMMIT", commit)
            .env("AGENTCORE_BUNDLE", result.bundle.clone().unwrap_or_default())
            .current_dir(self.origin.repo.root())
            .stdin(Stdio::File(input))
            .stdout(Stdio::File(output))
            .stderr(Stdio::File(errors))
            .spawn()
            .await?;
        let failure = match tokio::time::timeout(AFTER_TIMEOUT, tree.wait()).await {
            Ok(Ok(status)) if status.success() => return Ok(()),
            Ok(Ok(status)) => format!("ended with {status}"),
            Ok(Err(error)) => format!("was lost: {error}"),
            Err(_) => "timed out".to_owned(),
        };
        Err(Problem::with(
            format!("the work is done, but the --after command {failure}"),
            format!("see {}; running the batch again repeats only that command", log.display()),
        ))
    }
}
