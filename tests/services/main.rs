//! The command and the library against other people's programs.

#[path = "../common/mod.rs"]
mod common;
mod guava;
mod redis_bloom;
mod redis_seen;
mod server;

use common::*;
