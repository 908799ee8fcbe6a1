//! The targets. Each says what must hold of any input, and panics where it does not.

mod acp;
mod archive;
mod drivers;
mod gateway;
mod mcp;
mod review;
mod settings;
mod wire;

use std::collections::BTreeMap;

use agentcore_model::WireApi;

pub(crate) type Target = Box<dyn Fn(&[u8]) + Send + Sync>;

/// By name, which is also that of the target's directory in `fixtures/fuzz`.
pub(crate) fn all() -> BTreeMap<String, Target> {
    let mut all = BTreeMap::<String, Target>::new();
    let mut add = |name: &str, target: Target| drop(all.insert(name.to_owned(), target));
    for backend in agentcore_agent::backends::all() {
        let name = format!("driver-{}", backend.descriptor().name);
        add(&name, Box::new(move |input| drivers::stream(&*backend, input)));
    }
    for (name, api) in [
        ("wire-anthropic", WireApi::Anthropic),
        ("wire-chat", WireApi::ChatCompletions),
        ("wire-gemini", WireApi::Gemini),
        ("wire-mistral", WireApi::Mistral),
        ("wire-pi", WireApi::PiMessages),
        ("wire-responses", WireApi::Responses),
    ] {
        add(name, Box::new(move |input| wire::reply(api, input)));
    }
    add("wire-bedrock", Box::new(wire::bedrock));
    add("wire-aws-frames", Box::new(wire::aws_frames));
    add("wire-errors", Box::new(wire::error));
    add("acp-server", Box::new(acp::server));
    add("archive", Box::new(archive::restore));
    add("gateway-bodies", Box::new(gateway::body));
    add("gateway-paths", Box::new(gateway::path));
    add("gateway-proxy", Box::new(gateway::proxy));
    add("gateway-tape", Box::new(gateway::tape));
    add("mcp-filter", Box::new(mcp::filter));
    add("mcp-server", Box::new(mcp::server));
    add("review-answers", Box::new(review::answer));
    add("review-diffs", Box::new(review::diff));
    add("review-notes", Box::new(review::notes));
    add("review-parts", Box::new(review::parts));
    add("skill-files", Box::new(settings::skill_file));
    add("values", Box::new(settings::values));
    all
}
