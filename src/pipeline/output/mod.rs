//! From selected records to a job's outputs.
//!
//! `path_checks` refuses bad outputs before the job starts, and `files` opens and commits them.
//! `router` sends each record to its output, in the form that `renderers` has chosen.

mod files;
mod path_checks;
mod records;
mod renderers;
mod router;

pub use files::{Destinations, OutputFiles};
pub use path_checks::check_output_paths;
pub use records::RecordOutputs;
pub use renderers::Renderers;
pub use router::OutputRouter;
