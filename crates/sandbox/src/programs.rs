//! Whether the outside programs on which a placement relies are there, and work.

use agentcore_grants::{Environment, Placement, Policy};

use crate::{Error, claude};

/// Tries the programs that `policy`'s placement needs, as preparing a sandbox would: the container engine, `sbx`, or
/// those of Claude Code's sandbox. It pulls and builds no image.
pub async fn try_programs_for(policy: &Policy, host: &Environment) -> Result<(), Error> {
    match policy.placement() {
        #[cfg(target_os = "linux")]
        Placement::Container => crate::container::try_policy(policy, host).await,
        Placement::Claude => Ok(claude::try_programs_for(policy).await?),
        other => try_programs(other, host).await,
    }
}

/// The same for a placement with its default options, on the `PATH` of `host`.
pub async fn try_programs(placement: Placement, host: &Environment) -> Result<(), Error> {
    match placement {
        #[cfg(target_os = "linux")]
        Placement::Container => {
            crate::container::try_engine(&agentcore_grants::BoxOptions::default(), host).await
        }
        #[cfg(not(target_os = "linux"))]
        Placement::Container => Err(crate::boxed::unsupported(
            "the placement container needs a Linux host",
            "use the placement os (--sandbox os)",
        )
        .into()),
        Placement::Sbx => crate::check_sbx(host).await,
        Placement::Claude => Ok(claude::try_programs(host, |_| false).await?),
        // The others need no program. One that is newer than this crate is refused when a mechanism is chosen.
        _ => Ok(()),
    }
}
