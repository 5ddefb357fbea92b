//! Chunks to keys and back. Formats know nothing of how the engines work, nor engines of formats.

mod batch;
mod complaints;
mod csv;
mod csv_header;
mod decoder;
mod dialect;
mod digits;
mod field_reader;
mod guard;
mod id_reader;
mod id_text;
mod id_writer;
mod int;
mod json;
mod json_key;
mod json_syntax;
mod lines;
mod name;
mod npy;
mod render;
mod roaring;
mod scan;

pub use batch::Batch;
pub use complaints::Complaints;
pub use csv::Table;
pub use decoder::{Decoder, DecoderLimits, KeyKind, Purpose};
pub use dialect::{Dialect, Reading};
pub use digits::{MOST_PRINTED, print_dotted};
pub use field_reader::FieldReader;
pub use id_reader::{Domain, IdDialect};
pub use id_writer::IdWriter;
pub use int::IntType;
pub use lines::LineKey;
pub use name::Format;
pub use render::{Renderer, list_key, write_top};
pub use roaring::MEMORY as ROARING_MEMORY;
