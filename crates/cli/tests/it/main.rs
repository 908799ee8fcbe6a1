//! The `agentcore` command, as a user runs it.
#![allow(clippy::unwrap_used, reason = "these are tests")]

mod batch;
mod command;
mod confinement;
mod container;
mod doctor;
mod inputs;
mod manual;
mod native;
mod networks;
mod project;
mod refusals;
mod review;
mod run;
mod serving;
mod sessions;
mod tasks;
mod toolchains;
mod without_namespaces;
mod workspaces;
mod worktrees;
