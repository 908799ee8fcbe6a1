//! Answering requests from a recording.

use std::cmp::Reverse;
use std::fs::File;
use std::sync::Mutex;

use agentcore_model::WireApi;
use agentcore_types::text;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::Response;
use http::header::CONTENT_TYPE;
use serde::Deserialize;

use super::relocate::relocate;
use super::{Content, Cue, Header, Take, VERSION};
use crate::{Error, Tape, lock};

/// A recording is held whole.
const MAX_BYTES: usize = 1 << 30;

#[derive(Debug)]
pub(crate) struct Player {
    unplayed: Mutex<Vec<(Cue, Response<Bytes>)>>,
    /// Whether any recorded request offered tools. If so, those that offer none are side requests.
    pub(crate) has_turns: bool,
}

impl Player {
    pub(crate) fn open(tape: &Tape, api: WireApi) -> Result<Self, Error> {
        let text = File::open(&tape.path).and_then(|file| text::read_with_endings(file, MAX_BYTES));
        match text.map_err(|error| error.to_string()).and_then(|text| read(&text, tape, api)) {
            Ok(takes) => {
                let has_turns = takes.iter().any(|(cue, _)| cue.tools);
                Ok(Self { unplayed: Mutex::new(takes), has_turns })
            }
            Err(cause) => Err(Error::Replay { path: tape.path.clone(), cause }),
        }
    }

    /// Takes out the reply whose request was most like this one; of equals, the earliest.
    pub(crate) fn play(&self, request: &Cue) -> Option<Response<Bytes>> {
        let mut unplayed = lock(&self.unplayed);
        let usable = || {
            let cues = unplayed.iter().map(|(cue, _)| cue).enumerate();
            cues.filter(|(_, cue)| request.is_answerable_by(cue))
        };
        let least = usable().map(|(_, cue)| request.distance(cue)).min()?;
        let nearest = usable().filter(|(_, cue)| request.distance(cue) == least);
        let (best, _) = nearest.min_by_key(|(_, cue)| Reverse(request.likeness(cue)))?;
        Some(unplayed.remove(best).1)
    }
}

fn read(text: &str, tape: &Tape, api: WireApi) -> Result<Vec<(Cue, Response<Bytes>)>, String> {
    #[derive(Deserialize)]
    struct Versioned {
        agentcore_recording: u32,
    }

    let lines = (1..).zip(text.lines());
    let mut lines = lines.filter(|(_, line)| !line.trim().is_empty());
    let (_, first) = lines.next().ok_or("it is empty")?;
    let Versioned { agentcore_recording: version } =
        serde_json::from_str(first).map_err(|_| "it is not a recording")?;
    if version != VERSION {
        return Err(format!("it has version {version}, and this program reads version {VERSION}"));
    }
    let header: Header = serde_json::from_str(first).map_err(|error| format!("header: {error}"))?;
    if header.api != api {
        return Err(format!("it holds {} traffic, and this agent speaks {api}", header.api));
    }
    let moved = header.workspace.as_deref().zip(tape.workspace.as_deref());
    let moved = moved.and_then(|(from, to)| from.to_str().zip(to.to_str()));
    let take = |line| -> Result<_, Box<dyn std::error::Error>> {
        let Take { request, status, content_type, body } = serde_json::from_str(line)?;
        let body = match (body, moved) {
            (Content::Text(text), Some((from, to))) if from != to => {
                relocate(&text, from, to).into()
            }
            (Content::Text(text), _) => text.into(),
            (Content::Base64(text), _) => BASE64_STANDARD.decode(text)?.into(),
        };
        let mut response = Response::builder().status(status);
        if let Some(content_type) = content_type {
            response = response.header(CONTENT_TYPE, content_type);
        }
        Ok((request, response.body(body)?))
    };
    lines.map(|(at, line)| take(line).map_err(|error| format!("line {at}: {error}"))).collect()
}
