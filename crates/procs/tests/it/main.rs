//! Whether a tree leaves survivors is tested in the sandbox crate, for every placement alike.
#![allow(clippy::unwrap_used)]

mod discovery;
mod tree;

use agentcore_procs::{Command, Stdio, Tree};
use tokio::io::AsyncReadExt;

fn shell(script: &str) -> Command {
    Command::new("sh").args(["-c", script]).stdout(Stdio::Piped)
}

/// Starts a script, and waits for its first byte.
async fn ready(command: Command) -> Tree {
    let mut tree = command.spawn().await.unwrap();
    tree.stdout.as_mut().unwrap().read_u8().await.unwrap();
    tree
}
