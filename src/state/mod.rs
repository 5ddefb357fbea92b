//! What outlives a run: stores of seen keys and Bloom filters, in files or in Redis.

pub mod bloom;
pub mod lookup;
pub mod redis;
pub mod seen;
