//! The proxy for the model: from the session's request to one that may go upstream.

pub(crate) mod dialect;
mod exchange;
pub(crate) mod json;
mod meter;
mod prices;
pub(crate) mod redact;
mod results;
pub(crate) mod shape;
mod system;
mod tools;
mod upstream;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use agentcore_model::wire;
use bytes::Bytes;
use http::header::UPGRADE;
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body::Body as _;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::exchange::Exchange;
use self::json::BadBody;
use self::meter::Meter;
use self::prices::Prices;
use self::shape::{Shaped, Shaper};
use self::upstream::Service;
use crate::body::{self, Body};
use crate::journal::Journal;
use crate::tape::{Player, Recorder};
use crate::token::Token;
use crate::{Config, Error, Patience, Shaping, Stop, TapeMode};

const MIB: usize = 1 << 20;
/// A request is held whole, since it is read, perhaps changed, and perhaps sent again.
const REQUEST_LIMIT_MIB: usize = 64;
/// What one session's requests may hold together. Each counts as at least one, which bounds their number too.
const HELD_LIMIT_MIB: usize = 256;
const MODEL_NAME_LIMIT: usize = 2048;

/// Why a request does not go upstream.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("that is not this session's token")]
    Token,
    #[error("this path is not one of the model's")]
    Path,
    #[error("the model is served over plain HTTP, not WebSocket")]
    WebSocket,
    #[error("a compressed request cannot be metered")]
    Compressed,
    #[error("the request is larger than {REQUEST_LIMIT_MIB} MiB")]
    TooLarge,
    #[error("the request broke off")]
    Broken,
    #[error(transparent)]
    Body(#[from] BadBody),
    #[error("{0}")]
    Stopped(Stop),
}

impl Refusal {
    /// 400 is the one status that no agent retries for long.
    fn status(&self) -> StatusCode {
        match self {
            Self::Token => StatusCode::UNAUTHORIZED,
            Self::Path => StatusCode::NOT_FOUND,
            Self::WebSocket => StatusCode::UPGRADE_REQUIRED,
            Self::Compressed => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Broken | Self::Body(_) | Self::Stopped(_) => StatusCode::BAD_REQUEST,
        }
    }
}

#[derive(Debug)]
enum Deck {
    Recording(Recorder),
    Replaying(Player),
}

#[derive(Debug)]
pub(crate) struct ModelProxy {
    service: Service,
    token: Token,
    shaping: Shaping,
    patience: Patience,
    meter: Arc<Meter>,
    journal: Arc<Journal>,
    deck: Option<Deck>,
    memory: Arc<Semaphore>,
    /// Replies in a row that broke after their first byte.
    cut_streams: AtomicU32,
    /// Requests in flight. They outlive the session's connections, so that their usage is read.
    flights: TaskTracker,
    cutting_off: CancellationToken,
}

impl ModelProxy {
    /// `None` if `config` has no upstream.
    pub(crate) fn new(
        config: &Config,
        token: &Token,
        journal: &Arc<Journal>,
    ) -> Result<Option<Self>, Error> {
        let Some(upstream) = &config.upstream else {
            let needs = [
                (config.limits.max_cost.is_some(), "a cost cap"),
                (config.limits.max_turns.is_some(), "a turn limit"),
                (config.shaping != Shaping::default(), "changing model requests"),
                (config.tape.is_some(), "recording or replaying"),
            ];
            let needed = needs.into_iter().find(|(is_set, _)| *is_set);
            return needed.map_or(Ok(None), |(_, option)| Err(Error::NoUpstream(option)));
        };
        let service = Service::new(upstream.clone(), &config.outbound)?;
        let prices = Prices::new(upstream);
        if let Some(model) = config.limits.max_cost.and_then(|_| prices.unpriced_session_model()) {
            return Err(Error::Unpriced(model.to_owned()));
        }
        let deck = config.tape.as_ref().map(|tape| match tape.mode {
            TapeMode::Record => Recorder::create(tape, upstream.api).map(Deck::Recording),
            TapeMode::Replay => Player::open(tape, upstream.api).map(Deck::Replaying),
        });
        let meter = Meter::new(config.limits, prices, Arc::clone(journal), config.store.clone());
        Ok(Some(Self {
            service,
            token: token.clone(),
            shaping: config.shaping.clone(),
            patience: config.patience,
            meter: meter.into(),
            journal: Arc::clone(journal),
            deck: deck.transpose()?,
            memory: Semaphore::new(HELD_LIMIT_MIB).into(),
            cut_streams: AtomicU32::new(0),
            flights: TaskTracker::new(),
            cutting_off: CancellationToken::new(),
        }))
    }

    pub(crate) fn base(&self) -> &Uri {
        &self.service.base
    }

    pub(crate) async fn answer(self: &Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        // Boxed, so that an idle connection does not carry room for it.
        Box::pin(self.try_answer(request)).await.unwrap_or_else(|refusal| self.refuse(&refusal))
    }

    async fn try_answer(
        self: &Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Refusal> {
        let (head, body) = request.into_parts();
        if head.headers.contains_key(UPGRADE) && head.method == http::Method::GET {
            return Err(Refusal::WebSocket);
        }
        // Read before any refusal: a client that is still writing would see a reset, and retry.
        let (bytes, memory) = self.read(body).await?;
        let call = self.service.recognise(&head).ok_or(Refusal::Path)?;
        if !self.token.admits(&head) {
            return Err(Refusal::Token);
        }
        if head.headers.get_all("content-encoding").iter().any(|coding| coding != "identity") {
            return Err(Refusal::Compressed);
        }
        let mut request = Shaped::default();
        if head.method != http::Method::GET {
            request = Shaper {
                api: self.service.api(),
                dialect: call.dialect(),
                kind: call.route.kind,
                shaping: &self.shaping,
                under_cost_cap: self.meter.limits.max_cost.is_some(),
            }
            .shape(&bytes)?;
        }
        // Where the path names the model, that is the one that runs, whatever the body says.
        request.model = call.route.model.clone().or(request.model);
        if request.model.as_ref().is_some_and(|model| model.len() > MODEL_NAME_LIMIT) {
            return Err(BadBody::WrongType("model").into());
        }
        let tab = if call.is_billed() {
            self.meter.admit(&request).await.map(Some)
        } else {
            self.meter.check_cap().map(|()| None)
        };
        let tab = tab.map_err(Refusal::Stopped)?;

        let (client, response) = oneshot::channel();
        let exchange = Exchange::new(Arc::clone(self), call, request, tab, client);
        self.flights.spawn(async move {
            exchange.run().await;
            drop(memory);
        });
        response.await.map_err(|_| Refusal::Broken)
    }

    async fn read(&self, body: Incoming) -> Result<(Bytes, OwnedSemaphorePermit), Refusal> {
        let limit = REQUEST_LIMIT_MIB * MIB;
        let expected = body.size_hint().exact().unwrap_or(limit as u64);
        if expected > limit as u64 {
            return Err(Refusal::TooLarge);
        }
        let room = Arc::clone(&self.memory).acquire_many_owned(expected as u32 / MIB as u32 + 1);
        let mut room = room.await.map_err(|_| Refusal::Broken)?;
        let bytes = match Limited::new(body, limit).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return Err(Refusal::TooLarge),
            Err(_) => return Err(Refusal::Broken),
        };
        let used = room.split(bytes.len() / MIB + 1).unwrap_or(room);
        Ok((bytes, used))
    }

    fn refuse(&self, refusal: &Refusal) -> Response<Body> {
        match refusal {
            Refusal::Stopped(Stop::Unpriced { model })
                if self.meter.prices.is_other_model(model)
                    || self.journal.read(|totals| totals.replies > 0) =>
            {
                self.journal.notice(format!("a request was refused: {refusal}"));
            }
            Refusal::Stopped(stop) => self.journal.gave_up(stop.clone()),
            Refusal::Compressed | Refusal::TooLarge | Refusal::Body(_) => {
                self.journal.notice(format!("a request was refused: {refusal}"));
            }
            Refusal::Token | Refusal::Path | Refusal::WebSocket | Refusal::Broken => {}
        }
        self.error_response(refusal.status(), &refusal.to_string())
    }

    /// An error of the gateway's own, in the shape that the agent's SDK reads.
    fn error_response(&self, status: StatusCode, message: &str) -> Response<Body> {
        let message = format!("agentcore: {message}");
        let json = wire::error_body(self.service.api(), status, "", &message);
        let mut response = body::response(status, "application/json", json);
        forbid_retry(&mut response);
        response
    }

    /// Waits for requests in flight, for `grace` at most, and saves the recording.
    pub(crate) async fn finish(self: &Arc<Self>, grace: Duration) {
        self.flights.close();
        if tokio::time::timeout(grace, self.flights.wait()).await.is_err() {
            self.cut_off();
            self.flights.wait().await;
        }
        if matches!(self.deck, Some(Deck::Recording(_))) {
            let proxy = Arc::clone(self);
            let _ = tokio::task::spawn_blocking(move || proxy.save_recording()).await;
        }
    }

    fn save_recording(&self) {
        if let Some(Deck::Recording(recorder)) = &self.deck
            && let Err(error) = recorder.save()
        {
            self.journal.notice(error.to_string());
        }
    }

    /// Makes requests in flight settle now, on an estimate.
    pub(crate) fn cut_off(&self) {
        self.cutting_off.cancel();
    }
}

/// Anthropic's and OpenAI's SDKs obey this header, so their retries do not multiply ours.
fn forbid_retry<B>(response: &mut Response<B>) {
    response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
}
