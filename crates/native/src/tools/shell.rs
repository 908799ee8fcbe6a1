//! Running a command, with everything that it starts, for a bounded time and output.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentcore_loop::{BoxError, Tool, ToolOutput, ToolPolicy};
use agentcore_procs::{Command, PipeReader, Stdio};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;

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
         a new shell, so `cd` and variables do not carry over. Whatever the command leaves running \
         is stopped when it exits: start a server and use it in the same call. Long output keeps \
         its start and its end; redirect it to a file to see all of it.",
        program.display()
    );
    let cwd = cwd.to_owned();
    let tool = Tool::new("shell", description, move |shell: Shell, _| {
        let command = Command::new(&program).args(["-c", &shell.command]).current_dir(&cwd);
        let seconds = shell.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        run(command.envs(UNATTENDED).envs(&variables), Duration::from_secs(seconds))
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

async fn run(command: Command, timeout: Duration) -> Result<ToolOutput, BoxError> {
    // One pipe for both streams keeps their lines in order.
    let (reader, writer) = std::io::pipe()?;
    let writer = File::from(OwnedFd::from(writer));
    let command = command.stdout(Stdio::File(writer.try_clone()?)).stderr(Stdio::File(writer));
    let mut reader = PipeReader::from_owned_fd(reader.into())?;
    let mut tree = command.spawn().await?;

    let mut output = Bounded::default();
    let ended = tokio::time::timeout(timeout, async {
        output.fill(&mut reader).await?;
        tree.wait().await
    });
    let verdict = match ended.await {
        Ok(status) => Some(status?).filter(|status| !status.success()).map(|s| s.to_string()),
        Err(_) => {
            let last_words = tokio::time::timeout(GRACE * 2, output.fill(&mut reader));
            futures::join!(tree.stop(GRACE), last_words).0?;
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
    async fn fill(&mut self, reader: &mut PipeReader) -> std::io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = reader.read(&mut buffer).await? {
            let (head, tail) = buffer[..count].split_at(count.min(HEAD_BYTES - self.head.len()));
            self.head.extend_from_slice(head);
            self.tail.extend(tail);
            let excess = self.tail.len().saturating_sub(TAIL_BYTES);
            self.tail.drain(..excess);
            self.omitted += excess as u64;
        }
        Ok(())
    }

    fn into_text(mut self) -> String {
        if self.omitted > 0 {
            self.head.extend(format!("\n[{} bytes omitted]\n", self.omitted).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
