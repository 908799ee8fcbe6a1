//! Recordings of a session's model traffic: JSON lines, a header and then one line for each reply.

mod cue;
mod player;
mod recorder;
mod relocate;

use std::path::PathBuf;

use agentcore_model::WireApi;
use serde::{Deserialize, Serialize};

pub(crate) use cue::Cue;
pub(crate) use player::Player;
pub(crate) use recorder::Recorder;

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
struct Header {
    agentcore_recording: u32,
    api: WireApi,
    workspace: Option<PathBuf>,
}

/// One reply, and what is needed to tell which request it answers.
#[derive(Debug, Serialize, Deserialize)]
struct Take {
    request: Cue,
    status: u16,
    content_type: Option<String>,
    #[serde(flatten)]
    body: Content,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Text(String),
    /// For Bedrock's binary frames, and text that was cut inside a character.
    Base64(String),
}
