//! The client and the judge, against the stand-ins.
#![allow(clippy::unwrap_used)]

mod client;
mod judge;
mod sdk;

use agentcore_jev::{Question, Request};
use serde_json::{Value, json};

const KEY: &str = "dummy-key-123";

/// The same questions as in `fixtures/peers/jev-sdk.ts`. The options are not in alphabetical order.
fn request() -> Request {
    Request::new(json!({"log": "link step killed: \"out of memory\" é你🦀\n"}))
        .ask("flaky", Question::noul_with("Would a rerun pass?", "transient", "repeatable"))
        .ask("owner", Question::choice("Who?", [("infra", Some("machines")), ("author", None)]))
        .ask("harm", Question::score(json!({"ask": "How bad?"}), ["none", "slows", "blocks"]))
        .ask("bare", Question::noul("Is it urgent?"))
}

fn answer() -> Value {
    json!({
        "model": "jev-1.13.0",
        "usage": {"input_tokens": 120, "output_tokens": null, "cost": 0.001},
        "answers": {
            "flaky": {"type": "noul", "noul": 0.71},
            "bare": {"type": "noul", "noul": 0.0},
            "owner": {"type": "choice", "choice": "infra", "confidence": 0.8,
                      "probabilities": {"infra": 0.9, "author": 0.12}},
            "harm": {"type": "score", "score": 1.3, "confidence": 0.5,
                     "probabilities": {"0": 0.1, "1": 0.5, "2": 0.4},
                     "legend": {"0": "none", "1": "slows", "2": "blocks"}}
        }
    })
}
