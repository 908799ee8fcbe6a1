//! `agentcore explain`: the dry run.

use std::process::ExitCode;

use clap::Args;

use crate::args::SessionArgs;
use crate::failure::Outcome;
use crate::render::{self, plan};

#[derive(Debug, Args)]
pub(crate) struct Explain {
    /// Accepted so that `run` can be changed to `explain`; it changes nothing
    #[arg(default_value = "(no prompt)", hide_default_value = true)]
    prompt: String,
    #[command(flatten)]
    session: SessionArgs,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub(crate) async fn run(self) -> Outcome {
        let runner = self.session.place.runner()?;
        let explanation = self.session.task(self.prompt, &runner)?.check(&runner).await?;
        if self.json {
            render::print_json(&explanation)
        } else {
            render::print(&plan::explanation(&explanation))
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
