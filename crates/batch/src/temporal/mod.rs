//! The same tasks on [Temporal](https://temporal.io), for more than one machine.
//!
//! [`Batch::submit`](crate::Batch::submit) starts one workflow for each task, and any number of [`Worker`]s run them.
//! A workflow's history has the task and its result. Grants and keys are each worker's own, and never enter it.

mod activity;
mod history;
mod offer;
mod submit;
mod worker;
mod workflow;

use std::fmt;
use std::time::Duration;

use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, TlsOptions};
use url::Url;

pub use worker::Worker;

use crate::Problem;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A task queue on a Temporal service.
#[derive(Clone)]
#[non_exhaustive]
pub struct Queue {
    /// `HOST:PORT`, or a URL. TLS is used for `https://`, and for `HOST:PORT` when there is a key.
    pub address: String,
    /// The namespace: `default` at first.
    pub namespace: String,
    /// The queue's name: `agentcore` at first.
    pub name: String,
    /// The service's own API key.
    pub api_key: Option<String>,
    /// How long the worker of a submitted task may be silent before another takes the task: 30 seconds at first.
    pub heartbeat_timeout: Duration,
}

impl Queue {
    /// The default queue of the service at `address`.
    pub fn new(address: impl Into<String>) -> Self {
        Self {
            address: address.into(),
            namespace: "default".into(),
            name: "agentcore".into(),
            api_key: None,
            heartbeat_timeout: Duration::from_secs(30),
        }
    }

    async fn connect(&self) -> Result<Client, Problem> {
        let unreachable = |cause: &dyn fmt::Display| {
            Problem::with(
                format!("cannot reach Temporal at {}: {cause}", self.address),
                "check the address; `temporal server start-dev` serves localhost:7233",
            )
        };
        let scheme = match (self.address.contains("://"), &self.api_key) {
            (true, _) => "",
            (false, Some(_)) => "https://",
            (false, None) => "http://",
        };
        let url = Url::parse(&format!("{scheme}{}", self.address))
            .map_err(|error| unreachable(&error))?;
        let tls = (url.scheme() == "https").then(TlsOptions::default);
        let options = ConnectionOptions::new(url)
            .identity(identity())
            .maybe_tls_options(tls)
            .maybe_api_key(self.api_key.clone())
            .build();
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, Connection::connect(options));
        let connection = connecting.await.map_err(|_| unreachable(&"it does not answer"))?;
        let connection = connection.map_err(|error| unreachable(&root_cause(&error)))?;
        Client::new(connection, ClientOptions::new(self.namespace.clone()).build())
            .map_err(|error| unreachable(&error))
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("address", &self.address)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// This process, as Temporal's own tools write it.
fn identity() -> String {
    format!("{}@{}", std::process::id(), rustix::system::uname().nodename().to_string_lossy())
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
