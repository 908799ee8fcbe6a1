//! `agentcore man`: the manual pages, from the definitions that also give the help.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use clap::{Args, CommandFactory};

use crate::args::Cli;
use crate::failure::{Failure, Outcome};

#[derive(Debug, Args)]
pub(crate) struct Man {
    /// The command whose page to print, such as `run` or `workspace commit`
    command: Vec<String>,
    /// Write every page into this directory, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR", conflicts_with = "command")]
    out: Option<PathBuf>,
}

impl Man {
    pub(crate) fn run(self) -> Outcome {
        let mut root = Cli::command().disable_help_subcommand(true);
        root.build();
        match self.out {
            None => page(find(&root, &self.command)?).render(&mut io::stdout().lock())?,
            Some(dir) => fs::create_dir_all(&dir).and_then(|()| write_pages(&root, &dir)).map_err(
                |error| {
                    Failure::new(
                        format!("cannot write the pages in {}: {error}", dir.display()),
                        "give --out a directory that you may write",
                    )
                },
            )?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn find<'a>(root: &'a clap::Command, names: &[String]) -> Result<&'a clap::Command, Failure> {
    names.iter().try_fold(root, |parent, name| {
        parent.find_subcommand(name).ok_or_else(|| {
            let parent = parent.get_bin_name().unwrap_or(parent.get_name());
            Failure::new(
                format!("`{parent}` has no command {name:?}"),
                format!("see `{parent} --help`"),
            )
        })
    })
}

fn write_pages(command: &clap::Command, dir: &Path) -> io::Result<()> {
    page(command).generate_to(dir)?;
    let mut visible = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    visible.try_for_each(|inner| write_pages(inner, dir))
}

fn page(command: &clap::Command) -> clap_mangen::Man {
    clap_mangen::Man::new(command.clone()).source(concat!("agentcore ", env!("CARGO_PKG_VERSION")))
}
