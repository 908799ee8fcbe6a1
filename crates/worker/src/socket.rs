//! The Unix socket on which ACP is served.

use std::fs;
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use agentcore_acp::{Agent, CancellationToken, Server};
use tokio::net::{UnixListener, UnixSocket, UnixStream};
use tokio::task::JoinSet;

use crate::Error;

const BACKLOG: u32 = 8;

/// A listening socket, whose file is there only while it takes connections.
#[derive(Debug)]
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    /// Listens at `path`, in place of a socket that nobody listens on. Its owner may connect, and `group` if given.
    pub async fn bind(path: &Path, group: Option<u32>) -> Result<Self, Error> {
        if let Ok(existing) = path.symlink_metadata() {
            let is_stale = existing.file_type().is_socket()
                && UnixStream::connect(path)
                    .await
                    .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
            if !is_stale {
                return Err(Error::invalid(
                    format!("{} is in use", path.display()),
                    "choose another path for the socket",
                ));
            }
        }
        let binding = |aside: &Path| {
            let socket = UnixSocket::new_stream()?;
            socket.bind(aside).map(|()| socket)
        };
        let listening = || -> io::Result<_> {
            let parent = std::path::absolute(path)?.with_file_name("");
            fs::create_dir_all(&parent)?;
            // It gets its name last, so that whoever sees the file can connect.
            let (socket, aside) =
                tempfile::Builder::new().prefix(".").make_in(parent, binding)?.into_parts();
            chown(&aside, None, group)?;
            fs::set_permissions(
                &aside,
                PermissionsExt::from_mode(if group.is_some() { 0o660 } else { 0o600 }),
            )?;
            let listener = socket.listen(BACKLOG)?;
            aside.persist(path)?;
            Ok(listener)
        };
        Ok(Self { listener: listening().map_err(Error::at(path))?, path: path.to_owned() })
    }

    /// The next client, or `None` once `shutdown` is cancelled.
    pub(crate) async fn accept(
        &self,
        shutdown: &CancellationToken,
    ) -> Result<Option<UnixStream>, Error> {
        let accepted = shutdown.run_until_cancelled(self.listener.accept()).await.transpose();
        Ok(accepted.map_err(Error::at(&self.path))?.map(|(stream, _)| stream))
    }

    /// Serves any number of clients at once, until `shutdown` is cancelled and their sessions have ended.
    pub async fn serve<A: Agent>(self, agent: A, shutdown: CancellationToken) -> Result<(), Error> {
        let (server, mut connections) =
            (Server::new(agent).shutdown_on(shutdown.clone()), JoinSet::new());
        while let Some(stream) = self.accept(&shutdown).await? {
            let (input, output) = stream.into_split();
            connections.spawn(server.clone().serve(input, output));
            while connections.try_join_next().is_some() {}
        }
        drop(self);
        connections.join_all().await;
        Ok(())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
