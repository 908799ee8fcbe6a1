//! An agent that follows a script, for the faults that no real one shows on demand.

use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use agentcore_types::Report;
use serde_json::{Value, json};

/// The folder of the session's home in which the fake records what it was given.
const RECORDS: &str = ".fake-agent";

/// A stand-in for Claude Code that needs no model: a shell script that speaks its protocol.
///
/// Steps run in order, inside the session's sandbox. After the last, it waits for its input to close.
///
/// ```
/// use agentcore_testkit::FakeAgent;
///
/// let bin = tempfile::tempdir()?;
/// let program = FakeAgent::new().runs("echo fixed > notes.txt").answers("Done.").install(bin.path())?;
/// assert!(program.ends_with("claude"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct FakeAgent {
    script: String,
    steps: u32,
}

/// What a [`FakeAgent`] was started with.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Given {
    /// Its arguments.
    pub args: Vec<String>,
    /// Its environment, a `NAME=value` for each line.
    pub env: Vec<String>,
    /// Each prompt that it read.
    pub prompts: Vec<String>,
}

impl Default for FakeAgent {
    fn default() -> Self {
        Self::new()
    }
}

impl FakeAgent {
    /// An agent that has read its prompt and announced itself.
    pub fn new() -> Self {
        Self::silent().reads_prompt().announces("2.1.358")
    }

    /// An agent that has not yet read or printed anything.
    pub fn silent() -> Self {
        let script = format!(
            "#!/bin/sh\nrecords=\"$HOME/{RECORDS}\"\nmkdir -p \"$records\"\n\
             printf '%s\\n' \"$@\" >\"$records/args\"\nenv >\"$records/env\"\n"
        );
        Self { script, steps: 0 }
    }

    /// Runs a line of shell without telling anyone. Its output goes into the stream as it is.
    pub fn shell(mut self, command: &str) -> Self {
        self.script.push_str(command);
        self.script.push('\n');
        self.steps += 1;
        self
    }

    /// Prints one line: a JSON value, or any text.
    pub fn prints(self, line: impl ToString) -> Self {
        let quoted = line.to_string().replace('\'', r"'\''");
        self.shell(&format!("printf '%s\\n' '{quoted}'"))
    }

    /// Waits for the next line of input: a prompt, a steer or an answer.
    pub fn reads_prompt(self) -> Self {
        self.shell(r#"IFS= read -r line || exit 0; printf '%s\n' "$line" >>"$records/input""#)
    }

    /// Says that it has started, as this version of Claude Code. `--version` gives the same.
    pub fn announces(mut self, version: &str) -> Self {
        let answer = format!("\n[ \"$1\" = --version ] && exec echo '{version}'\n");
        self.script = self.script.replacen('\n', &answer, 1);
        let tools = [
            "Bash",
            "Edit",
            "Glob",
            "Grep",
            "NotebookEdit",
            "Read",
            "Skill",
            "Task",
            "TaskStop",
            "WebFetch",
            "WebSearch",
            "Write",
        ];
        self.prints(json!({
            "type": "system", "subtype": "init", "session_id": "fake-conversation", "model": "fake-model",
            "tools": tools, "claude_code_version": version,
        }))
    }

    /// Sends a message.
    pub fn says(self, text: &str) -> Self {
        self.assistant(json!({"type": "text", "text": text}))
    }

    /// Begins a tool call, which has no result.
    pub fn calls(self, tool: &str, input: Value) -> Self {
        let id = format!("call-{}", self.steps);
        self.assistant(json!({"type": "tool_use", "id": id, "name": tool, "input": input}))
    }

    /// Really runs `command` in the working directory, as a call of the shell tool.
    pub fn runs(self, command: &str) -> Self {
        let id = format!("call-{}", self.steps);
        let result = |is_error| {
            let block = json!({"type": "tool_result", "tool_use_id": id, "content": "", "is_error": is_error});
            json!({"type": "user", "message": {"content": [block]}})
        };
        self.calls("Bash", json!({"command": command}))
            .shell(&format!("if (\n{command}\n) </dev/null >&2; then"))
            .prints(result(false))
            .shell("else")
            .prints(result(true))
            .shell("fi")
    }

    /// Finishes the prompt with this answer.
    pub fn answers(self, text: &str) -> Self {
        self.says(text).prints(
            json!({"type": "result", "subtype": "success", "is_error": false, "result": text}),
        )
    }

    /// Finishes the prompt with this answer, claiming a running total of `dollars`.
    pub fn answers_at_cost(self, text: &str, dollars: f64) -> Self {
        self.says(text).prints(json!({"type": "result", "subtype": "success", "result": text, "total_cost_usd": dollars}))
    }

    /// Ends the prompt as Claude Code does after a failed request: as a success, with the error on the side.
    pub fn fails(self, status: u16, message: &str) -> Self {
        self.prints(json!({"type": "result", "subtype": "success", "is_error": true, "api_error_status": status, "result": message}))
    }

    /// Does nothing for ever, and ignores polite requests to stop.
    pub fn hangs(self) -> Self {
        self.shell("trap '' TERM INT HUP; while :; do sleep 3600; done")
    }

    /// Exits at once.
    pub fn exits(self, status: u8) -> Self {
        self.shell(&format!("exit {status}"))
    }

    fn assistant(self, block: Value) -> Self {
        let id = format!("message-{}", self.steps);
        self.prints(json!({"type": "assistant", "message": {"id": id, "content": [block]}}))
    }

    /// Writes the program as `claude` in `dir`. Put `dir` on `PATH`, or give the result to `Runner::program`.
    pub fn install(self, dir: &Path) -> io::Result<PathBuf> {
        let script = self.shell("while read -r line; do :; done").script;
        let path = dir.join("claude");
        let mut file = std::fs::OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o755)
            .open(&path)?;
        io::Write::write_all(&mut file, script.as_bytes())?;
        Ok(path)
    }

    /// What the fake of a finished session was given.
    pub fn given(report: &Report) -> io::Result<Given> {
        let records = report.directory.join("home").join(RECORDS);
        let lines = |name| {
            std::fs::read_to_string(records.join(name))
                .map(|text| text.lines().map(String::from).collect::<Vec<_>>())
        };
        let prompt = |line: String| {
            let message: Value = serde_json::from_str(&line).ok()?;
            Some(message["message"]["content"][0]["text"].as_str()?.to_owned())
        };
        let prompts = lines("input").unwrap_or_default().into_iter().filter_map(prompt).collect();
        Ok(Given { args: lines("args")?, env: lines("env")?, prompts })
    }
}
