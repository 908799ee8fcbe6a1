use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use agentcore_review::{
    Agent, Change, Patch, Reply, Report, Reviewer, Session, Settings, Turn, async_trait,
};
use agentcore_types::Usd;
use serde_json::{Value, json};

pub(crate) const PATCH: &str = "\
diff --git a/src/cart.rs b/src/cart.rs
--- a/src/cart.rs
+++ b/src/cart.rs
@@ -10,4 +10,4 @@ impl Cart {
 fn total(items: &[u32]) -> u32 {
-    let sum = items.iter().sum();
+    let sum = items[1..].iter().sum();
     sum
 }
";

pub(crate) const NOTHING: &str = r#"{"findings": []}"#;

/// Answers with what a function says, at a cent a turn, and remembers the turns.
pub(crate) struct Scripted {
    script: Box<dyn Fn(&Turn) -> Reply + Send + Sync>,
    turns: Mutex<Vec<Turn>>,
}

impl Scripted {
    pub(crate) fn new(script: impl Fn(&Turn) -> Reply + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { script: Box::new(script), turns: Mutex::default() })
    }

    /// Calls the change small, so that `quick_general` and `docs` run.
    pub(crate) fn angles(script: impl Fn(&Turn) -> Reply + Send + Sync + 'static) -> Arc<Self> {
        Self::new(move |turn| match turn.name.as_str() {
            "brief" => say(json!({"summary": "Changes the total.", "size": "S"})),
            _ => script(turn),
        })
    }

    /// `quick_general` claims these, and the other angles nothing.
    pub(crate) fn finding(findings: Value) -> Arc<Self> {
        Self::angles(move |turn| match turn.name.as_str() {
            "quick_general" => say(json!({"findings": findings})),
            _ => say(NOTHING),
        })
    }

    pub(crate) fn turns(&self, name: &str) -> Vec<Turn> {
        self.turns
            .lock()
            .unwrap()
            .iter()
            .filter(|turn| name == "*" || turn.name == name)
            .cloned()
            .collect()
    }
}

#[async_trait]
impl Agent for Scripted {
    async fn run(&self, turn: Turn) -> Reply {
        self.turns.lock().unwrap().push(turn.clone());
        tokio::task::yield_now().await;
        (self.script)(&turn)
    }

    fn can_resume(&self, session: &Session) -> bool {
        session.agent == "scripted"
    }
}

pub(crate) fn say(text: impl ToString) -> Reply {
    let mut reply = Reply::answered("scripted", text.to_string());
    (reply.session.id, reply.cost) = (Some("session-1".into()), Some(Usd::from_cents(1)));
    reply
}

pub(crate) fn change(patch: &str) -> Change {
    Change::new(Patch::parse(patch).unwrap())
}

/// A true finding about [`PATCH`], with `fields` replaced.
pub(crate) fn claim(fields: Value) -> Value {
    let mut claim = json!({
        "category": "logic", "severity": "high", "file": "src/cart.rs", "lines": [11, 11],
        "title": "The first item is skipped", "body": "Slicing from 1 drops it, and panics on an empty cart.",
        "evidence": [{"file": "src/cart.rs", "quote": "items[1..].iter()"}],
    });
    claim.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    claim
}

pub(crate) fn settings(fields: Value) -> Settings {
    serde_json::from_value(fields).unwrap()
}

pub(crate) async fn run(reviewer: Reviewer, change: Change) -> Report {
    reviewer.review(change, tempfile::tempdir().unwrap().path()).await.unwrap()
}

pub(crate) async fn report_of(findings: Value) -> Report {
    run(Reviewer::new(Scripted::finding(findings)), change(PATCH)).await
}

pub(crate) fn write(root: &Path, files: &[(&str, &str)]) {
    for (path, content) in files {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), content).unwrap();
    }
}

/// Runs a program with no configuration of this machine's. `diff` exits 1 when there is a difference.
pub(crate) fn output(dir: &Path, program: &str, arguments: &str) -> String {
    let mut command = Command::new(program);
    command
        .current_dir(dir)
        .args(arguments.split(' '))
        .env_clear()
        .env("PATH", harness::tools::path());
    command
        .env("HOME", dir.parent().unwrap())
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    for who in ["GIT_AUTHOR", "GIT_COMMITTER"] {
        command.env(format!("{who}_NAME"), "Test").env(format!("{who}_EMAIL"), "test@example.test");
    }
    let output = command.output().unwrap();
    let expected = i32::from(program == "diff");
    assert_eq!(output.status.code(), Some(expected), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn git(dir: &Path, arguments: &str) -> String {
    output(dir, "git", arguments)
}

pub(crate) fn commit(dir: &Path, files: &[(&str, &str)], message: &str) {
    write(dir, files);
    git(dir, "add -A");
    git(dir, &format!("commit -q -m {message}"));
}
