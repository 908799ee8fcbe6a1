//! A client for TypeSafe's System One, whose model Jev answers typed questions with probabilities.
//!
//! [`Client`] sends one [`Request`] and checks the [`Response`] against it. [`Judge`] wraps the
//! client so that Jev stays optional: it never fails, and it backs off when the service does.
//!
//! ```
//! use agentcore_jev::{CancellationToken, Judge, Question, Request, Settings};
//!
//! # tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
//! let request = Request::new("link step killed: out of memory")
//!     .ask("flaky", Question::noul("Would a rerun pass?"));
//! let judge = Judge::from_env(Settings::default()); // off until `enabled` is set
//! let decision = judge.evaluate(&request, &CancellationToken::new()).await;
//! let flaky = decision.response().and_then(|response| response.noul("flaky"));
//! assert_eq!(flaky, None);
//! # });
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]

mod client;
mod cooldown;
mod error;
mod judge;
mod request;
mod response;
mod settings;

#[cfg(feature = "testing")]
pub mod testing;

pub use client::{Client, MAX_RESPONSE_BYTES, Model, Provider};
pub use error::{Error, Reason};
pub use judge::{Decision, Fallback, Judge, Mode, Status};
pub use request::{Question, Request};
pub use response::{Answer, Response, Usage};
pub use settings::{Endpoint, Settings};
pub use tokio_util::sync::CancellationToken;
