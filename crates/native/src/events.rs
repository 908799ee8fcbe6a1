//! The loop's events and messages, as those that every agent reports.

use agentcore_acp::Past;
use agentcore_loop::EventKind;
use agentcore_model::{Block, Delta, Message, ToolCall};
use agentcore_types::Event;

/// Appends what `kind` means to `out`. A delta joins the one before it, so that whatever is
/// already waiting leaves as one line.
pub(crate) fn translate(kind: EventKind, out: &mut Vec<Event>) {
    let event = match (kind, out.last_mut()) {
        (EventKind::MessageUpdate { delta }, last) => match (delta, last) {
            (Delta::Text { text, .. }, Some(Event::TextDelta { text: open }))
            | (Delta::Thinking { text, .. }, Some(Event::Thinking { text: open })) => {
                return open.push_str(&text);
            }
            (Delta::Text { text, .. }, _) if !text.is_empty() => Event::TextDelta { text },
            (Delta::Thinking { text, .. }, _) if !text.is_empty() => Event::Thinking { text },
            _ => return,
        },
        (EventKind::MessageEnd { message }, _) => {
            let whole = message.as_assistant().filter(|reply| !reply.is_failed());
            let Some(text) = whole.map(|r| r.text()).filter(|text| !text.is_empty()) else {
                return;
            };
            Event::Text { text }
        }
        (EventKind::ToolExecutionStart { call }, _) => tool_call(&call),
        (EventKind::ToolExecutionEnd { call_id, output, .. }, _) => {
            Event::ToolResult { id: call_id, output: output.text(), is_error: output.is_error }
        }
        (EventKind::AutoRetryStart { attempt, delay_ms, error, .. }, _) => {
            Event::Retry { attempt: attempt - 1, delay_ms, message: error.to_string() }
        }
        (EventKind::ContextCompactionEnd { tokens_before, tokens_after, success: true }, _) => {
            let message = format!(
                "compacted the context from about {tokens_before} to {tokens_after} tokens"
            );
            Event::Notice { message }
        }
        _ => return,
    };
    out.push(event);
}

/// A stored message, for a client that loads its session.
pub(crate) fn past(message: &Message) -> Vec<Past> {
    match message {
        Message::System(_) => Vec::new(),
        Message::User(_) => vec![Past::User(message.text())],
        Message::Assistant(reply) => {
            let events = reply.content.iter().filter_map(|block| match block {
                Block::Text(text) => Some(Event::Text { text: text.clone() }),
                Block::Thinking(text) => Some(Event::Thinking { text: text.clone() }),
                Block::ToolCall(call) => Some(tool_call(call)),
                Block::Media(_) => None,
            });
            events.map(Past::Agent).collect()
        }
        Message::Tool(result) => vec![Past::Agent(Event::ToolResult {
            id: result.call_id.clone(),
            output: message.text(),
            is_error: result.is_error,
        })],
    }
}

fn tool_call(call: &ToolCall) -> Event {
    let input = serde_json::from_str(&call.arguments).unwrap_or_default();
    Event::ToolCall { id: call.id.clone(), name: call.name.clone(), input }
}
