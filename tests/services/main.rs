//! The command and the library against other people's programs.

#[path = "../common/mod.rs"]
mod common;
mod full_disk;
mod guava;
mod manual;
mod redis_bloom;
mod redis_seen;
mod server;

use common::*;
