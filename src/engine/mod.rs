//! The algorithms: ID sets, grouping by key, sorting and selecting. None depends on a file format.

pub mod group;
pub mod ids;
mod memory_plan;
mod ranges;
pub mod selection;
pub mod sort;

pub use memory_plan::RecordMemoryPlan;
