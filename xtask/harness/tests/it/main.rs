//! Tests of the harness itself.

mod bench;
mod isolation;
mod podman;
