//! Launching on Linux, and the hooks with which a sandbox confines a launch.
//!
//! No launch forks: copying a large supervisor's page tables is slow, and the copy would pin its memory.
//! Each child shares our memory until it executes a program, so code that runs in one must not allocate,
//! lock or panic. It makes system calls on data that was prepared before, and reports through [`Step`].
//!
//! Every tree hangs on an anchor process, whose end means that the tree is gone: the first process of a
//! PID namespace, or else a keeper that adopts orphans.
#![expect(unsafe_code, reason = "starting a process without fork needs raw system calls")]

mod child;
mod image;
mod keeper;
mod namespace;
mod scope;
mod table;
mod threads;

pub use child::{Context, Failure, Step, checked, run_in_child};
pub use keeper::{Restriction, spawn_restricted};
pub use namespace::{Confinement, spawn_confined};
pub use threads::on_spawner;

pub(crate) use keeper::spawn;
pub(crate) use scope::{Anchor, Scope};
pub(crate) use table::{birth, mentioning, signal_if};
