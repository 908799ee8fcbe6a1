//! The Agent Client Protocol (version 1) as [`Client`] and as [`Server`]. Both speak
//! [`Event`](agentcore_types::Event). [`ClientMachine`] is the client without its I/O.
//!
//! ```
//! use agentcore_acp::{
//!     Agent, AgentInfo, Answer, Client, Content, Decision, RpcError, Server, SessionInfo, Setup,
//!     StopReason, Turn,
//! };
//! use agentcore_types::Event;
//!
//! struct Parrot;
//!
//! impl Agent for Parrot {
//!     type Session = ();
//!
//!     fn info(&self) -> AgentInfo {
//!         AgentInfo::new("parrot", "1.0.0")
//!     }
//!
//!     async fn new_session(&self, _: Setup) -> Result<(SessionInfo, ()), RpcError> {
//!         Ok((SessionInfo::new("only"), ()))
//!     }
//!
//!     async fn prompt(&self, _: &(), prompt: Vec<Content>, turn: Turn) -> Result<Answer, RpcError> {
//!         turn.send(&Event::Text { text: Content::join_text(&prompt) }).await;
//!         Ok(Answer::new(StopReason::EndTurn))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), agentcore_acp::Error> {
//! let (to_agent, agent_input) = tokio::io::duplex(4096);
//! let (agent_output, from_agent) = tokio::io::duplex(4096);
//! tokio::spawn(Server::new(Parrot).serve(agent_input, agent_output));
//!
//! let (client, mut updates) = Client::over_bytes(from_agent, to_agent, |_| async { Decision::Reject });
//! client.initialize().await?;
//! let session = client.new_session(&Setup::new("/project")).await?;
//! let answer = client.prompt(&session.id, &[Content::text("hello")]).await?;
//! while let Some(update) = updates.recv().await {
//!     if let Event::Settled { text, .. } = update.event {
//!         assert_eq!(text, "hello");
//!         break;
//!     }
//! }
//! assert_eq!(answer.await?.stop, StopReason::EndTurn);
//! # Ok(()) }
//! ```
//!
//! Only the schema types of the official Rust SDK are used. Its connection queues every message
//! without limit, so a peer that stops reading would make memory grow instead of slowing the sender.
//!
//! Steering is the extension `_session/steering`, announced as `_meta.steering.supported` in the
//! answer to `initialize`, as other ACP agents have it.

mod client;
mod data;
mod error;
mod lines;
mod rpc;
mod schema;
mod server;

pub use client::{Client, ClientMachine, Effect, History, PendingAnswer, Reply, Update, Updates};
pub use data::{
    AgentInfo, Answer, Choice, Content, Decision, Past, PermissionRequest, SessionInfo, Setting,
    Setup, Steering, StopReason, ToolKind,
};
pub use error::{Error, RpcError};
pub use lines::MAX_LINE_BYTES;
pub use server::{Agent, Replay, Server, Turn};
pub use tokio_util::sync::CancellationToken;
