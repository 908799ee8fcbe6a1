//! The options of a request that are judged by themselves.

use std::sync::Arc;

use agentcore_types::{Profile, Usd, text};

use crate::backend::{Descriptor, Feature, Unsupported};
use crate::session::AnswerSchema;
use crate::step::Step;
use crate::store::StoredSession;
use crate::{Error, Request, Runner};

pub(super) fn check(agent: &Descriptor, profile: &Profile, request: &Request) -> Result<(), Error> {
    if request.prompt.trim().is_empty() {
        return Err(Error::invalid("the prompt is empty", "say what the agent should do"));
    }
    let prompts = [&request.prompt, request.system_prompt.text().unwrap_or_default()];
    if prompts.iter().any(|prompt| prompt.len() > text::MAX_BYTES) {
        return Err(Error::invalid(
            format!("a prompt is larger than {} MiB", text::MAX_BYTES >> 20),
            "put the material in files that the agent can read",
        ));
    }
    if profile.max_turns == Some(0) || request.max_cost == Some(Usd::ZERO) {
        return Err(Error::invalid(
            "a limit of zero lets nothing run",
            "raise it, or leave it out for no limit",
        ));
    }
    if profile.compact_at_tokens.is_some() && profile.compact_at_tokens >= profile.prompt_tokens {
        return Err(Error::invalid("compact_at_tokens needs a larger prompt_tokens", "set both"));
    }
    if request.tape.is_some() && !request.fallbacks.is_empty() {
        return Err(Error::invalid(
            "a recording holds one agent's traffic",
            "leave out the fallbacks",
        ));
    }
    let needed = [
        (request.schema.is_some(), Feature::Schema),
        (request.approver.is_some(), Feature::Approvals),
        (!profile.packages.is_empty(), Feature::Packages),
    ];
    match needed.into_iter().find(|(is_needed, feature)| *is_needed && !agent.has(*feature)) {
        Some((_, feature)) => {
            let option =
                Unsupported::new(feature.to_string(), "do without it, or choose another agent");
            Err(Error::Unsupported { title: agent.title, option })
        }
        None => Ok(()),
    }
}

pub(super) fn schema(request: &Request) -> Result<Option<Arc<AnswerSchema>>, Error> {
    let compiled = request.schema.as_ref().map(AnswerSchema::new).transpose().map_err(|cause| {
        Error::invalid(
            format!("the schema is not valid: {cause}"),
            "give a JSON Schema with no remote references",
        )
    })?;
    Ok(compiled.map(Arc::new))
}

/// The session to continue, with the agent's own id for the conversation. No other agent is ever given that id.
pub(super) fn resumed(
    runner: &Runner,
    request: &Request,
    step: Step,
    agent: &Descriptor,
) -> Result<Option<(StoredSession, String)>, Error> {
    let Some(id) = &request.resume else { return Ok(None) };
    let session = runner.store().open(id)?;
    let record = session.record();
    match (record.agent == agent.name, session.conversation()?) {
        (true, Some(conversation)) => Ok(Some((session, conversation))),
        (false, _) if step.index > 0 => Ok(None),
        (false, _) => Err(Error::invalid(
            format!(
                "the session {} is {}'s, and no other agent can resume it",
                record.id, record.agent
            ),
            format!("use --agent {}, or start afresh", record.agent),
        )),
        (true, None) => Err(Error::invalid(
            format!("the session {} has no conversation to resume", record.id),
            "start afresh",
        )),
    }
}
