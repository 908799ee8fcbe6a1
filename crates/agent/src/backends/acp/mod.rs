//! The conversation with any agent that speaks the Agent Client Protocol.
//!
//! A backend returns an [`AcpDriver`], with an [`Adapter`] for the ways in which its agent is peculiar.

mod adapter;
mod driver;

pub use adapter::{Adapter, Call, Chunk, Plain, UsageSpan};
pub use agentcore_acp::ToolKind;
pub use driver::AcpDriver;
