//! An agent's output, through its backend's driver. For the agents that speak ACP, that is our client too.

use agentcore_agent::backend::{Approvals, Backend, Decision, Detail, Instruction, Outbox, Turn};
use agentcore_types::Event;

use crate::support::json_lines;

/// The input is the agent's lines. One that begins with `!` stands for an instruction of the runner's.
///
/// The agent is sent only whole lines of JSON, a raw event has the line as it came, and what comes out is in
/// proportion to what went in.
pub(super) fn stream(backend: &dyn Backend, input: &[u8]) {
    let mut turn = Turn::default();
    (turn.workdir, turn.approvals, turn.detail) =
        ("/work".into(), Approvals::Caller, Detail::Deltas);
    let (mut driver, mut out) = (backend.driver(&turn), Outbox::default());
    driver.instruct(Instruction::Prompt("Begin.".into()), &mut out);

    let (text, mut answered) = (String::from_utf8_lossy(input), 0);
    for line in text.lines() {
        let seen = out.events().len();
        match line.as_bytes() {
            [b'!', b's', ..] => driver.instruct(Instruction::Steer(line.into()), &mut out),
            [b'!', b'i', ..] => driver.instruct(Instruction::Interrupt, &mut out),
            [b'!', word, ..] => {
                let decision = if *word == b'a' { Decision::Allow } else { Decision::Deny };
                for permission in out.asked().skip(answered).cloned().collect::<Vec<_>>() {
                    driver.instruct(Instruction::Answer(permission, decision), &mut out);
                    answered += 1;
                }
            }
            _ => driver.read(line, &mut out),
        }
        for event in &out.events()[seen..] {
            if let Event::Raw { line: raw } = event {
                assert_eq!(raw.trim(), line.trim());
            }
        }
    }

    json_lines(out.sent());
    let events = serde_json::to_vec(out.events()).expect("events can be written");
    assert!(
        events.len() + out.sent().len() <= 4096 + 128 * input.len(),
        "the output is out of proportion"
    );
}
