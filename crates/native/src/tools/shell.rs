//! Running a command, with everything that it starts, for a bounded time and output.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::future::pending;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentcore_loop::{BoxError, Tool, ToolOutput, ToolPolicy};
use agentcore_procs::{Command, PipeReader, Stdio};
use futures::TryFutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;

use super::background::Background;

/// The root of a call's tree, which ends with its root. It runs the command with both streams on one
/// pipe, to keep their lines in order, reports the status on another, and then waits for its input
/// to close. The trap leaves the command its grace when the tree is told to stop.
const HOLDER: &str =
    r#"trap : TERM; "$0" -c "$1" </dev/null >&2; echo $?; exec >&- 2>&-; read -r line"#;
const MAX_PIPE_BYTES: u64 = 1 << 20;
const DEFAULT_TIMEOUT_SECONDS: u64 = 300;
const HEAD_BYTES: usize = 10_000;
/// Larger than the head, since builds and tests end with their verdict.
const TAIL_BYTES: usize = 20_000;
const GRACE: Duration = Duration::from_secs(2);
/// Set unless the environment has them, so that programs neither wait for a person nor draw.
const UNATTENDED: [(&str, &str); 5] = [
    ("GIT_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Shell {
    /// The command line, or a script of several lines.
    command: String,
    /// When to stop it; 300 by default.
    #[schemars(range(min = 1, max = 3600))]
    timeout_seconds: Option<u64>,
}

pub(super) fn tool(cwd: &Path, variables: BTreeMap<String, String>) -> Tool {
    let program = program(&variables);
    let description = format!(
        "Run a command with {} in the workspace, and get its output and exit status. Each call is \
         a new shell, so `cd` and variables do not carry over. A process put in the background \
         with `&` keeps running, but what it prints after the call is lost unless redirected to a \
         file. Long output keeps its start and its end.",
        program.display()
    );
    let (cwd, background) = (cwd.to_owned(), Arc::new(Background::default()));
    let tool = Tool::new("shell", description, move |shell: Shell, _| {
        let command = Command::new("/bin/sh").args(["-c", HOLDER]).arg(&program).arg(shell.command);
        let command = command.current_dir(&cwd).envs(UNATTENDED).envs(&variables);
        let seconds = shell.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        run(command, Duration::from_secs(seconds), Arc::clone(&background))
    });
    tool.sequential().policy(ToolPolicy::default().timeout(Duration::MAX))
}

/// The user's shell if it takes the syntax that models write, or else bash, or else sh.
fn program(variables: &BTreeMap<String, String>) -> PathBuf {
    let is_posix =
        |shell: &PathBuf| ["bash", "zsh", "sh", "dash", "ksh"].iter().any(|n| shell.ends_with(n));
    let own = variables.get("SHELL").map(PathBuf::from).filter(is_posix);
    let on_path = variables.get("PATH").into_iter().flat_map(std::env::split_paths);
    let mut candidates = own.into_iter().chain(on_path.map(|folder| folder.join("bash")));
    candidates
        .find(|shell| shell.is_absolute() && shell.is_file())
        .unwrap_or_else(|| "/bin/sh".into())
}

async fn run(
    command: Command,
    timeout: Duration,
    background: Arc<Background>,
) -> Result<ToolOutput, BoxError> {
    background.release_finished().await;
    let command = command.stdin(Stdio::Piped).stdout(Stdio::Piped).stderr(Stdio::Piped);
    let mut tree = command.spawn().await?;
    let pipes = tree.stdout.take().zip(tree.stderr.take());
    let (mut status_pipe, mut reader) = pipes.expect("both streams were asked for as pipes");

    let (mut output, mut status) = (Bounded::default(), String::new());
    let ended = tokio::time::timeout(timeout, async {
        let reading = async { output.fill(&mut reader).and_then(|()| pending()).await };
        tokio::select! {
            read = status_pipe.read_to_string(&mut status) => read,
            failed = reading => failed,
        }
    });
    let verdict = match ended.await {
        Ok(read) => {
            let holder_died = read? == 0;
            let mut reader = output.take_waiting(reader)?;
            if holder_died {
                Some(tree.wait().await?.to_string())
            } else {
                // Read on, so that a server does not block or die when it next prints.
                tokio::spawn(
                    async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await },
                );
                background.keep(tree).await;
                (status.trim() != "0").then(|| format!("exit status: {}", status.trim()))
            }
        }
        Err(_) => {
            tree.stdin = None;
            let last_words = tokio::time::timeout(GRACE * 2, output.fill(&mut reader));
            tokio::join!(tree.stop(GRACE), last_words).0?;
            Some(format!("stopped after {} seconds", timeout.as_secs()))
        }
    };
    let text = output.into_text();
    Ok(match verdict {
        None if text.is_empty() => "[no output]".into(),
        None => text.into(),
        Some(verdict) => {
            ToolOutput::error(format!("{}\n[{verdict}]", text.trim_end()).trim_start_matches('\n'))
        }
    })
}

/// The start and the end of a stream of any length.
#[derive(Default)]
struct Bounded {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Bounded {
    async fn fill(&mut self, reader: &mut PipeReader) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = reader.read(&mut buffer).await? {
            self.push(&buffer[..count]);
        }
        Ok(())
    }

    /// Reads what is in the pipe now. Its end may never come, since the background holds it open.
    fn take_waiting(&mut self, reader: PipeReader) -> io::Result<PipeReader> {
        let (pipe, mut waiting) = (File::from(reader.into_nonblocking_fd()?), Vec::new());
        match Read::take(&pipe, MAX_PIPE_BYTES).read_to_end(&mut waiting) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => self.push(&waiting),
        }
        PipeReader::from_file(pipe)
    }

    fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
    }

    fn into_text(mut self) -> String {
        if self.omitted > 0 {
            self.head.extend(format!("\n[{} bytes omitted]\n", self.omitted).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
