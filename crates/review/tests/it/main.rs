//! The pipeline from outside, on a scripted agent.
#![allow(clippy::unwrap_used)]

mod artifacts;
mod evaluation;
mod follow_up;
mod gathering;
mod notes;
mod output;
mod patches;
mod pipeline;
mod preparing;
mod support;
