//! What happens around a session: its worktree, set-up and check.

use agentcore::grants::HostRule;
use agentcore::task::{Place, Registry, Task};
use agentcore::workspace::{Identity, Settings};
use clap::Args;

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Worktree, set-up and check")]
pub(crate) struct WorkArgs {
    /// Work in a git worktree or jj workspace of its own, and leave the result on a branch
    #[arg(long)]
    worktree: bool,
    /// A shell command to run first, in the sandbox
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// Let the set-up command alone reach a host (repeatable)
    #[arg(long, value_name = "HOST[:PORT]", requires = "setup")]
    setup_host: Vec<HostRule>,
    /// Let the set-up command alone reach a package registry (repeatable)
    #[arg(long, value_name = "NAME[=URL]", requires = "setup")]
    setup_registry: Vec<Registry>,
    /// Give the set-up command alone a variable (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]", requires = "setup")]
    setup_env: Vec<String>,
    /// A shell command that must pass afterwards, in the sandbox; the agent gets one turn to repair a failure
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Whose name the commits carry [default: agentcore <agentcore@localhost>]
    #[arg(long, value_name = "NAME <EMAIL>", value_parser = identity)]
    author: Option<Identity>,
}

impl WorkArgs {
    pub(crate) fn apply(self, task: &mut Task) {
        if self.worktree {
            task.place = Place::Worktree;
        }
        (task.setup, task.check) = (self.setup.map(Into::into), self.check.map(Into::into));
        if let Some(setup) = &mut task.setup {
            setup.extra.allow_hosts = self.setup_host;
            setup.extra.allow_registries = self.setup_registry;
            setup.extra.env = self.setup_env;
        }
        task.identity = self.author.unwrap_or_default();
        task.git = Settings::from_env();
    }
}

fn identity(text: &str) -> Result<Identity, String> {
    let parts = text.trim().strip_suffix('>').and_then(|text| text.split_once('<'));
    let (name, email) = parts.ok_or("write it as \"Name <address>\"")?;
    Identity::new(name.trim(), email.trim()).map_err(|error| error.to_string())
}
