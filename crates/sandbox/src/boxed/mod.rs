//! What containers and Docker Sandboxes share: a client program, a directory of our files, and removal.

mod client;
mod declaration;
mod janitor;
mod orphans;
mod stage;

pub(crate) use client::Client;
pub(crate) use declaration::{container_can_hold, declare_container, declare_sbx};
pub(crate) use janitor::Janitor;
pub use orphans::{BoxKind, FoundBox, find_boxes};
pub(crate) use stage::Stage;

use agentcore_grants::{Environment, Placement, Policy, Refusal, RefusalKind};

use crate::Error;

/// Asks the container engine or `sbx`, on the `PATH` of `host`, whether it can serve `policy`.
///
/// For a container it gives the digest of the image, which is pulled or built if need be.
pub async fn check_box(policy: &Policy, host: &Environment) -> Result<Option<String>, Error> {
    match policy.placement() {
        #[cfg(target_os = "linux")]
        Placement::Container => crate::container::pin_image(policy, host).await.map(Some),
        Placement::Sbx => crate::check_sbx(host).await.map(|()| None),
        _ => Ok(None),
    }
}

pub(crate) fn unsupported(cause: impl Into<String>, remedy: impl Into<String>) -> Refusal {
    Refusal::new(RefusalKind::Unsupported, cause, remedy)
}

/// A name that both kinds of box accept, and that no other has.
pub(crate) fn fresh_name() -> String {
    format!("agentcore-{:016x}", fastrand::u64(..))
}
