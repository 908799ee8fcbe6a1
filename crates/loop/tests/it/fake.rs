//! A model that plays a script, and other props.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use agentcore_loop::model::{
    Delta, DeltaStream, ErrorClass, Model, ModelError, ModelInfo, Price, Request, SharedMessage,
    Usage,
};
use agentcore_loop::{Agent, Builder, Event, Run, RunResult, Tool, validate_history};
use futures::{StreamExt, future, stream};
use serde_json::{Value, json};

#[derive(Clone)]
pub(crate) enum Step {
    Delta(Delta),
    Fail(ModelError),
    Hang,
    Panic,
}

pub(crate) type Reply = Vec<Step>;

#[derive(Clone)]
pub(crate) struct Fake {
    info: ModelInfo,
    replies: Arc<Mutex<VecDeque<Reply>>>,
    requests: Log<Request>,
}

impl Fake {
    pub(crate) fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Arc::new(Mutex::new(replies.into_iter().collect()));
        Self { info: ModelInfo::new("fake", "fake"), replies, requests: Log::default() }
    }

    /// A dollar for every thousand tokens.
    pub(crate) fn priced(mut self) -> Self {
        self.info.pricing = Some("1000,1000".parse::<Price>().unwrap().into());
        self
    }

    pub(crate) fn agent(&self) -> Builder {
        Agent::builder(self.clone())
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.all()
    }
}

impl Model for Fake {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn stream(&self, request: Request) -> DeltaStream {
        let unsendable = validate_history(&request.messages).err().map(|error| error.to_string());
        self.requests.push(request);
        let reply = match (unsendable, self.replies.lock().unwrap().pop_front()) {
            (None, Some(reply)) => reply,
            (problem, _) => {
                let problem = problem.unwrap_or_else(|| "the script has ended".to_owned());
                vec![Step::Fail(ModelError::new(ErrorClass::InvalidRequest, problem))]
            }
        };
        let play = |step| async move {
            match step {
                Step::Delta(delta) => Ok(delta),
                Step::Fail(error) => Err(error),
                Step::Hang => future::pending().await,
                Step::Panic => panic!("scripted panic"),
            }
        };
        stream::iter(reply).then(play).boxed()
    }
}

pub(crate) fn say(text: &str) -> Reply {
    vec![Step::Delta(Delta::text(text))]
}

/// Calls, each as its id, its tool and the text of its arguments.
pub(crate) fn calls(calls: &[(&str, &str, &str)]) -> Reply {
    let deltas = calls.iter().enumerate().flat_map(|(index, (id, name, json))| {
        [
            Delta::ToolCall { index, id: (*id).to_owned(), name: (*name).to_owned() },
            Delta::ToolArguments { index, json: (*json).to_owned() },
        ]
    });
    deltas.map(Step::Delta).collect()
}

/// Calls without arguments, whose ids are their tools' names.
pub(crate) fn call(tools: &[&str]) -> Reply {
    calls(&tools.iter().map(|name| (*name, *name, "{}")).collect::<Vec<_>>())
}

pub(crate) fn fail(class: ErrorClass) -> Reply {
    vec![Step::Fail(ModelError::new(class, "scripted failure"))]
}

pub(crate) fn with(mut reply: Reply, delta: Delta) -> Reply {
    reply.push(Step::Delta(delta));
    reply
}

pub(crate) fn input(tokens: u64) -> Delta {
    Delta::Usage(Usage { input: tokens, ..Usage::default() })
}

pub(crate) fn any_object() -> Value {
    json!({ "type": "object" })
}

/// A tool that logs its name, and returns its arguments.
pub(crate) fn echo(name: &'static str, log: &Log<&'static str>) -> Tool {
    let log = log.clone();
    Tool::raw(name, "", any_object(), move |arguments, _| {
        log.push(name);
        future::ok(arguments)
    })
}

pub(crate) fn answering(name: &str, text: &str) -> Tool {
    let text = text.to_owned();
    Tool::raw(name, "", any_object(), move |_, _| future::ok(text.clone()))
}

pub(crate) fn hanging(name: &str) -> Tool {
    Tool::raw::<(), _>(name, "", any_object(), |_, _| future::pending())
}

pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub(crate) fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Runs to the end, checking what holds for every run.
pub(crate) async fn observe<C: Send + Sync + 'static>(run: Run<'_, C>) -> (RunResult, Vec<Event>) {
    let mut stream = run.stream();
    let events: Vec<_> = stream.by_ref().collect().await;
    let result = stream.result().await;
    validate_history(&result.state.messages).unwrap();
    for event in &events {
        assert_eq!(serde_json::to_value(event).unwrap()["type"], event.kind.name());
    }
    for pair in ["agent", "turn", "message", "context_compaction"] {
        let [starts, ends] = ["start", "end"].map(|edge| named(&events, &format!("{pair}_{edge}")));
        assert_eq!(starts.len(), ends.len(), "{pair} events are not paired");
    }
    (result, events)
}

/// The events of one kind, as JSON.
pub(crate) fn named(events: &[Event], name: &str) -> Vec<Value> {
    let events = events.iter().filter(|event| event.kind.name() == name);
    events.map(|event| serde_json::to_value(event).unwrap()).collect()
}

pub(crate) fn texts(messages: &[SharedMessage]) -> Vec<String> {
    messages.iter().map(|message| message.text()).collect()
}

/// Whether each tool result is an error, and its text.
pub(crate) fn results(messages: &[SharedMessage]) -> Vec<(bool, String)> {
    messages.iter().filter_map(|m| Some((m.as_tool_result()?.is_error, m.text()))).collect()
}

#[track_caller]
pub(crate) fn assert_results(messages: &[SharedMessage], expected: &[(bool, &str)]) {
    let found = results(messages);
    let matches = |(f, e): (&(bool, String), &(bool, &str))| f.0 == e.0 && f.1.contains(e.1);
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(matches), "{found:#?}");
}

/// Reads a run's events up to the next one of this kind.
pub(crate) async fn until(stream: &mut agentcore_loop::RunStream<'_>, name: &str) {
    while stream.next().await.unwrap().kind.name() != name {}
}
