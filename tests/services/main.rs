//! The command and the library against real Redis servers, Guava and a full disk.

#[path = "../common/mod.rs"]
mod common;
mod full_disk;
mod guava;
mod manual;
mod redis_bloom;
mod redis_seen;
mod server;

use common::*;
