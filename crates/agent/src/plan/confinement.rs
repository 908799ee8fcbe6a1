//! The policy of an attempt: the request's grants, with what the agent itself needs and without the model's key.

use std::path::Path;

use agentcore_grants::{Ask, Environment, Grants, Policy, Refusal};
use agentcore_types::Placement;

use super::Subject;
use crate::backend::Installation;
use crate::login::{self, Loan};
use crate::unpacked::Unpacked;
use crate::{Error, assist, enclosure};

pub(super) struct Confinement {
    pub(super) policy: Policy,
    pub(super) unpacked: Option<Unpacked>,
    pub(super) loan: Option<Loan>,
}

impl Subject<'_> {
    pub(super) fn confinement(
        &self,
        installation: &Installation,
        notices: &mut Vec<String>,
    ) -> Result<Confinement, Error> {
        let Self { runner, request, agent, route, config, .. } = *self;
        let unpack = self
            .assistance
            .unpack
            .filter(|_| config.is_some() && !installation.readable.is_empty());
        let unpacked = unpack
            .map(|how| Unpacked::reserve(runner, agent.name, installation, how))
            .transpose()?;
        let mut grants = request.grants.clone();
        let mut loan = None;
        if route.is_login() {
            let stored = login::Stored::of(self.backend, runner.host(), runner.store())?;
            grants = stored.grant_hosts(grants);
            loan = config.map(|_| stored.lend(runner.0.outbound.clone())).transpose()?;
            grants = loan.iter().fold(grants, |grants, loan| loan.grant(grants));
        }

        // A grant such as `ANTHROPIC_*` must not carry the model's key in.
        let (with_key, keyless): (Vec<_>, Vec<_>) =
            runner.host().iter().partition(|(_, value)| route.key_is_in(value));
        let ours = config.into_iter().chain(unpacked.as_ref().map(Unpacked::directory));
        let policy = route.hide_credential_file(self.verify(
            grants,
            &keyless.into_iter().collect(),
            ours,
        )?)?;
        let policy = assist::hide_project_files(policy, agent, &self.assistance, request.trust)?
            .with_installations(&installation.readable)?;
        if let Some((name, _)) =
            policy.environment().iter().find(|(_, value)| route.key_is_in(value))
        {
            return Err(Error::invalid(
                format!("the variable {name} holds the model's key, which stays outside"),
                "leave it out",
            ));
        }
        for (name, _) in with_key.into_iter().filter(|(name, _)| policy.allows_variable(name)) {
            notices
                .push(format!("the variable {name} is withheld, because it holds the model's key"));
        }
        Ok(Confinement { policy, unpacked, loan })
    }

    /// `ours` are directories of the runner's that the agent must read.
    fn verify<'a>(
        &self,
        grants: Grants,
        host: &Environment,
        ours: impl Iterator<Item = &'a Path>,
    ) -> Result<Policy, Refusal> {
        let Self { runner, request, profile, .. } = *self;
        let mut ask = Ask::from_profile(profile, &request.workdir);
        // Tool names are judged once they are mapped to the agent's own.
        ask.tools.clear();
        ask.variables = request.env.iter().collect();
        let ours = ours
            .filter(|_| profile.placement != Placement::None && request.grants != Grants::new());
        enclosure::verify(runner, &ours.fold(grants, Grants::read), ask, host)
    }
}
