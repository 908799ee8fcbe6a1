//! How each built-in agent is told to do an [`Action`].

mod claude;
mod codex;
mod copilot;
mod gemini;
mod native;
mod opencode;
mod pi;

use std::path::Path;

use crate::{Action, Reply};

/// Turns an action into the reply that makes one agent, working in a project, do it.
pub type Dialect = fn(Action, &Path) -> Reply;

pub(crate) fn of(agent: &str) -> Option<Dialect> {
    Some(match agent {
        "claude" => claude::reply,
        "codex" => codex::reply,
        "native" => native::reply,
        "pi" => pi::reply,
        "copilot" => copilot::reply,
        "gemini" => gemini::reply,
        "opencode" => opencode::reply,
        _ => return None,
    })
}
