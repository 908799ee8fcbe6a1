//! Fake agents that only print a prepared stream, and the vendors' SDKs as peers that drive them.
#![allow(dead_code, reason = "each benchmark uses a part")]

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use agentcore_testkit::Rig;
use serde_json::{Value, json};

/// The length of each message's line, with its line break.
const LINE_BYTES: usize = 500;

/// A rig whose `bin` has a fake `claude` and a fake `codex`. Each answers a prompt with `messages` messages.
pub(crate) fn rig(messages: usize) -> Rig {
    let rig = Rig::new("claude");
    let stream = |name: &str, opening: Value, message: &dyn Fn(&str) -> Value, closing: Value| {
        let text = "x".repeat(LINE_BYTES - 1 - message("").to_string().len());
        rig.write(
            name,
            &format!("{opening}\n{}{closing}\n", format!("{}\n", message(&text)).repeat(messages)),
        )
    };
    let tools = ["Bash", "Edit", "Glob", "Grep", "Read", "Write"];
    let claude = stream(
        "claude.jsonl",
        json!({"type": "system", "subtype": "init", "session_id": "s", "tools": tools}),
        &|text| json!({"type": "assistant", "message": {"id": "m", "role": "assistant", "content": [{"type": "text", "text": text}]}, "session_id": "s"}),
        json!({"type": "result", "subtype": "success", "is_error": false, "result": "done", "session_id": "s"}),
    );
    let codex = stream(
        "codex.jsonl",
        json!({"type": "thread.started", "thread_id": "s"}),
        &|text| json!({"type": "item.completed", "item": {"id": "m", "type": "agent_message", "text": text}}),
        json!({"type": "turn.completed", "usage": {"input_tokens": 1, "cached_input_tokens": 0, "output_tokens": 1}}),
    );
    // The Claude SDK opens with a control request, which must be answered.
    let answer = r#"id=${line#*\"request_id\":\"}; printf '{"type":"control_response","response":{"subtype":"success","request_id":"%s","response":{}}}\n' "${id%%\"*}""#;
    let claude = format!(
        "while read -r line; do case $line in *'\"control_request\"'*) {answer};; *) cat {};; esac; done",
        claude.display()
    );
    for (name, script) in
        [("claude", claude), ("codex", format!("read -r line; exec cat {}", codex.display()))]
    {
        let program =
            rig.write(rig.root().join("bin").join(name), &format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(program, PermissionsExt::from_mode(0o755))
            .expect("the fake was just written");
    }
    rig
}

/// Any program, started in the project with the rig's variables.
pub(crate) fn program(rig: &Rig, program: impl AsRef<std::ffi::OsStr>) -> Command {
    assert!(harness::is_isolated(), "it may start an agent");
    let mut command = Command::new(program);
    command.env_clear().envs(rig.host.iter()).current_dir(rig.project()).stdin(Stdio::null());
    command
}

pub(crate) fn agentcore(rig: &Rig, args: &[&str]) -> Command {
    let mut command = program(rig, env!("CARGO_BIN_EXE_agentcore"));
    command.args(args);
    command
}

/// Runs a command that must succeed, and gives its output.
pub(crate) fn output(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The last line of a command's output, as JSON.
pub(crate) fn last_line(command: &mut Command) -> Value {
    serde_json::from_str(output(command).lines().last().unwrap_or_default())
        .expect("the last line is JSON")
}

/// The peers' script as plain JavaScript, so that stripping its types is not on their clock.
pub(crate) struct Sdks<'a> {
    rig: &'a Rig,
    script: PathBuf,
}

impl<'a> Sdks<'a> {
    pub(crate) fn new(rig: &'a Rig) -> Self {
        let strip =
            "require('module').stripTypeScriptTypes(fs.readFileSync(process.argv[1], 'utf8'))";
        let plain = output(
            program(rig, "node")
                .args(["--print", strip])
                .arg(harness::fixture("peers/agent-sdks.ts")),
        );
        let packages = harness::tools::dir("peers").join("node_modules");
        std::os::unix::fs::symlink(packages, rig.root().join("node_modules"))
            .expect("the rig can be written");
        Self { rig, script: rig.write(rig.root().join("agent-sdks.mjs"), &plain) }
    }

    pub(crate) fn run(&self, sdk: &str, mode: &[&str]) -> Value {
        let fake = self.rig.root().join("bin").join(sdk);
        last_line(
            program(self.rig, "node")
                .arg("--expose-gc")
                .arg(&self.script)
                .arg(sdk)
                .arg(fake)
                .args(mode),
        )
    }
}
