//! The first process of a session's container. It is static, so that it runs in any image.
//!
//! It takes the command and its variables from the supervisor, so that no secret passes through the engine.
//! It relays ports of the container's loopback to the supervisor's sockets, reaps orphans, and ends the container
//! when the command exits or the supervisor dies.

#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod launch;
#[cfg(target_os = "linux")]
mod protocol;
#[cfg(target_os = "linux")]
mod relay;
#[cfg(target_os = "linux")]
mod survey;
#[cfg(target_os = "linux")]
mod system;

fn main() -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    match std::env::args().skip(1).collect::<Vec<_>>().split_first() {
        Some((role, names)) if role == protocol::SURVEY => survey::print(names)?,
        _ => std::process::exit(launch::supervise()?),
    }
    Ok(())
}
