//! Tests against the real git and jj.

#![allow(clippy::unwrap_used)]

mod support;
mod view;
