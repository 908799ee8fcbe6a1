//! Projects to work on, and runs of a fake agent in them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use agentcore_testkit::{FakeAgent, Rig};
use serde_json::Value;

use crate::command::{Ran, agentcore, command, commit_project, git, program};

/// A rig whose project is a repository with two committed files.
pub(crate) fn repository(rig: Rig) -> Rig {
    rig.write("a.txt", "one\n");
    rig.write("sub/b.txt", "two\n");
    commit_project(&rig);
    rig
}

pub(crate) fn fake() -> Rig {
    Rig::with_fake(FakeAgent::new())
}

fn install(rig: &Rig, agent: FakeAgent) {
    agent.install(&rig.root().join("bin")).unwrap();
}

/// Runs an agent that runs `script`, which must succeed, and then completes.
pub(crate) fn run(rig: &Rig, script: &str, flags: &[&str]) -> Ran {
    install(rig, FakeAgent::new().shell(&format!("({script}) >&2 || exit 9")).answers("Done."));
    agentcore(rig, &[&["run", "--json", "--agent", "claude"], flags, &["do it"]].concat())
}

/// Starts an agent that runs `script` and then hangs, and waits until it has got that far.
pub(crate) fn start_hanging(rig: &Rig, script: &str, flags: &[&str]) -> Child {
    install(
        rig,
        FakeAgent::new().shell(&format!("({script}) >&2 || exit 9")).says("READY").hangs(),
    );
    let arguments = [&["run", "--json", "--agent", "claude"], flags, &["do it"]].concat();
    let mut child = command(rig, &arguments).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("READY")), "the agent never got ready");
    child
}

/// As [`start_hanging`], and then kills the supervisor.
pub(crate) fn crash(rig: &Rig, script: &str, flags: &[&str]) {
    let mut child = start_hanging(rig, script, flags);
    child.kill().unwrap();
    child.wait().unwrap();
}

/// The changed files of a report, as `added a.txt`.
pub(crate) fn changed(report: &Value) -> Vec<String> {
    let files = report["changed_files"].as_array().unwrap_or_else(|| panic!("{report}"));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    files.iter().map(|file| format!("{} {}", text(&file["change"]), text(&file["path"]))).collect()
}

#[track_caller]
pub(crate) fn branch(report: &Value) -> &str {
    report["branch"]["name"].as_str().unwrap_or_else(|| panic!("{report}"))
}

#[track_caller]
pub(crate) fn file_at(rig: &Rig, revision: &str, path: &str) -> String {
    git(rig, &["show", &format!("{revision}:{path}")])
}

#[track_caller]
pub(crate) fn jj(rig: &Rig, args: &[&str]) -> String {
    let mut jj = program(rig, harness::tools::program("jj").to_str().unwrap(), args);
    Ran::of(jj.env("JJ_USER", "Test").env("JJ_EMAIL", "test@example.invalid")).exits(0).stdout
}

/// Every file below `dir`, with its bytes.
pub(crate) fn bytes_of(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => files.append(&mut bytes_of(&path)),
            false => drop(files.insert(path.clone(), fs::read(path).unwrap())),
        }
    }
    files
}
