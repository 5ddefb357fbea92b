//! A key on a Redis server or cluster: its address, and a connection that reconnects by itself.

mod address;
mod connection;

pub use address::{Address, is_remote};
pub use connection::{Connection, script};

use crate::memory::MIB;

/// Bytes to reserve for the client's code and buffers, with TLS and the system's certificates.
pub const MEMORY: usize = 2 * MIB;
