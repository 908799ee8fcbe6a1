//! Removing a box however its session ends.
//!
//! A box belongs to its engine, so killing our client does not end it. A shell in a process group of its own waits on
//! a pipe from us, and removes the box when the pipe closes: because we ask, drop the handle, or are killed.

use std::ffi::OsStr;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;

use super::Client;
use crate::Error;

const WAIT: &str = "trap '' HUP INT TERM; set -f; while read -r line; do notes=$line; done";

#[derive(Debug)]
pub(crate) struct Janitor {
    lifeline: PipeWriter,
    shell: tokio::process::Child,
}

impl Janitor {
    /// `script` finds the client in `$0`, `args` from `$1` on, and the latest [`note`](Self::note) in `$notes`.
    pub(crate) fn hire(client: &Client, script: &str, args: &[&OsStr]) -> Result<Self, Error> {
        let start = || {
            let (far, lifeline) = io::pipe()?;
            let mut shell = client.beside("/bin/sh");
            shell.arg("-c").arg(format!("{WAIT}\n{script}")).arg(client.program()).args(args);
            shell.stdin(far).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
            io::Result::Ok(Self { lifeline, shell: shell.spawn()? })
        };
        start().map_err(|cause| Error::setup("start the process that removes the box", cause))
    }

    pub(crate) fn note(&self, words: &[String]) -> io::Result<()> {
        (&self.lifeline).write_all(format!("{}\n", words.join(" ")).as_bytes())
    }

    /// Has the box removed now, and waits for that.
    pub(crate) async fn finish(self) {
        let Self { lifeline, mut shell } = self;
        drop(lifeline);
        // A box that stays is found by the next search for orphans.
        let _ = tokio::time::timeout(Client::BRIEF, shell.wait()).await;
    }
}
