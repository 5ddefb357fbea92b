//! From selected records to a job's outputs.

mod files;
mod records;
mod renderers;
mod router;

pub use files::{Destinations, OutputFiles, check_apart, check_can_open};
pub use records::RecordOutputs;
pub use renderers::Renderers;
pub use router::OutputRouter;
