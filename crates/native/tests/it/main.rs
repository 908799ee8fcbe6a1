//! The agent as an ACP client sees it, in this process, against the scripted model server.

#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod instructions;
mod mcp;
mod prompts;
mod stage;
mod tools;
