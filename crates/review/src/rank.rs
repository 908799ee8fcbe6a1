//! A second opinion from Jev on which findings are worth showing. Without one, nothing changes.

use std::sync::Arc;

use agentcore_jev::{Judge, Question, Reason, Request};
use serde_json::{Value, json};

use crate::prepare::Prepared;
use crate::{Brief, Error, LeftOut, Omission, Report, Reviewer, prompt};

const RECORD: &str = "jev.json";
const THRESHOLD: f64 = 0.3;
const MAX_STATE_BYTES: usize = 48 << 10;
const MAX_REQUEST_BYTES: usize = 64 << 10;
/// What is halved to make the state fit, least useful first. Findings are never cut.
const EXPENDABLE: [&str; 8] = [
    "touched_areas",
    "generated",
    "changed_files",
    "rules",
    "style_rules",
    "acceptance_criteria",
    "summary",
    "title",
];

impl Reviewer {
    /// Has Jev order the findings and leave out those that it doubts.
    ///
    /// Jev is sent the brief, the changed paths and the findings with their quotes, but no diff or file.
    pub fn rank_with(mut self, judge: Arc<Judge>) -> Self {
        self.ranker = Some(judge);
        self
    }

    pub(crate) async fn rank(
        &self,
        prepared: &Prepared,
        brief: &Brief,
        report: &mut Report,
    ) -> Result<(), Error> {
        let Some(judge) = self.ranker.as_ref().filter(|_| !report.findings.is_empty()) else {
            return Ok(());
        };
        let model = judge.settings().model;
        let mut record = json!({"threshold": THRESHOLD, "configured_model": model, "outcome": "fallback", "requests": 0});
        let Some(request) =
            request(self.state(prepared, brief, report), report.findings.len(), &model)
        else {
            record["detail"] = "the findings alone are too large to send".into();
            return prepared.store.write(RECORD, &record);
        };
        let decision = judge.evaluate(&request, &self.cancel).await;
        record["requests"] = decision.requests.into();
        record["duration_ms"] = json!(decision.elapsed.as_millis() as u64);
        match decision.outcome {
            Err(fallback) if fallback.reason == Reason::Cancelled => return Ok(()),
            Err(fallback) => {
                record["reason"] = json!(fallback.reason);
                record["detail"] = fallback.detail.into();
            }
            Ok(response) => {
                let probabilities =
                    request.questions.iter().filter_map(|(id, _)| response.noul(id));
                let mut ranked: Vec<_> = probabilities.zip(report.findings.drain(..)).collect();
                ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
                record["outcome"] = "accepted".into();
                record["answering_model"] = json!(response.model);
                record["usage"] = json!(response.usage);
                record["probabilities"] =
                    ranked.iter().map(|(p, finding)| (finding.id.clone(), *p)).collect();
                for (probability, finding) in ranked {
                    if probability < THRESHOLD {
                        report
                            .left_out
                            .push(LeftOut { why: Omission::Improbable { probability }, finding });
                    } else {
                        report.findings.push(finding);
                    }
                }
            }
        }
        prepared.store.write(RECORD, &record)
    }

    fn state(&self, prepared: &Prepared, brief: &Brief, report: &Report) -> Value {
        let mut state = json!(brief);
        state["guide"] = include_str!("../prompts/rank.md").into();
        state["title"] = json!(report.reference.title);
        state["changed_files"] =
            prompt::file_list(&prepared.readable().collect::<Vec<_>>()).lines().collect();
        state["generated"] = prepared.bundle.generated.keys().cloned().collect();
        state["rules"] = self.rules_for(prepared).iter().map(ToString::to_string).collect();
        let findings = report.findings.iter().enumerate().map(|(index, finding)| {
            (key(index), json!(crate::Finding { excerpt: Vec::new(), ..finding.clone() }))
        });
        state["findings"] = findings.collect();
        state
    }
}

fn key(index: usize) -> String {
    format!("finding-{index}")
}

/// `None` if it cannot be made to fit.
fn request(state: Value, findings: usize, model: &str) -> Option<Request> {
    let mut request = (0..findings).map(key).fold(Request::new(state), |request, key| {
        let question =
            format!("Is {key} correct, specific, actionable and within the scope of this change?");
        request.ask(key, Question::noul(question))
    });
    while request.state.to_string().len() > MAX_STATE_BYTES
        || request.body(model).len() > MAX_REQUEST_BYTES
    {
        EXPENDABLE.iter().find(|field| halve(&mut request.state[**field]))?;
    }
    Some(request)
}

/// Whether there was anything left to halve.
fn halve(value: &mut Value) -> bool {
    match value {
        Value::Array(items) if !items.is_empty() => items.truncate(items.len() / 2),
        Value::String(text) if !text.is_empty() => {
            text.truncate(text.floor_char_boundary(text.len() / 2))
        }
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn context_is_halved_to_fit_and_findings_never_are() {
        let state = |bytes: usize| json!({"findings": "f".repeat(bytes), "summary": "kept", "changed_files": vec!["é"; 50_000]});
        let fitted = request(state(40_000), 1, "m").unwrap().state;
        assert!(fitted.to_string().len() <= MAX_STATE_BYTES);
        assert_eq!(
            (fitted["findings"].as_str().unwrap().len(), &fitted["summary"]),
            (40_000, &json!("kept"))
        );
        assert_eq!(request(state(50_000), 1, "m"), None);
    }
}
