//! Leads Claude Code to a cloud behind the gateway, or to Anthropic on a login.

use agentcore_model::WireApi;

use crate::backend::{Endpoint, Launch};

/// Replaces the variables of Anthropic's own API, where `endpoint` is something else.
pub(super) fn redirect(endpoint: &Endpoint, launch: &mut Launch) {
    let cloud = match endpoint.api {
        WireApi::Bedrock => {
            launch.env("AWS_REGION", endpoint.region.as_deref().unwrap_or_default());
            Some("BEDROCK")
        }
        WireApi::Vertex => {
            // The gateway puts in the real project and location.
            launch.env("ANTHROPIC_VERTEX_PROJECT_ID", "gateway").env("CLOUD_ML_REGION", "global");
            Some("VERTEX")
        }
        _ if endpoint.is_login => None,
        _ => return,
    };
    launch.env.retain(|name, _| !["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"].contains(&&**name));
    if let Some(cloud) = cloud {
        launch
            .env(&format!("CLAUDE_CODE_USE_{cloud}"), "1")
            .env(&format!("CLAUDE_CODE_SKIP_{cloud}_AUTH"), "1")
            .env(&format!("ANTHROPIC_{cloud}_BASE_URL"), &endpoint.base_url)
            .env("ANTHROPIC_AUTH_TOKEN", &endpoint.token);
    }
}
