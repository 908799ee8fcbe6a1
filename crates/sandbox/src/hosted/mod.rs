//! The mechanisms that leave a session in the host's own file system and network: Landlock, and Seatbelt.
//!
//! They can allow or deny a path, and cannot show it elsewhere. What they accept and declare is worked out here,
//! on every platform.

pub(crate) mod landlock;
mod paths;
pub(crate) mod seatbelt;

use agentcore_grants::{Policy, Refusal, RefusalKind};

pub(crate) use self::paths::Paths;

/// Refuses a policy that shows a path at another place. One in the private home can be a link.
fn require_in_place(policy: &Policy, mechanism: &str, remedy: &str) -> Result<(), Refusal> {
    policy.mounts().find(|mount| mount.is_relocated()).map_or(Ok(()), |mount| {
        let (source, target) = (mount.source(), mount.target());
        let cause = format!("{mechanism} cannot show {source:?} at {target:?}");
        Err(Refusal::new(RefusalKind::Unsupported, cause, remedy))
    })
}
