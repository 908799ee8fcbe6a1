//! Finding a provider's key among the host's variables.

use agentcore_grants::Environment;
use agentcore_model::{Credential, Provider, WireApi};

use super::{as_provider_reads, clouds, text, variables};
use crate::backend::{Backend, Descriptor, TokenKind};

/// A credential, and where it was found.
pub(super) struct Key {
    pub(super) credential: Credential,
    pub(super) variable: Option<&'static str>,
    pub(super) kind: TokenKind,
}

impl Key {
    pub(super) const NONE: Self =
        Self { credential: Credential::NONE, variable: None, kind: TokenKind::Key };
}

pub(super) fn key_variables(
    agent: &Descriptor,
    provider: &'static Provider,
) -> impl Iterator<Item = (&'static str, TokenKind)> {
    let own = agent
        .key_variables
        .iter()
        .filter(|_| agent.providers.first() == Some(&provider.id))
        .copied();
    provider.key_variables.iter().map(|name| (*name, TokenKind::Key)).chain(own)
}

pub(super) fn key(
    backend: &dyn Backend,
    provider: &'static Provider,
    model: Option<&str>,
    host: &Environment,
) -> Option<Key> {
    let (model, host) = (model.unwrap_or_default(), &as_provider_reads(backend, provider, host));
    let found = key_variables(backend.descriptor(), provider)
        .find_map(|(name, kind)| Some((name, kind, text(host, name)?)));
    let mut usual = provider.credential(model, &variables(host)).ok();
    if found.is_none() && provider.api_for(model) == WireApi::Bedrock {
        usual = usual.map(|_| clouds::rereading(provider, model, host));
    }
    let credential = usual.or_else(|| match found.clone()? {
        (_, TokenKind::Key, secret) => Some(Credential::key(secret)),
        (_, TokenKind::Subscription, secret) => Some(Credential::bearer(secret)),
    })?;
    let (variable, kind) =
        found.map_or((None, TokenKind::Key), |(name, kind, _)| (Some(name), kind));
    Some(Key { credential, variable, kind })
}
