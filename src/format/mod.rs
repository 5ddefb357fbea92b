//! Decodes chunks into records and keys, and writes records back out.
//!
//! Formats know nothing of the engines, and engines nothing of formats. For each input:
//!
//! 1. [`ReadOptions::open`] looks at the start of the input and returns its [`Dialect`].
//! 2. The chunker asks the dialect where records end.
//! 3. A [`Decoder`] turns each chunk into IDs, or into records and keys in a [`BatchBuilder`].
//! 4. A [`Renderer`] or an [`IdWriter`] writes the records that are kept.

mod batch_builder;
mod decoder;
mod dialect;
mod error_sink;
mod field_reader;
mod guard;
mod ids;
mod json;
mod key_kind;
mod key_list;
mod lines;
mod name;
mod nulls;
mod read_options;
mod render;
mod scan;
pub mod table;

pub use batch_builder::BatchBuilder;
pub use decoder::{DecodeOptions, DecodedIds, Decoder, DecoderLimits};
pub use dialect::Dialect;
pub use error_sink::ErrorSink;
pub use field_reader::FieldReader;
pub use ids::{Domain, IdDialect, IdWriter, IntType, MAX_PRINTED, ROARING_MEMORY, print_dotted};
pub use json::{JsonLayout, wrapper_hint};
pub use key_kind::KeyKind;
pub use key_list::write_listed_key;
pub use lines::LineKey;
pub use name::{Format, check_writable_name};
pub use nulls::Nulls;
pub use read_options::ReadOptions;
pub use render::Renderer;
pub use table::write_header;
