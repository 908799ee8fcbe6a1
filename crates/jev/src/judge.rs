//! Jev as an optional adviser: every call gives a decision, never an error.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::cooldown::Cooldown;
use crate::{Client, Endpoint, Error, Provider, Reason, Request, Response, Settings};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

type Environment = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Asks Jev when it can, and says why when it cannot. Share one, so that a cool-down holds for all.
pub struct Judge {
    provider: Arc<dyn Provider>,
    environment: Box<Environment>,
    clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    settings: Settings,
    cooldown: Cooldown,
    last_failure: Option<Fallback>,
}

/// What came of one call to [`Judge::evaluate`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// The checked answers, or why there are none.
    pub outcome: Result<Response, Fallback>,
    /// How many requests were sent: at most two.
    pub requests: u32,
    /// How long it all took.
    pub elapsed: Duration,
}

impl Decision {
    /// The answers, if there are any.
    pub fn response(&self) -> Option<&Response> {
        self.outcome.as_ref().ok()
    }
}

/// Why there is no answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fallback {
    /// For code.
    pub reason: Reason,
    /// For people.
    pub detail: String,
}

impl Fallback {
    fn new(reason: Reason, detail: &str) -> Self {
        Self { reason, detail: detail.to_owned() }
    }
}

impl From<Error> for Fallback {
    fn from(error: Error) -> Self {
        Self { reason: error.reason(), detail: error.to_string() }
    }
}

/// The judge's health, for a status page.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// In a word.
    pub mode: Mode,
    /// The configured model, once the settings are usable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What is wrong.
    #[serde(flatten)]
    pub problem: Option<Fallback>,
    /// When requests start again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cooling_until: Option<SystemTime>,
}

/// The judge's health in a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// Switched off.
    Disabled,
    /// The settings are invalid, or there is no key.
    Unconfigured,
    /// Nothing is known to be wrong.
    Ready,
    /// Cooling down, or the last request failed.
    Degraded,
}

impl Judge {
    /// A judge on the real service, which reads the key from the process environment on each call.
    pub fn from_env(settings: Settings) -> Self {
        Self::new(settings, Arc::new(Client::from_env()), |name| std::env::var(name).ok())
    }

    /// A judge on `provider`, which looks the key's variable up in `environment` on each call.
    pub fn new(
        settings: Settings,
        provider: Arc<dyn Provider>,
        environment: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            provider,
            environment: Box::new(environment),
            clock: Box::new(SystemTime::now),
            state: Mutex::new(State { settings, ..State::default() }),
        }
    }

    /// Times cool-downs by `clock`.
    pub fn with_clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Box::new(clock), ..self }
    }

    /// The settings in force.
    pub fn settings(&self) -> Settings {
        self.state().settings.clone()
    }

    /// Replaces the settings. If they differ, earlier failures are forgotten.
    pub fn configure(&self, settings: Settings) {
        let mut state = self.state();
        if state.settings != settings {
            *state = State { settings, ..State::default() };
        }
    }

    /// How things stand. Sends nothing.
    pub fn status(&self) -> Status {
        let idle = |mode, problem| Status { mode, model: None, problem, cooling_until: None };
        let settings = self.settings();
        if !settings.enabled {
            return idle(Mode::Disabled, None);
        }
        if let Err(error) = settings.validate().and_then(|()| self.endpoint(&settings)) {
            return idle(Mode::Unconfigured, Some(error.into()));
        }
        let cooling_until = self.cooling_until();
        let problem = self.state().last_failure.clone();
        let healthy = cooling_until.is_none() && problem.is_none();
        let mode = if healthy { Mode::Ready } else { Mode::Degraded };
        Status { mode, model: Some(settings.model), problem, cooling_until }
    }

    /// Asks Jev, with one retry after a timeout or an outage.
    pub async fn evaluate(&self, request: &Request, cancel: &CancellationToken) -> Decision {
        let started = Instant::now();
        let mut requests = 0;
        let outcome = match self.admit(request) {
            Ok(endpoint) => cancel
                .run_until_cancelled(self.ask(&endpoint, request, &mut requests))
                .await
                .unwrap_or_else(|| Err(Fallback::new(Reason::Cancelled, "the caller cancelled"))),
            Err(fallback) => Err(fallback),
        };
        Decision { outcome, requests, elapsed: started.elapsed() }
    }

    fn admit(&self, request: &Request) -> Result<Endpoint, Fallback> {
        let settings = self.settings();
        if !settings.enabled {
            return Err(Fallback::new(Reason::Disabled, "Jev is switched off"));
        }
        settings.validate()?;
        request.validate()?;
        let endpoint = self.endpoint(&settings)?;
        if self.cooling_until().is_some() {
            return Err(Fallback::new(Reason::CoolingDown, "Jev is paused after failures"));
        }
        Ok(endpoint)
    }

    async fn ask(
        &self,
        endpoint: &Endpoint,
        request: &Request,
        requests: &mut u32,
    ) -> Result<Response, Fallback> {
        *requests += 1;
        let mut result = self.ask_once(endpoint, request).await;
        if result.as_ref().is_err_and(Error::is_transient) && self.cooling_until().is_none() {
            sleep(RETRY_PAUSE).await;
            *requests += 1;
            result = self.ask_once(endpoint, request).await;
        }
        Ok(result?)
    }

    async fn ask_once(&self, endpoint: &Endpoint, request: &Request) -> Result<Response, Error> {
        let result = timeout(endpoint.settings().timeout, self.provider.ask(endpoint, request))
            .await
            .unwrap_or(Err(Error::Timeout))
            .and_then(|response| response.validate(request).map(|()| response));
        let now = (self.clock)();
        let mut state = self.state();
        // What happened under the old settings says nothing of the new ones.
        if state.settings == *endpoint.settings() {
            match &result {
                Ok(_) => state.cooldown.succeeded(),
                Err(error) => state.cooldown.failed(error, now),
            }
            state.last_failure = result.as_ref().err().cloned().map(Fallback::from);
        }
        result
    }

    fn endpoint(&self, settings: &Settings) -> Result<Endpoint, Error> {
        settings.endpoint(&(self.environment)(&settings.key_variable).unwrap_or_default())
    }

    fn cooling_until(&self) -> Option<SystemTime> {
        let now = (self.clock)();
        self.state().cooldown.until(now)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Judge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Judge").field("state", &self.state).finish_non_exhaustive()
    }
}
