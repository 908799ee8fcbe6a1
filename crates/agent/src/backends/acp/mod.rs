//! The conversation with any agent that speaks the Agent Client Protocol.
//!
//! A backend returns an [`AcpDriver`], with an [`Adapter`] for the ways in which its agent is peculiar.
//! [`AnyAgent`] runs an agent that has no backend of its own.

mod adapter;
mod any;
mod driver;

pub(crate) use adapter::mcp_name;
pub use adapter::{Adapter, Call, Chunk, Plain, UsageSpan, as_text};
pub use agentcore_acp::ToolKind;
pub use any::AnyAgent;
pub use driver::AcpDriver;
