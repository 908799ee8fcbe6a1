//! What is different for an agent in a container or a Docker Sandbox.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentcore_sandbox::Slot;
use agentcore_types::{McpServer, McpTransport, Placement};
use url::Url;

use crate::backend::{Backend, Installation};
use crate::servers::{self, Address};
use crate::store::SessionDir;
use crate::{Error, Request, Runner};

/// Mounting the host's over these would break the image's own programs.
const SYSTEM_LIBRARIES: [&str; 3] = ["/lib", "/usr/lib", "/usr/local/lib"];

/// The agent as far as the host provides it. A box may have its own, which the host then need not.
pub(crate) fn installation(
    runner: &Runner,
    backend: &dyn Backend,
    placement: Placement,
) -> Result<Installation, Error> {
    let by_name = || {
        let mut own = Installation::standalone(backend.descriptor().executable);
        own.readable.clear();
        own
    };
    match placement {
        Placement::Sbx => Ok(by_name()),
        Placement::Container => {
            let mut hosts = runner.locate(backend).unwrap_or_else(|_| by_name());
            hosts.readable.retain(|path| !SYSTEM_LIBRARIES.iter().any(|system| path == *system));
            Ok(hosts)
        }
        _ => runner.locate(backend),
    }
}

/// Where a session's private files go: its own directory, unless a warm machine has to have mounted them already.
pub(crate) fn private_directory(
    request: &Request,
    session: &SessionDir,
    in_slot: fn(&Slot) -> PathBuf,
) -> PathBuf {
    request
        .slot
        .as_ref()
        .map_or_else(|| session.path().to_owned(), |slot| in_slot(slot).join(session.id()))
}

/// Points the servers on the host's loopback at the name by which the session reaches it.
pub(crate) fn readdress(servers: &mut BTreeMap<String, McpServer>, host: &str) {
    for (name, server) in servers {
        if let McpTransport::Http { url, .. } = &mut server.transport
            && matches!(servers::address(name, url), Ok(Address::Loopback(_)))
            && let Ok(mut parsed) = Url::parse(url)
            && parsed.set_host(Some(host)).is_ok()
        {
            *url = parsed.into();
        }
    }
}

impl Runner {
    /// Removes the containers and Docker Sandboxes of sessions whose supervisor has died, then
    /// [stops their processes](crate::store::Store::stop_orphans). Gives those sessions' ids.
    ///
    /// It goes on after a failure, and gives the first.
    pub async fn stop_orphans(&self) -> Result<Vec<String>, Error> {
        let (mut ids, mut failure) = (Vec::new(), None);
        let found = agentcore_sandbox::find_boxes(&self.store().sessions_dir(), self.host()).await;
        for orphan in found.iter().filter(|found| found.is_orphan) {
            match orphan.remove().await {
                Ok(()) => ids
                    .extend(orphan.session.file_name().map(|id| id.to_string_lossy().into_owned())),
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
        ids.extend(self.store().stop_orphans().await?);
        ids.sort();
        ids.dedup();
        failure.map_or(Ok(ids), |error| Err(error.into()))
    }
}
