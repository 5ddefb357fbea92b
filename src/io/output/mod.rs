//! Writes output in task order, and replaces files atomically.

mod append;
mod deferred;
mod destination;
mod file;
mod ordered;
mod pipe;
mod sink;
mod staged;

pub use append::AppendFile;
pub use deferred::{OutputSpool, SpoolOptions};
pub use destination::{Durability, Output, is_written_directly};
pub use file::{resolve_links, sync, write_at};
pub use ordered::{BufferedOutput, OrderedOutput, OrderedWriter};
pub use sink::{RenamedOutput, Sink};
pub use staged::{StagedFile, TEMP_PREFIX};
