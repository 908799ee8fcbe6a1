//! A model server on loopback that answers from a script, for tests.
//!
//! One [`ScriptedServer`] speaks every wire API and tells them apart by path, so the same script
//! drives any client or coding agent. It runs on its own thread, and stops when it is dropped.

mod received;
mod render;
mod reply;
mod serve;

use std::collections::VecDeque;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use agentcore_types::Usage;
use tokio::sync::{oneshot, watch};

pub use self::received::{Received, ReceivedResult};
pub use self::reply::{Cut, Gate, Reply};
use crate::WireApi;

type Respond = Box<dyn FnMut(&Received) -> Reply + Send>;
type Matches = Box<dyn Fn(&Received) -> bool + Send>;

/// A running server.
pub struct ScriptedServer {
    address: SocketAddr,
    shared: Arc<Shared>,
    stop: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    script: Mutex<Script>,
    log: watch::Sender<Log>,
}

#[derive(Default)]
struct Script {
    key: Option<String>,
    rules: Vec<(Matches, Reply)>,
    queue: VecDeque<Reply>,
    respond: Option<Respond>,
}

struct Log {
    count: usize,
    requests: VecDeque<Received>,
    keep: usize,
    billed: Usage,
}

impl ScriptedServer {
    /// Starts a server that gives these replies in order. A request after the last one gets
    /// status 400.
    ///
    /// # Panics
    /// If it cannot listen on loopback.
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::launch(Script { queue: replies.into_iter().collect(), ..Script::default() })
    }

    /// Starts a server that asks `respond` for each reply. If that panics, the request gets
    /// status 400 with the panic's message.
    ///
    /// # Panics
    /// If it cannot listen on loopback.
    pub fn respond(respond: impl FnMut(&Received) -> Reply + Send + 'static) -> Self {
        Self::launch(Script { respond: Some(Box::new(respond)), ..Script::default() })
    }

    fn launch(script: Script) -> Self {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("loopback has a free port");
        let address = listener.local_addr().expect("a bound socket has an address");
        let log =
            Log { count: 0, requests: VecDeque::new(), keep: usize::MAX, billed: Usage::default() };
        let shared = Arc::new(Shared { script: Mutex::new(script), log: watch::Sender::new(log) });
        let (stop, stopped) = oneshot::channel();
        let served = Arc::clone(&shared);
        let thread = std::thread::spawn(move || {
            serve::run(listener, served, stopped)
                .expect("the scripted server can start its runtime");
        });
        Self { address, shared, stop: Some((stop, thread)) }
    }

    /// Answers status 401 to a request without `key`, in whichever header.
    #[must_use]
    pub fn require_key(self, key: impl Into<String>) -> Self {
        self.shared.script().key = Some(key.into());
        self
    }

    /// Gives `reply` to each request that `matches`, without using up the script. This suits the
    /// side requests of agents, such as one for a title.
    #[must_use]
    pub fn when(self, matches: impl Fn(&Received) -> bool + Send + 'static, reply: Reply) -> Self {
        self.shared.script().rules.push((Box::new(matches), reply));
        self
    }

    /// Keeps only the last `count` requests, for a long run.
    #[must_use]
    pub fn keep_last(self, count: usize) -> Self {
        self.shared.log.send_modify(|log| log.keep = count);
        self
    }

    /// Adds replies to the end of the list.
    pub fn push(&self, replies: impl IntoIterator<Item = Reply>) {
        self.shared.script().queue.extend(replies);
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The base URL to give a client of `api`.
    pub fn base_url(&self, api: WireApi) -> String {
        let prefix = match api {
            WireApi::Anthropic | WireApi::Bedrock => "",
            WireApi::ChatCompletions | WireApi::Responses => "/v1",
            WireApi::AzureResponses => "/openai/v1",
            WireApi::CodexResponses => "/backend-api",
            WireApi::Gemini => "/v1beta",
            WireApi::Vertex => "/v1/publishers/google",
            WireApi::Mistral => "/mistral/v1",
            WireApi::PiMessages => "/pi",
        };
        format!("{}{prefix}", self.url())
    }

    /// The requests for a reply so far, refused ones too. Token counts and the like are left out.
    pub fn requests(&self) -> Vec<Received> {
        self.shared.log.borrow().requests.iter().cloned().collect()
    }

    /// How many requests for a reply there have been.
    pub fn request_count(&self) -> usize {
        self.shared.log.borrow().count
    }

    /// Waits until there have been `count` requests for a reply.
    pub async fn wait_for_requests(&self, count: usize) {
        let _ = self.shared.log.subscribe().wait_for(|log| log.count >= count).await;
    }

    /// How many replies of the list have not been given.
    pub fn remaining(&self) -> usize {
        self.shared.script().queue.len()
    }

    /// The usage of every reply that was begun, in full even if it was cut or nobody read it.
    pub fn billed(&self) -> Usage {
        self.shared.log.borrow().billed
    }
}

impl Shared {
    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ScriptedServer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.stop.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for ScriptedServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedServer").field("address", &self.address).finish_non_exhaustive()
    }
}
