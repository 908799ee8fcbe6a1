//! Serve, filter and call MCP tools.
//!
//! - A [`Registry`] holds typed [`Tool`]s and gives each role a [`Server`] with its share of them.
//! - A [`Server`] answers on stdio, in memory, or over HTTP for the length of a [`Lease`].
//! - [`Done`] is the tool by which an agent reports its outcome.
//! - [`files`] has the read, list and search tools, which cannot leave their roots.
//! - [`filter`] puts an allowlist in front of another server.
//! - A [`Client`] lists and calls the tools of any server.
//!
//! ```
//! use agentcore_mcp::{Registry, RolePolicy, Tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Greeting {
//!     name: String,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut registry = Registry::new(["writer", "reviewer"], RolePolicy::Reject, RolePolicy::Reject)?;
//! let greet = Tool::new("greet", "Says hello.", |input: Greeting| async move {
//!     Ok(format!("Hello, {}", input.name))
//! });
//! registry.add(greet.roles(["writer"]))?;
//!
//! assert!(registry.server("reviewer", "demo", "1.0")?.tools().is_empty());
//! let client = registry.server("writer", "demo", "1.0")?.connect().await?;
//! let output = client.call("greet", serde_json::json!({ "name": "Ada" })).await?;
//! assert_eq!(output.text(), "Hello, Ada");
//! # Ok(()) }
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]

mod client;
mod done;
mod http;
mod lease;
mod output;
mod registry;
mod server;
mod stream;
mod tool;
mod wire;

pub mod files;
pub mod filter;

#[cfg(feature = "http-client")]
pub use client::http_client;
pub use client::{CallerServer, Client, ClientError, Environment, VetError};
pub use done::Done;
pub use lease::{Endpoint, Lease, LeaseError, Listener};
pub use output::{Content, Output, ToolError};
pub use registry::{Registry, RegistryError, RolePolicy};
pub use server::Server;
pub use tokio_util::sync::CancellationToken;
pub use tool::{Hints, Tool, ToolInfo};
pub use wire::MAX_MESSAGE_BYTES;
