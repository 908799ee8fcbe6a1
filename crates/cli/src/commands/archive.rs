//! `agentcore archive`: the archives that workers leave.

use std::path::PathBuf;
use std::process::ExitCode;

use agentcore::grants::Environment;
use agentcore::worker::archive::{self, ArchiveError, Salvage, Sealed, Verdict};
use clap::{Args, Subcommand};

use crate::failure::{Failure, Outcome};
use crate::render::{self, text};

impl From<ArchiveError> for Failure {
    fn from(error: ArchiveError) -> Self {
        Self::of(&error, error.remedy()).with_status(1)
    }
}

#[derive(Debug, Args)]
pub(crate) struct Archive {
    #[command(subcommand)]
    action: Action,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Exit 0 only if every boot of every worker has a sound archive, so that their data may be cleaned up
    Verify {
        /// A worker's state directory, or a directory of them
        #[arg(required = true, value_name = "DIR")]
        directories: Vec<PathBuf>,
        /// The names of state directories that must be among them
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        expect: Vec<String>,
    },
    /// Verify an archive, and unpack it as home/ and work/
    Restore {
        /// A boot's directory, or a worker's state directory for its newest boot
        source: PathBuf,
        /// A new or empty directory
        target: PathBuf,
    },
    /// Archive the home and the workspace now, for each boot that crashed or failed to
    Salvage {
        /// The worker's state directory
        state: PathBuf,
        /// Where the home is, if not where the worker had it
        #[arg(long, value_name = "DIR")]
        home: Option<PathBuf>,
        /// Where the workspace is, if not where the worker had it
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
        /// Go on without masking the worker's credentials that cannot be read any more
        #[arg(long)]
        unmasked: bool,
    },
}

impl Archive {
    pub(crate) fn run(self) -> Outcome {
        match &self.action {
            Action::Verify { directories, expect } => {
                let verdict = archive::verify(directories, expect);
                self.print(&verdict, verdict_lines(&verdict))?;
                if !verdict.is_safe_to_clean() {
                    let remedy = "keep the workers' data; `agentcore archive salvage` archives a boot that crashed";
                    return Err(Failure::new("not all is archived", remedy).with_status(1));
                }
            }
            Action::Restore { source, target } => {
                let sealed = archive::restore(source, target)?;
                self.print(&sealed, vec![format!("restored {}", describe(&sealed))])?;
            }
            Action::Salvage { state, home, workspace, unmasked } => {
                let mut options = Salvage::default();
                (options.home, options.workspace, options.unmasked) =
                    (home.clone(), workspace.clone(), *unmasked);
                let sealed = archive::salvage(state, &options, &Environment::from_process())?;
                let nothing =
                    sealed.is_empty().then(|| "every boot has a sound archive".to_owned());
                self.print(&sealed, sealed.iter().map(describe).chain(nothing).collect())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print(&self, value: &impl serde::Serialize, lines: Vec<String>) -> std::io::Result<()> {
        if self.json {
            return render::print_json(value);
        }
        render::print(
            &lines.iter().map(|line| format!("{}\n", text::inert(line))).collect::<String>(),
        )
    }
}

fn verdict_lines(verdict: &Verdict) -> Vec<String> {
    let mut lines = Vec::new();
    for worker in &verdict.workers {
        let boots = text::count(worker.boots.len() as u64, "boot");
        let word = if worker.is_sound() { "ok    " } else { "FAILED" };
        lines.push(format!(
            "{word} {}: {}",
            worker.state.display(),
            worker.problem.as_ref().unwrap_or(&boots)
        ));
        lines.extend(
            worker
                .boots
                .iter()
                .filter_map(|boot| Some(format!("       {}: {}", boot.id, boot.problem.as_ref()?))),
        );
    }
    lines
}

pub(super) fn describe(Sealed { directory, seal, .. }: &Sealed) -> String {
    let (size, omitted, masked) =
        (indicatif::HumanBytes(seal.bytes), seal.omitted.len(), seal.masked.len());
    format!(
        "{}: {} entries in {size}, {omitted} left out, {masked} masked",
        directory.display(),
        seal.entries
    )
}
