//! Runs the command and git in a rig's project, with the rig's variables and no others.

use std::io::Write;
use std::process::{Command, Stdio};

use agentcore_testkit::Rig;
use serde_json::Value;

/// What a command printed, and how it exited.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        Self::with_input(command, b"")
    }

    pub(crate) fn with_input(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Each line of standard output, as JSON.
    pub(crate) fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The last of those, which for `run --json` is the report.
    pub(crate) fn report(&self) -> Value {
        self.lines().pop().unwrap()
    }
}

/// Any program, started in the project.
pub(crate) fn program(rig: &Rig, program: &str, args: &[&str]) -> Command {
    assert!(harness::is_isolated(), "the command may start an agent");
    let mut command = Command::new(program);
    command.args(args).env_clear().envs(rig.host.iter()).current_dir(rig.project());
    command
}

pub(crate) fn command(rig: &Rig, args: &[&str]) -> Command {
    program(rig, env!("CARGO_BIN_EXE_agentcore"), args)
}

pub(crate) fn agentcore(rig: &Rig, args: &[&str]) -> Ran {
    Ran::of(&mut command(rig, args))
}

/// Runs git, which must succeed, and gives its output.
#[track_caller]
pub(crate) fn git(rig: &Rig, args: &[&str]) -> String {
    let identity = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "init.defaultBranch=main",
    ];
    Ran::of(program(rig, "git", &identity).args(args)).exits(0).stdout
}

/// Makes the project a repository with all its files committed.
pub(crate) fn commit_project(rig: &Rig) {
    git(rig, &["init", "--quiet"]);
    git(rig, &["add", "--all"]);
    git(rig, &["commit", "--quiet", "--allow-empty", "--message", "Begin"]);
}
