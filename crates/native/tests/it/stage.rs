//! A project, a home, a scripted model, and agents that work there.

use std::path::PathBuf;

use agentcore_acp::{Client, Content, Decision, Server, Setup, Updates};
use agentcore_model::WireApi;
use agentcore_model::scripted::{ReceivedResult, Reply, ScriptedServer};
use agentcore_native::{Error, Native};
use agentcore_types::{Ending, Event};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const TOKEN: &str = "dummy-session-token";

pub(crate) struct Stage {
    root: TempDir,
    pub(crate) model: ScriptedServer,
    pub(crate) variables: Vec<(String, String)>,
}

impl Stage {
    pub(crate) fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("project")).unwrap();
        let home = root.path().join("home").display().to_string();
        let variables =
            [("HOME", home.as_str()), ("PATH", "/usr/bin:/bin"), ("MODEL_TOKEN", TOKEN)];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        Self { root, model: ScriptedServer::start(replies), variables }
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join("project").join(relative)
    }

    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        std::fs::write(self.path(relative), content).unwrap();
    }

    pub(crate) fn read(&self, relative: &str) -> Vec<u8> {
        std::fs::read(self.path(relative)).unwrap()
    }

    /// An agent with `changes` laid over settings for the scripted server.
    pub(crate) fn agent(&self, changes: Value) -> Result<Native, Error> {
        let api =
            changes["api"].as_str().and_then(|api| api.parse().ok()).unwrap_or(WireApi::Anthropic);
        let mut settings = json!({
            "model": "m", "api": api, "base_url": self.model.base_url(api),
            "token_env": "MODEL_TOKEN", "retries": 0,
        });
        settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Native::new(settings.to_string().parse()?, self.variables.clone())
    }

    pub(crate) async fn connect(&self, changes: Value) -> Chat {
        let (to_agent, input) = tokio::io::duplex(1 << 16);
        let (output, from_agent) = tokio::io::duplex(1 << 16);
        tokio::spawn(Server::new(self.agent(changes).unwrap()).serve(input, output));
        let (client, updates) = Client::over_bytes(from_agent, to_agent, |request| async move {
            let allowed = request.input.to_string().contains("allowed");
            if request.input.to_string().contains("undecided") {
                std::future::pending::<()>().await;
            }
            if allowed { Decision::Allow } else { Decision::Reject }
        });
        client.initialize().await.unwrap();
        Chat { client, updates, id: String::new() }
    }

    pub(crate) async fn open(&self, changes: Value) -> Chat {
        let chat = self.connect(changes).await;
        let id = chat.client.new_session(&Setup::new(self.path(""))).await.unwrap().id;
        Chat { id, ..chat }
    }

    /// Runs one prompt to its end, and returns the tool results that the model then saw.
    pub(crate) async fn results(&self, changes: Value) -> Vec<ReceivedResult> {
        assert_eq!(self.open(changes).await.ask("go").await.ending, Ending::Completed);
        self.model.requests().last().unwrap().tool_results()
    }
}

pub(crate) struct Chat {
    pub(crate) client: Client,
    pub(crate) updates: Updates,
    pub(crate) id: String,
}

pub(crate) struct Outcome {
    pub(crate) ending: Ending,
    pub(crate) text: String,
    pub(crate) events: Vec<Event>,
}

impl Chat {
    pub(crate) async fn send(&self, prompt: &str) {
        drop(self.client.prompt(&self.id, &[Content::text(prompt)]).await.unwrap());
    }

    pub(crate) async fn settle(&mut self) -> Outcome {
        let mut events = Vec::new();
        loop {
            match self.updates.recv().await.unwrap().event {
                Event::Settled { ending, text } => return Outcome { ending, text, events },
                event => events.push(event),
            }
        }
    }

    pub(crate) async fn ask(&mut self, prompt: &str) -> Outcome {
        self.send(prompt).await;
        self.settle().await
    }
}

/// One reply that makes all these calls, and a last one.
pub(crate) fn calling<const N: usize>(calls: [(&str, Value); N]) -> [Reply; 2] {
    let reply =
        calls.into_iter().fold(Reply::empty(), |reply, (name, input)| reply.and_tool(name, input));
    [reply, Reply::text("done")]
}

#[track_caller]
pub(crate) fn assert_results(found: &[ReceivedResult], expected: &[(bool, &str)]) {
    let matches =
        |(f, e): (&ReceivedResult, &(bool, &str))| f.is_error == e.0 && f.text.contains(e.1);
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(matches), "{found:#?}");
}
