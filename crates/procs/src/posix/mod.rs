//! Trees on a system that has neither PID namespaces nor a way to adopt orphans, which is to say macOS.
//!
//! Only portable calls are used, so the tests run on Linux too.

mod scope;
mod table;

#[cfg(not(target_os = "linux"))]
pub(crate) use self::{
    scope::{Anchor, Scope},
    table::{birth, mentioning, signal_if},
};

#[cfg(not(target_os = "linux"))]
pub(crate) async fn spawn(command: crate::Command) -> Result<crate::Tree, crate::SpawnError> {
    let (scope, pipes) = Scope::start(command)?;
    Ok(crate::Tree::new(scope, pipes))
}
