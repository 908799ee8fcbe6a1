//! What the agent's own output adds to the report.

use std::collections::HashMap;

use agentcore_types::{Event, Usage, Usd};

use crate::backend::{Reading, Spent};

/// A session cannot grow its report without bound.
const MAX_NOTICES: usize = 64;
const MAX_NOTICE_BYTES: usize = 1024;
const MAX_OPEN_CALLS: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// The conversation's running total when this run began.
    earlier: Spent,
    /// The running total now, once the agent has reported any.
    total: Option<Spent>,
    pub(crate) model: Option<String>,
    pub(crate) conversation: Option<String>,
    pub(crate) last_text: String,
    pub(crate) turns: u32,
    pub(crate) notices: Vec<String>,
    last_event: Option<String>,
    open_mcp_calls: HashMap<String, String>,
}

impl Tally {
    pub(crate) fn resuming(earlier: Spent) -> Self {
        Self { earlier, ..Self::default() }
    }

    /// Takes in the events of one read.
    pub(crate) fn observe(&mut self, events: &[Event]) {
        let mut last_text = None;
        for event in events {
            match event {
                Event::Text { text } => last_text = Some(text),
                Event::Started { conversation, model } => {
                    self.conversation = Some(conversation.clone());
                    self.model.clone_from(model);
                }
                Event::Notice { message } => self.notice(message),
                Event::ToolCall { id, name, .. }
                    if name.starts_with("mcp__") && self.open_mcp_calls.len() < MAX_OPEN_CALLS =>
                {
                    self.open_mcp_calls.insert(id.clone(), name.clone());
                }
                Event::ToolResult { id, output, is_error } => {
                    if let Some(name) = self.open_mcp_calls.remove(id).filter(|_| *is_error) {
                        self.notice(&format!("the call of {name} failed: {output}"));
                    }
                }
                _ => {}
            }
        }
        if let Some(text) = last_text {
            self.last_text.clone_from(text);
        }
        if let Some(description) = events.iter().rev().find_map(describe) {
            self.last_event = Some(description);
        }
    }

    pub(crate) fn notice(&mut self, message: &str) {
        let message = &message[..message.floor_char_boundary(MAX_NOTICE_BYTES)];
        if self.notices.len() < MAX_NOTICES && !self.notices.iter().any(|known| known == message) {
            self.notices.push(message.to_owned());
        }
    }

    pub(crate) fn record(&mut self, reading: Reading) {
        self.total = Some(match reading {
            Reading::Total(total) => total,
            Reading::Increment(more) => {
                let so_far = self.total.unwrap_or(Spent {
                    cost: self.earlier.cost.or(Some(Usd::ZERO)),
                    ..self.earlier
                });
                let cost = so_far.cost.zip(more.cost).map(|(so_far, more)| so_far + more);
                Spent { usage: so_far.usage + more.usage, cost }
            }
        });
    }

    /// The conversation's running total, for the run that resumes it.
    pub(crate) fn total(&self) -> Option<Spent> {
        self.total
    }

    /// What this run spent by the agent's own count: only the growth of the total.
    pub(crate) fn spent(&self) -> Spent {
        let Some(total) = self.total else { return Spent { usage: Usage::default(), cost: None } };
        let cost =
            total.cost.map(|cost| cost.saturating_sub(self.earlier.cost.unwrap_or_default()));
        Spent { usage: total.usage.since(self.earlier.usage), cost }
    }

    /// The last thing that the agent did, to follow the words "stalled after".
    pub(crate) fn last_event(&self) -> String {
        self.last_event.clone().unwrap_or_else(|| "its start".into())
    }
}

fn describe(event: &Event) -> Option<String> {
    Some(match event {
        Event::ToolCall { name, .. } => format!("a call of the tool {name}"),
        Event::ToolResult { .. } => "a tool's result".into(),
        Event::Text { .. } | Event::TextDelta { .. } => "a message".into(),
        Event::Thinking { .. } => "its reasoning".into(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spent(input: u64) -> Spent {
        Spent { usage: Usage { input, ..Usage::default() }, cost: Some(Usd::from_nanos(input)) }
    }

    #[test]
    fn only_the_growth_of_a_running_total_is_charged() {
        let mut fresh = Tally::default();
        [1100, 1100, 1100, 3300]
            .into_iter()
            .for_each(|total| fresh.record(Reading::Total(spent(total))));
        assert_eq!(fresh.spent(), spent(3300));

        let mut resumed = Tally::resuming(spent(3300));
        assert_eq!(resumed.spent().cost, None);
        resumed.record(Reading::Total(spent(4400)));
        resumed.record(Reading::Increment(spent(100)));
        assert_eq!(resumed.spent(), spent(1200));
    }

    #[test]
    fn one_step_without_a_cost_makes_the_sum_unknown() {
        let mut tally = Tally::default();
        for step in [spent(1), Spent::default(), spent(1)] {
            tally.record(Reading::Increment(step));
        }
        assert_eq!(tally.spent().cost, None);
    }

    #[test]
    fn a_report_keeps_only_so_many_notices_and_so_much_of_each() {
        let mut tally = Tally::default();
        (100..200).for_each(|number| tally.notice(&format!("{number}{}", "é".repeat(600))));
        assert_eq!((tally.notices.len(), tally.notices[0].len()), (64, 1023));
    }
}
