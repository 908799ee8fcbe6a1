//! What needs no agent. Whole batches are tested through the command, in `agentcore-cli`.
#![allow(clippy::unwrap_used, reason = "these are tests")]

mod default_build;
mod task_file;
