//! The formats that hold integer IDs: raw integers, `decimal`, `ipv4`, `npy` and Roaring bitmaps.
//!
//! An [`IdReader`] turns chunks into keys of a [`Domain`], and an [`IdWriter`] turns keys into any
//! of these formats.

mod dialect;
mod digits;
mod domain;
mod int;
pub mod npy;
mod reader;
pub mod roaring;
mod text;
mod writer;

pub use dialect::IdDialect;
pub use digits::{MAX_PRINTED, print_dotted, push_count};
pub use domain::Domain;
pub use int::IntType;
pub use reader::IdReader;
pub use roaring::MEMORY as ROARING_MEMORY;
pub use text::IdText;
pub use writer::IdWriter;
