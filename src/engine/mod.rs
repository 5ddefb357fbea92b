//! The algorithms: sets of IDs, grouping by key, sorting and selecting. None knows of any format.

pub mod group;
pub mod ids;
mod memory_plan;
mod ranges;
pub mod selection;
pub mod sort;

pub use memory_plan::RecordMemoryPlan;
