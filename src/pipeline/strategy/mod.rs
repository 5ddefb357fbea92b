//! One file for each [`Strategy`](crate::plan::strategy::Strategy).
//!
//! Each has a function `run`, which does the job and returns how it was done, in words.

pub mod group_by;
pub mod id_counts;
pub mod id_lookup;
pub mod id_set;
pub mod lookup;
