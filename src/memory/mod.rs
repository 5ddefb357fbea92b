//! The memory cap, and the buffer pool that most of it goes to.

mod budget;
mod buffer_pool;
mod temp_files;

pub use budget::Size;
pub(crate) use budget::{Budget, KIB, MIB};
pub use buffer_pool::{BufferPool, Reservation};
pub use temp_files::TempSlot;
