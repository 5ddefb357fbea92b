//! From a job's files to batches.
//!
//! 1. Before memory is planned, `identify` finds each file's format, and `survey` finds what
//!    reading the files will take.
//! 2. As each file is opened, `schema_check` compares it with the first input.
//! 3. `reader` decodes the file's chunks into batches.

mod counters;
mod field_check;
mod header_check;
mod hints;
mod id_sample;
mod identify;
mod key_list_check;
mod key_sample;
mod open;
mod reader;
mod schema;
mod schema_check;
mod set;
mod survey;

pub use counters::RecordCounters;
pub use id_sample::sample_files;
pub use identify::{IdentifiedFile, IdentifiedFiles, identify};
pub use open::{input_spec, later_columns, with_source};
pub use reader::{DecodingSource, IdBatch};
pub use schema::Schema;
pub use schema_check::SchemaCheck;
pub use set::{Decoding, InputSet};
pub use survey::survey;
