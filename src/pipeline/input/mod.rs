//! From a job's files to batches.
//!
//! Before memory is planned, `identify` finds each file's format and `survey` what reading it takes.
//! As each file is opened, `schema_check` fits it to the first. `reader` then decodes its chunks.

mod field_check;
mod header_check;
mod hints;
mod id_sample;
mod identify;
mod key_sample;
mod list_check;
mod open;
mod reader;
mod schema;
mod schema_check;
mod set;
mod survey;

pub use id_sample::sample_files;
pub use identify::{Files, Identified, identify};
pub use open::{later_columns, origin, with_source};
pub use reader::{ChunkSource, IdBatch};
pub use schema::Schema;
pub use schema_check::SchemaCheck;
pub use set::{Decoding, InputSet};
pub use survey::survey;
