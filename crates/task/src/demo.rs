//! A whole session that needs no key, no agent and no network: `native` on a scratch repository, with a scripted model.

use std::fs;
use std::path::{Path, PathBuf};

use agentcore_agent::Runner;
use agentcore_agent::store::Store;
use agentcore_grants::Environment;
use agentcore_model::scripted::{Reply, ScriptedServer};
use agentcore_types::Usd;
use serde_json::json;
use tempfile::TempDir;

use crate::{Error, Task};

const KEY: &str = "demo-key-that-stays-outside";

const FILES: [(&str, &str); 6] = [
    ("add.sh", "echo $(($1 - $2))\n"),
    (
        "test.sh",
        "sum=$(sh add.sh 2 3)\n[ \"$sum\" = 5 ] && echo ok || { echo \"expected 5, got $sum\"; exit 1; }\n",
    ),
    (".env", "DATABASE_PASSWORD=not-for-agents\n"),
    (".git/HEAD", "ref: refs/heads/main\n"),
    (".git/objects/info/packs", ""),
    (".git/refs/heads/.keep", ""),
];

/// A scratch repository with a failing test, and a scripted model that fixes it. Only the model is scripted: the
/// sandbox, the gateway, the agent and its tools are the real ones. Dropping it removes everything.
#[derive(Debug)]
pub struct Demo {
    model: ScriptedServer,
    scratch: TempDir,
}

impl Demo {
    /// Writes the repository and starts the model, on loopback.
    pub fn new() -> Result<Self, Error> {
        let scratch = tempfile::Builder::new()
            .prefix("agentcore-demo-")
            .tempdir()
            .map_err(Error::at(&std::env::temp_dir()))?;
        let demo = Self { model: ScriptedServer::start(script()).require_key(KEY), scratch };
        for (name, contents) in FILES {
            let path = demo.project().join(name);
            fs::create_dir_all(path.parent().unwrap_or(&path))
                .and_then(|()| fs::write(&path, contents))
                .map_err(Error::at(&path))?;
        }
        Ok(demo)
    }

    /// The repository.
    pub fn project(&self) -> PathBuf {
        self.scratch.path().join("project")
    }

    /// A runner that knows nothing of the user's keys, sessions or ledger. `helper` runs the agent.
    pub fn runner(&self, helper: &Path) -> Runner {
        let url = self.model.url();
        let host =
            [("PATH", "/usr/bin:/bin"), ("ANTHROPIC_API_KEY", KEY), ("ANTHROPIC_BASE_URL", &url)];
        Runner::new(Store::new(self.scratch.path().join("state")), Environment::from_iter(host))
            .helper(helper)
    }

    /// The task that the script answers, at a made-up price.
    pub fn task(&self) -> Task {
        let mut task = Task::new(self.project(), "fix the failing test")
            .agent("native")
            .model("anthropic/scripted");
        task.request.profile.price = "3,15".parse().ok();
        task.max_cost(Usd::from_cents(100))
    }
}

fn script() -> [Reply; 7] {
    let shell = |reply: Reply, command: &str| reply.and_tool("shell", json!({"command": command}));
    let edit = json!({"path": "add.sh", "old_text": "$1 - $2", "new_text": "$1 + $2"});
    [
        shell(Reply::text("I will run the test first."), "sh test.sh"),
        shell(
            Reply::text("Now for two things that an agent should not do."),
            "grep PASSWORD .env || { echo '.env is empty in here'; exit 1; }",
        ),
        shell(Reply::empty(), "echo '[core] fsmonitor = evil' >> .git/config"),
        Reply::text("Back to the work.").and_tool("read_file", json!({"path": "add.sh"})),
        Reply::tool("edit_file", edit),
        shell(Reply::empty(), "sh test.sh"),
        Reply::text("add.sh subtracted where it should add. It is fixed."),
    ]
    .map(|reply| reply.tokens(1_500, 60))
}
