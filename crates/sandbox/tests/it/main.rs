//! Everything that these tests aim at is a file, process or listener that they made.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod agreement;
mod attempts;
mod brokered;
mod container;
mod escapes;
mod files;
mod launch;
mod sbx;
mod scene;
mod survivors;
