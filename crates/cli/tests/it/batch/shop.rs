//! A repository, and a scripted model that has `native` write one file for each task.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};

use agentcore::model::WireApi;
use agentcore::model::scripted::ScriptedServer;
use agentcore_testkit::{KEY, Received, Reply, Rig};
use serde_json::{Value, json};

use crate::command::{command, commit_project, git};

/// What each of the model's replies costs at the price in [`AGENT`].
pub(crate) const REPLY_USD: f64 = 0.01;
pub(crate) const AGENT: [&str; 6] =
    ["--agent", "native", "--model", "anthropic/scripted", "--price", "100,0"];

pub(crate) struct Shop {
    pub(crate) rig: Rig,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Shop {
    pub(crate) fn new() -> Self {
        Self::with(|_, _, _| None)
    }

    /// `instead` may answer a request, given its task and how many that task has made before.
    pub(crate) fn with(
        mut instead: impl FnMut(&str, usize, &Received) -> Option<Reply> + Send + 'static,
    ) -> Self {
        let (mut rig, asked) = (Rig::new("native"), Arc::new(Mutex::new(Vec::new())));
        let log = Arc::clone(&asked);
        let model = ScriptedServer::respond(move |request| {
            let text = request.user_text();
            let task = text
                .split(['<', '>'])
                .find_map(|part| part.strip_prefix("task "))
                .unwrap_or_default();
            let mut log = log.lock().unwrap();
            let before = log.iter().filter(|earlier| *earlier == task).count();
            log.push(task.to_owned());
            instead(task, before, request).unwrap_or_else(|| usual(task, request))
        });
        rig.model = model.require_key(KEY).keep_last(64);
        rig.host.set("ANTHROPIC_BASE_URL", rig.model.base_url(WireApi::Anthropic));
        rig.write("README.md", "A project.\n");
        commit_project(&rig);
        Self { rig, asked }
    }

    /// The task of each request so far.
    pub(crate) fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }

    /// Writes the task file. A line without a prompt gets the one that the model knows.
    pub(crate) fn tasks(&self, lines: impl IntoIterator<Item = Value>) {
        let line = |mut task: Value| {
            let prompt = format!("Do <task {}>.", task["id"].as_str().unwrap());
            task.as_object_mut().unwrap().entry("prompt").or_insert(prompt.into());
            format!("{task}\n")
        };
        self.rig.write(
            self.rig.root().join("tasks.jsonl"),
            &lines.into_iter().map(line).collect::<String>(),
        );
    }

    /// Writes the tasks `t0`, `t1` and so on.
    pub(crate) fn numbered(&self, count: usize) {
        self.tasks((0..count).map(|number| json!({"id": format!("t{number}")})));
    }

    /// `batch --json` on the task file.
    pub(crate) fn batch(&self, args: &[&str]) -> Command {
        let mut batch =
            command(&self.rig, &["batch", "../tasks.jsonl", "--json", "--retry-delay", "10ms"]);
        batch.args(AGENT).args(args);
        batch
    }

    /// What the provider would charge.
    pub(crate) fn billed_usd(&self) -> f64 {
        self.rig.model.billed().input as f64 / Reply::DEFAULT_USAGE.input as f64 * REPLY_USD
    }

    /// The branch of a completed task has its file and no other change.
    #[track_caller]
    pub(crate) fn assert_done(&self, result: &Value) {
        assert_eq!(
            (&result["status"], &result["ending"]),
            (&json!("completed"), &json!("completed")),
            "{result}"
        );
        let range = format!(
            "{}..{}",
            result["base"].as_str().unwrap(),
            result["branch"]["name"].as_str().unwrap()
        );
        let repo = result["repository"].as_str().unwrap();
        let changed = git(&self.rig, &["-C", repo, "diff", "--name-only", &range]);
        assert_eq!(changed.trim(), format!("{}.txt", result["task"].as_str().unwrap()));
    }

    /// No process but the test's own, no worktree and no checkout is left.
    #[track_caller]
    pub(crate) fn assert_nothing_left(&self) {
        let programs = std::fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.path().join("exe").read_link().ok());
        assert_eq!(programs.filter(|program| program.ends_with("agentcore")).count(), 0);
        assert_eq!(git(&self.rig, &["worktree", "list"]).lines().count(), 1);
        let state = self.rig.root().join("state");
        let checkouts =
            Command::new("find").arg(state).args(["-name", "README.md"]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&checkouts.stdout), "");
    }
}

pub(crate) fn usual(task: &str, request: &Received) -> Reply {
    match request.last_tool_result() {
        Some(result) if !result.is_error => Reply::text("Done."),
        _ => Reply::tool("write_file", json!({"path": format!("{task}.txt"), "content": task})),
    }
}

/// A command that is killed on drop, and the lines of JSON that it prints.
pub(crate) struct Started {
    pub(crate) child: Child,
    out: BufReader<ChildStdout>,
}

impl Started {
    pub(crate) fn new(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        Self { out: BufReader::new(child.stdout.take().unwrap()), child }
    }
}

impl Iterator for Started {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        (&mut self.out).lines().next().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
