//! Tools: what they are made of, what they see of a call and what they return.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agentcore_model::{Block, Media, ToolSpec};
use futures::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{BoxError, Scope};

type Handler<C> =
    dyn Fn(Arc<Value>, Call<C>) -> BoxFuture<'static, Result<ToolOutput, BoxError>> + Send + Sync;
type Check = dyn Fn(&Value) -> Result<(), String> + Send + Sync;
type RetryIf = dyn Fn(&ToolFailure) -> bool + Send + Sync;

/// Something that the model can call. `C` is the context of the runs that it serves.
///
/// A call's future is dropped when it times out or its run is cancelled or dropped.
pub struct Tool<C = ()> {
    pub(crate) spec: ToolSpec,
    pub(crate) handler: Arc<Handler<C>>,
    pub(crate) checks: Vec<Arc<Check>>,
    pub(crate) policy: ToolPolicy,
    pub(crate) sequential: bool,
    pub(crate) idempotent: bool,
    pub(crate) needs_approval: bool,
}

impl<C: Send + Sync + 'static> Tool<C> {
    /// A tool whose arguments are a Rust type. Its doc comments become the schema's descriptions.
    pub fn new<A, O, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        run: impl Fn(A, Call<C>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        O: Into<ToolOutput>,
        F: Future<Output = Result<O, BoxError>> + Send + 'static,
    {
        let spec = ToolSpec::new(name, description, schema_of::<A>());
        Self::from_handler(spec, move |arguments, call| {
            let work = A::deserialize(&*arguments).map(|arguments| run(arguments, call));
            Box::pin(async move {
                match work {
                    Ok(work) => work.await.map(Into::into),
                    Err(error) => Ok(ToolOutput::invalid_arguments(error)),
                }
            })
        })
    }

    /// A tool described by a JSON Schema, whose arguments have been checked against it.
    pub fn raw<O, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        run: impl Fn(Value, Call<C>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        O: Into<ToolOutput>,
        F: Future<Output = Result<O, BoxError>> + Send + 'static,
    {
        Self::from_handler(ToolSpec::new(name, description, schema), move |arguments, call| {
            let work = run(Arc::unwrap_or_clone(arguments), call);
            Box::pin(async move { work.await.map(Into::into) })
        })
    }

    fn from_handler(
        spec: ToolSpec,
        handler: impl Fn(Arc<Value>, Call<C>) -> BoxFuture<'static, Result<ToolOutput, BoxError>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self {
            spec,
            handler: Arc::new(handler),
            checks: Vec::new(),
            policy: ToolPolicy::default(),
            sequential: false,
            idempotent: false,
            needs_approval: false,
        }
    }
}

impl<C> Tool<C> {
    /// The tool as the model sees it.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Adds a check of the arguments, which follows the schema's. Its error goes to the model.
    #[must_use]
    pub fn validate(
        mut self,
        check: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.checks.push(Arc::new(check));
        self
    }

    /// Makes any batch that calls this tool run one call at a time, in call order.
    #[must_use]
    pub fn sequential(self) -> Self {
        Self { sequential: true, ..self }
    }

    /// Declares that running a call twice does no harm. Only such tools are retried.
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }

    /// Pauses the run at each call until it is approved or denied.
    #[must_use]
    pub fn needs_approval(self) -> Self {
        Self { needs_approval: true, ..self }
    }

    /// Overrides whichever parts of the agent's policy `policy` sets.
    #[must_use]
    pub fn policy(self, policy: ToolPolicy) -> Self {
        Self { policy, ..self }
    }
}

impl<C> Clone for Tool<C> {
    fn clone(&self) -> Self {
        Self {
            spec: self.spec.clone(),
            handler: Arc::clone(&self.handler),
            checks: self.checks.clone(),
            policy: self.policy.clone(),
            ..*self
        }
    }
}

impl<C> fmt::Debug for Tool<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.spec.name).finish_non_exhaustive()
    }
}

/// Nested types are written in place, since some providers do not follow `$ref`.
fn schema_of<A: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    schema.to_value()
}

/// How tools are run. What a tool leaves unset comes from its agent, and then from the defaults.
#[derive(Clone, Default)]
pub struct ToolPolicy {
    timeout: Option<Duration>,
    attempts: Option<u32>,
    pause: Option<Duration>,
    retry_if: Option<Arc<RetryIf>>,
    contain_panics: Option<bool>,
}

impl ToolPolicy {
    /// The time for each attempt: 10 minutes by default, and no limit with [`Duration::MAX`].
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// How many attempts an idempotent tool gets, counting the first: 3 by default.
    #[must_use]
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts: Some(attempts), ..self }
    }

    /// The wait between attempts: 50 ms by default.
    #[must_use]
    pub fn pause(self, pause: Duration) -> Self {
        Self { pause: Some(pause), ..self }
    }

    /// Which failures are worth another attempt: all by default.
    #[must_use]
    pub fn retry_if(self, worth: impl Fn(&ToolFailure) -> bool + Send + Sync + 'static) -> Self {
        Self { retry_if: Some(Arc::new(worth)), ..self }
    }

    /// Whether a panic becomes an error result, as by default, or unwinds through the run.
    #[must_use]
    pub fn contain_panics(self, contain: bool) -> Self {
        Self { contain_panics: Some(contain), ..self }
    }

    pub(crate) fn over(&self, base: &Self) -> Rules {
        Rules {
            timeout: self.timeout.or(base.timeout).unwrap_or(Duration::from_secs(600)),
            attempts: self.attempts.or(base.attempts).unwrap_or(3).max(1),
            pause: self.pause.or(base.pause).unwrap_or(Duration::from_millis(50)),
            retry_if: self.retry_if.clone().or_else(|| base.retry_if.clone()),
            contain_panics: self.contain_panics.or(base.contain_panics).unwrap_or(true),
        }
    }
}

impl fmt::Debug for ToolPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolPolicy")
            .field("timeout", &self.timeout)
            .field("attempts", &self.attempts)
            .finish_non_exhaustive()
    }
}

/// A [`ToolPolicy`] with every part decided.
pub(crate) struct Rules {
    pub(crate) timeout: Duration,
    pub(crate) attempts: u32,
    pub(crate) pause: Duration,
    pub(crate) retry_if: Option<Arc<RetryIf>>,
    pub(crate) contain_panics: bool,
}

/// Why an attempt gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolFailure {
    /// The tool returned an error.
    #[error("{0}")]
    Error(BoxError),
    /// It panicked.
    #[error("The tool panicked: {0}")]
    Panic(String),
    /// It ran out of time.
    #[error("The tool was stopped after {0:?}. It may have done part of its work.")]
    Timeout(Duration),
}

/// What a tool gives back.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolOutput {
    /// Text and media for the model.
    pub content: Vec<Block>,
    /// For observers alone: it reaches events, but never history or the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
    /// Whether the model is told that the call failed. Such a result is not retried.
    pub is_error: bool,
    /// Asks to end the run, which it does if every result of the batch asks.
    pub terminate: bool,
}

impl ToolOutput {
    /// A result that tells the model of a failure.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::from(text.into()) }
    }

    /// The same result, with `details` for observers.
    #[must_use]
    pub fn with_details(self, details: Value) -> Self {
        Self { details: Some(details), ..self }
    }

    /// The same result, asking to end the run.
    #[must_use]
    pub fn terminating(self) -> Self {
        Self { terminate: true, ..self }
    }

    /// The text blocks, one to a line.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Block::as_text).collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn invalid_arguments(problem: impl fmt::Display) -> Self {
        Self::error(format!("The arguments are not valid, so the tool did not run:\n{problem}"))
    }
}

impl From<Vec<Block>> for ToolOutput {
    fn from(content: Vec<Block>) -> Self {
        Self { content, ..Self::default() }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        vec![Block::Text(text)].into()
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for ToolOutput {
    fn from(json: Value) -> Self {
        json.to_string().into()
    }
}

impl From<Media> for ToolOutput {
    fn from(media: Media) -> Self {
        vec![Block::Media(media)].into()
    }
}

impl From<()> for ToolOutput {
    fn from((): ()) -> Self {
        Self::default()
    }
}

/// One attempt at a call, as its tool sees it.
#[derive(Debug)]
pub struct Call<C = ()> {
    pub(crate) scope: Scope<C>,
    pub(crate) id: String,
    pub(crate) position: usize,
    pub(crate) attempt: u32,
    pub(crate) max_attempts: u32,
    pub(crate) ended: CancellationToken,
    pub(crate) progress: mpsc::Sender<(usize, ToolOutput)>,
}

impl<C> Call<C> {
    /// The context that the run was given.
    pub fn context(&self) -> &C {
        self.scope.context()
    }

    /// The turn, from 1.
    pub fn turn(&self) -> u32 {
        self.scope.turn()
    }

    /// The call's id. It is the same on every attempt, so it serves as an idempotency key.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The attempt, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// How many attempts there may be.
    pub fn max_attempts(&self) -> u32 {
        self.max_attempts
    }

    /// Fires when this attempt is over for any reason. Give it to work that you spawn.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.ended
    }

    /// Tells observers of progress, waiting if they are behind.
    pub async fn progress(&self, progress: impl Into<ToolOutput>) -> Result<(), CallEnded> {
        let send = self.progress.send((self.position, progress.into()));
        self.ended.run_until_cancelled(send).await.and_then(Result::ok).ok_or(CallEnded)
    }
}

/// Progress was reported after the attempt had ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the call has ended")]
pub struct CallEnded;
