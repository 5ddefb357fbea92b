//! The `jsonl` and `json` formats.
//!
//! `layout` and `wrapper` infer how the records are arranged in a file, and `boundaries` finds
//! where each record ends. `records` then checks each record with `syntax`, looks up its key fields
//! with `path`, and has `key_text` turn their values into the key.

mod array_stage;
mod boundaries;
mod hints;
mod key_text;
mod layout;
mod path;
mod records;
mod syntax;
mod wrapper;

pub use array_stage::ArrayStage;
pub use hints::{describe_fields, wrapper_hint};
pub use layout::JsonLayout;
pub use records::JsonRecords;
