//! From options to a strategy and a memory plan. Nothing here touches a file.

pub mod memory;
pub mod options;
pub mod spec;
