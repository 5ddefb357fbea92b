//! The loops that lead from the inputs to the outputs, from which the strategies are built.
//!
//! [`Scan`] and [`replay`] are the first and second pass over records, and [`read_ids`] is the only
//! pass over IDs.

mod candidates;
mod context;
mod ids;
mod records;
pub mod rounds;

pub use candidates::Candidates;
pub use context::JobContext;
pub use ids::{LazyEngine, read_ids, sample_ids};
pub use records::{Scan, replay};
