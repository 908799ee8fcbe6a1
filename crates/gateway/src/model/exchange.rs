//! One admitted request: its attempts, the relay of its reply, and its charge.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use agentcore_model::wire::{Observation, Observer};
use agentcore_model::{ErrorClass, ModelError};
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, LOCATION, SET_COOKIE};
use http::response::Parts;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::meter::Tab;
use super::redact::Secrets;
use super::shape::Shaped;
use super::upstream::Call;
use super::{Deck, MIB, ModelProxy, Refusal, forbid_retry};
use crate::body::{self, Body, Pipe};
use crate::tape::Cue;
use crate::{Happening, Stop};

const ERROR_LIMIT: usize = MIB;
const REPLY_LIMIT_MIB: usize = 256;
const ACTIVITY_INTERVAL: Duration = Duration::from_millis(100);

/// How an attempt went wrong.
enum Fault {
    /// Nothing has reached the session, so another attempt may follow. The upstream's own answer comes with it.
    Early(ModelError, Option<Box<Response<Bytes>>>),
    Refused(Stop),
    /// The gateway is shutting down.
    CutOff,
}

impl From<ModelError> for Fault {
    fn from(error: ModelError) -> Self {
        Self::Early(error, None)
    }
}

pub(super) struct Exchange {
    proxy: Arc<ModelProxy>,
    call: Call,
    request: Shaped,
    /// `None` for a free call, whose failures are also no concern of the session's.
    tab: Option<Tab>,
    client: Option<oneshot::Sender<Response<Body>>>,
    secrets: Secrets,
}

impl Exchange {
    pub(super) fn new(
        proxy: Arc<ModelProxy>,
        call: Call,
        request: Shaped,
        tab: Option<Tab>,
        client: oneshot::Sender<Response<Body>>,
    ) -> Self {
        Self { proxy, call, request, tab, client: Some(client), secrets: Secrets::default() }
    }

    pub(super) async fn run(mut self) {
        for attempt in 1.. {
            let outcome = self.attempt().await;
            if let Some(tab) = &mut self.tab {
                tab.store().await;
                tab.next_attempt();
            }
            match outcome {
                Ok(()) | Err(Fault::CutOff) => return,
                Err(Fault::Refused(stop)) => return self.refuse(stop),
                Err(Fault::Early(mut error, answer)) => {
                    error.message = self.secrets.mask_message(&error.message);
                    let Some(delay) = self.retry_delay(attempt, &error) else {
                        return self.fail(error, answer);
                    };
                    self.proxy.journal.failed(error.clone());
                    self.proxy.journal.tell(Happening::Retry { attempt, delay, failure: error });
                    let Some(client) = &mut self.client else { return };
                    if tokio::time::timeout(delay, client.closed()).await.is_ok() {
                        return;
                    }
                    if let Err(stop) = self.proxy.meter.check_cap() {
                        return self.refuse(stop);
                    }
                }
            }
        }
    }

    fn retry_delay(&self, attempt: u32, error: &ModelError) -> Option<Duration> {
        let is_live = self.tab.is_some() && !matches!(self.proxy.deck, Some(Deck::Replaying(_)));
        self.proxy.patience.backoff.next_delay(attempt, error).filter(|_| is_live)
    }

    async fn attempt(&mut self) -> Result<(), Fault> {
        let (mut head, mut body) = self.send().await?.into_parts();
        if head.headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
            if head.status.is_success() {
                self.charge(&Observation::default());
            }
            let message = "the upstream compressed its reply although it was asked not to";
            return Err(ModelError::new(ErrorClass::Protocol, message).into());
        }
        self.clean(&mut head.headers);
        if head.status.is_success() {
            return self.relay(head, body).await;
        }
        if head.status.is_redirection() {
            let message =
                format!("the upstream answered {}, and no redirect is followed", head.status);
            return Err(ModelError::new(ErrorClass::Protocol, message).into());
        }
        let mut text = Vec::new();
        while text.len() < ERROR_LIMIT
            && let Ok(Some(chunk)) = self.next_chunk(&mut body).await
        {
            text.extend_from_slice(&chunk);
        }
        let text = self.secrets.mask_error(&text);
        let error = ModelError::from_http(head.status, &head.headers, &text, Timestamp::now());
        Err(Fault::Early(error, Some(Response::from_parts(head, text.into()).into())))
    }

    async fn send(&mut self) -> Result<Response<Body>, Fault> {
        let proxy = Arc::clone(&self.proxy);
        if let Some(Deck::Replaying(player)) = &proxy.deck {
            return match player.play(&self.cue()) {
                Some(reply) => Ok(reply.map(body::whole)),
                None if self.tab.is_some() && (self.request.offers_tools || !player.has_turns) => {
                    Err(Fault::Refused(Stop::ReplayEnded))
                }
                None => {
                    let message = "this side request was not recorded";
                    Err(ModelError::new(ErrorClass::InvalidRequest, message).into())
                }
            };
        }
        let request =
            self.patiently(proxy.service.prepare(&self.call, &self.request.body)).await??;
        self.secrets = Secrets::of(request.headers());
        // The provider has the request by now, and bills it although we stop waiting.
        let sent = self.patiently(proxy.service.send(request)).await;
        Ok(sent.inspect_err(|_| self.charge(&Observation::default()))??)
    }

    /// Passes a successful reply on as it comes, and reads it to its end even if the session has hung up.
    async fn relay(&mut self, head: Parts, mut body: Body) -> Result<(), Fault> {
        let mut observer = Observer::new(self.call.route.dialect, &head.headers);
        let mut mask = self.secrets.for_reply();
        let mut next = self.next_chunk(&mut body).await;
        if let Ok(Some(first)) = &next {
            observer.feed(first);
        }
        if self.tab.is_some() {
            next = self.check_opening(observer.observation(), &head, next).map(Ok)?;
        }

        let is_recording = matches!(self.proxy.deck, Some(Deck::Recording(_)));
        let mut recorded = is_recording.then(|| (head.status, head.headers.clone(), Vec::new()));
        let (pipe, piped) = body::piped();
        let mut pipe = Some(pipe);
        self.respond(Response::from_parts(head, piped));
        let (mut size, mut is_settled, mut next_activity) = (0, false, Instant::now());
        let broken = loop {
            let chunk = match next {
                Ok(Some(chunk)) => mask.pass(chunk),
                Ok(None) => break None,
                Err(fault) => break Some(fault),
            };
            if Instant::now() >= next_activity {
                next_activity = Instant::now() + ACTIVITY_INTERVAL;
                self.proxy.journal.tell(Happening::Activity);
            }
            // The agent acts on the last event at once, so the figures must be whole before it has it.
            if !is_settled {
                let seen = observer.observation();
                is_settled = seen.complete || provider_error(seen).is_some();
                if is_settled {
                    self.settle(seen, None);
                }
            }
            recorded.iter_mut().for_each(|(.., bytes)| bytes.extend_from_slice(&chunk));
            size += chunk.len();
            self.pass_on(&mut pipe, Ok(chunk)).await;
            next = if size > REPLY_LIMIT_MIB * MIB {
                let message = format!("the reply is larger than {REPLY_LIMIT_MIB} MiB");
                Err(ModelError::new(ErrorClass::TooLarge, message).into())
            } else {
                self.next_chunk(&mut body).await
            };
            if let Ok(Some(chunk)) = &next {
                observer.feed(chunk);
            }
        };

        let seen = observer.finish();
        match &broken {
            Some(Fault::Early(error, _)) if !is_settled => self.settle(&seen, Some(error)),
            None if !is_settled => self.settle(&seen, None),
            _ => self.charge(&seen),
        }
        let rest = mask.rest();
        if let Some((status, headers, mut bytes)) = recorded {
            bytes.extend_from_slice(&rest);
            self.record(status, &headers, bytes);
        }
        if let Some(tab) = &mut self.tab {
            tab.store().await;
        }
        let last = match broken {
            Some(_) if !seen.complete => Err(io::ErrorKind::ConnectionAborted.into()),
            _ => Ok(rest),
        };
        self.pass_on(&mut pipe, last).await;
        Ok(())
    }

    /// Hands `chunk` to the session, and lets go of one that has hung up or stopped reading.
    async fn pass_on(&self, pipe: &mut Option<Pipe>, chunk: io::Result<Bytes>) {
        let ModelProxy { patience, cutting_off, .. } = &*self.proxy;
        if let Some(open) = pipe {
            let sent = cutting_off.run_until_cancelled(open.send_timeout(chunk, patience.unread));
            if !matches!(sent.await, Some(Ok(()))) {
                *pipe = None;
            }
        }
    }

    /// A reply that ends or fails at its very start can still be tried again, unseen by the session.
    fn check_opening(
        &mut self,
        seen: &Observation,
        head: &Parts,
        first: Result<Option<Bytes>, Fault>,
    ) -> Result<Option<Bytes>, Fault> {
        let fault = match (first, &seen.error) {
            (Ok(Some(chunk)), Some(error)) if error.retryable => {
                let chunk = self.secrets.mask_error(&chunk).into();
                Fault::Early(error.clone(), Some(Response::from_parts(head.clone(), chunk).into()))
            }
            (Ok(Some(chunk)), _) => return Ok(Some(chunk)),
            (Ok(None), _) => truncated().into(),
            (Err(fault), _) => fault,
        };
        self.charge(seen);
        Err(fault)
    }

    /// Charges a reply that the session has begun to read, and notes how it ended.
    fn settle(&mut self, seen: &Observation, broken: Option<&ModelError>) {
        self.charge(seen);
        if self.tab.is_none() {
            return;
        }
        let proxy = &self.proxy;
        if seen.complete && provider_error(seen).is_none() {
            proxy.cut_streams.store(0, Ordering::Relaxed);
            proxy.journal.replied(self.request.offers_tools);
        } else {
            let mut error = broken.or(seen.error.as_ref()).cloned().unwrap_or_else(truncated);
            error.message = self.secrets.mask_message(&error.message);
            let cuts = proxy.cut_streams.fetch_add(1, Ordering::Relaxed) + 1;
            let is_final = !error.retryable || cuts >= proxy.patience.cut_streams;
            self.note_failure(error, is_final);
        }
        self.tab.iter_mut().for_each(Tab::release);
    }

    /// A provider that reports an error before it has generated or counted anything bills nothing.
    fn charge(&mut self, seen: &Observation) {
        if provider_error(seen).is_none() || seen.usage.is_some() || seen.output_bytes > 0 {
            self.tab.iter_mut().for_each(|tab| tab.charge(seen));
        }
    }

    /// Remembers `error`, and gives up on the session if it is final and the agent has no way round it.
    fn note_failure(&self, error: ModelError, is_final: bool) {
        let Self { proxy, request, .. } = self;
        let model = request.model.as_deref().unwrap_or_default();
        if !request.offers_tools && proxy.meter.prices.is_other_model(model) {
            return proxy.journal.notice(format!("a side request to {model} failed: {error}"));
        }
        proxy.journal.failed(error.clone());
        let agent_may_recover =
            matches!(error.class, ErrorClass::InvalidRequest | ErrorClass::ContextOverflow);
        if is_final && !agent_may_recover {
            proxy.journal.gave_up(Stop::Upstream(error));
        }
    }

    /// Ends the attempts, and hands the session the upstream's last answer.
    fn fail(&mut self, error: ModelError, answer: Option<Box<Response<Bytes>>>) {
        let response = match answer {
            Some(mut answer) => {
                self.record(answer.status(), answer.headers(), answer.body().to_vec());
                forbid_retry(&mut answer);
                answer.map(body::whole)
            }
            None => self.proxy.error_response(StatusCode::BAD_GATEWAY, &error.message),
        };
        if self.tab.is_some() {
            self.note_failure(error, true);
        }
        self.respond(response);
    }

    fn refuse(&mut self, stop: Stop) {
        let response = self.proxy.refuse(&Refusal::Stopped(stop));
        self.respond(response);
    }

    fn respond(&mut self, response: Response<Body>) {
        if let Some(client) = self.client.take() {
            let _ = client.send(response);
        }
    }

    /// Leaves the reply's headers that the session may see. Without a length, the body ends only
    /// when the gateway ends it, which is after the charge.
    fn clean(&self, headers: &mut HeaderMap) {
        body::strip_hop_by_hop(headers);
        let leaks = headers.iter().filter(|(_, value)| self.secrets.found_in(value.as_bytes()));
        let leaks: Vec<_> = leaks.map(|(name, _)| name.clone()).collect();
        for name in leaks.into_iter().chain([CONTENT_LENGTH, LOCATION, SET_COOKIE]) {
            headers.remove(name);
        }
    }

    fn cue(&self) -> Cue {
        let mut secrets = self.secrets.random_ones();
        secrets.add(self.proxy.token.secret_part().as_bytes());
        Cue::new(self.call.dialect(), self.call.uri.path(), &self.request).scrubbed(&secrets)
    }

    fn record(&self, status: StatusCode, headers: &HeaderMap, body: Vec<u8>) {
        if let Some(Deck::Recording(recorder)) = &self.proxy.deck {
            let mut token = Secrets::default();
            token.add(self.proxy.token.secret_part().as_bytes());
            recorder.add(self.cue(), status, headers, token.mask_error(&body));
        }
    }

    async fn next_chunk(&self, body: &mut Body) -> Result<Option<Bytes>, Fault> {
        while let Some(frame) = self.patiently(body.frame()).await? {
            let frame = frame.map_err(|error| {
                ModelError::new(ErrorClass::Truncated, format!("the reply broke off: {error}"))
            })?;
            if let Some(chunk) = frame.into_data().ok().filter(|chunk| !chunk.is_empty()) {
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }

    /// Waits for the upstream, unless it is silent for too long or the gateway shuts down.
    fn patiently<T, F: Future<Output = T>>(
        &self,
        step: F,
    ) -> impl Future<Output = Result<T, Fault>> + use<'_, T, F> {
        let ModelProxy { patience, cutting_off, .. } = &*self.proxy;
        async move {
            match cutting_off
                .run_until_cancelled(tokio::time::timeout(patience.silence, step))
                .await
            {
                Some(Ok(value)) => Ok(value),
                Some(Err(_)) => {
                    let message = format!("the upstream was silent for {:?}", patience.silence);
                    let mut error = ModelError::new(ErrorClass::Connection, message);
                    error.retryable = false;
                    Err(error.into())
                }
                None => Err(Fault::CutOff),
            }
        }
    }
}

/// The error that the provider put in its reply, as against trouble in reading the reply.
fn provider_error(seen: &Observation) -> Option<&ModelError> {
    use ErrorClass::{Protocol, TooLarge, Truncated};
    seen.error.as_ref().filter(|error| !matches!(error.class, Protocol | TooLarge | Truncated))
}

fn truncated() -> ModelError {
    ModelError::new(ErrorClass::Truncated, "the reply ended before it was whole")
}
