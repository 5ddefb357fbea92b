//! The store as a set for programs: single keys and batches.

mod claim;
mod open_set;
mod options;
mod seen_set;

pub use claim::Claim;
pub use options::SeenOptions;
pub use seen_set::SeenSet;
