//! Archives and configuration. The command's tests cover serving, which needs its program.

mod archive;
mod config;
