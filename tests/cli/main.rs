//! The real command, as a user runs it.

mod bloom;
mod cap;
#[path = "../common/mod.rs"]
mod common;
mod compression;
mod durability;
mod faults;
mod files;
mod formats;
mod identify;
mod seen;
mod selection;
mod signals;
mod suppression;
mod tables;
mod terminal;
mod threads;
mod vectors;

use common::*;
