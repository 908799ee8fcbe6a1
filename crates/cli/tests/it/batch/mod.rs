//! `agentcore batch`, with the agent `native` on a scripted model.

mod factory;
mod local;
mod ordeal;
mod shop;
#[cfg(feature = "temporal")]
mod temporal;
