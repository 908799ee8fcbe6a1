//! The agents that come with this crate, each in a folder of its own.

pub mod acp;
mod claude;
mod codex;
mod copilot;
mod gemini;
mod native;
mod opencode;
mod pi;

use std::sync::Arc;

pub use claude::Claude;
pub use codex::Codex;
pub use copilot::Copilot;
pub use gemini::Gemini;
pub use native::Native;
pub use opencode::OpenCode;
pub use pi::Pi;

use crate::backend::Backend;

/// Every built-in backend, in the order in which a default agent is chosen.
pub fn all() -> Vec<Arc<dyn Backend>> {
    vec![
        Arc::new(Claude),
        Arc::new(Codex),
        Arc::new(OpenCode),
        Arc::new(Pi),
        Arc::new(Copilot),
        Arc::new(Gemini),
        Arc::new(Native),
    ]
}
