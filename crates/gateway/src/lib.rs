//! A session's only way out.
//!
//! One [`Gateway`] serves one session. For the model it swaps the session's token for the real key,
//! meters every reply and holds the cost cap. For other hosts it is an HTTP and `CONNECT` proxy with
//! an allowlist. The caller hands it listening sockets that the session can reach.
//!
//! ```
//! use std::time::Duration;
//!
//! use agentcore_gateway::{Config, Credential, Gateway, Upstream, WireApi};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut config = Config::default();
//! let base_url = "https://api.anthropic.com".parse()?;
//! config.upstream = Some(Upstream::new(WireApi::Anthropic, base_url, Credential::key("sk-…")));
//! config.limits.max_cost = Some("2.50".parse()?);
//!
//! let (gateway, _happenings) = Gateway::new(config)?;
//! let address = gateway.serve_loopback()?;
//! println!("ANTHROPIC_BASE_URL=http://{address} ANTHROPIC_API_KEY={}", gateway.token());
//!
//! let totals = gateway.shutdown(Duration::from_secs(2)).await;
//! assert_eq!(totals.replies, 0);
//! # Ok(())
//! # }
//! ```

mod body;
mod config;
mod error;
mod gateway;
mod happening;
mod journal;
mod model;
mod net;
mod server;
mod snapshot;
mod tape;
mod token;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use agentcore_model::{Credential, WireApi};
pub use config::{
    Config, HostedWeb, Limits, Patience, Shaping, SpendStore, SystemText, Tape, TapeMode, Upstream,
};
pub use error::Error;
pub use gateway::Gateway;
pub use happening::{Happening, Happenings};
pub use net::{Connection, Dialer, Outbound, Resolver};
pub use snapshot::{ModelSpend, Snapshot, Stop, ending_of};

/// A panic in one request's task must not take the session's figures with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
