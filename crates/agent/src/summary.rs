//! What a caller is told of a session before it works.

use std::path::PathBuf;

use agentcore_grants::{Access, Origin};
use agentcore_sandbox::Declaration;
use agentcore_types::{Placement, Usd};
use serde::Serialize;

use crate::Plan;

/// The answer of a dry run.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// What the session would get.
    #[serde(flatten)]
    pub plan: Plan,
    /// What would hold each part of that, and what would not be held.
    pub enforcement: Declaration,
}

/// The few facts about a started session that are worth a line.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Summary {
    /// The session's id.
    pub id: String,
    /// The backend.
    pub agent: &'static str,
    /// The model, unless the agent chooses it.
    pub model: Option<String>,
    /// Where it works.
    pub workdir: PathBuf,
    /// What enforces its grants.
    pub placement: Placement,
    /// What that placement does not hold.
    pub not_held: Vec<String>,
    /// What is hidden inside the working directory by name, as paths from there.
    pub hidden: Vec<PathBuf>,
    /// The cost cap.
    pub max_cost: Option<Usd>,
}

impl Summary {
    pub(crate) fn new(id: &str, plan: &Plan) -> Self {
        let workdir = plan.policy.working_directory();
        let hidden = plan
            .policy
            .mounts()
            .filter(|mount| mount.access() == Access::Hidden && mount.origin() == Origin::Granted);
        Self {
            id: id.to_owned(),
            agent: plan.agent,
            model: plan.route.model.clone(),
            workdir: workdir.to_owned(),
            placement: plan.policy.placement(),
            not_held: Vec::new(),
            hidden: hidden
                .filter_map(|mount| Some(mount.target().strip_prefix(workdir).ok()?.to_owned()))
                .collect(),
            max_cost: plan.limits.max_cost_usd,
        }
    }
}
