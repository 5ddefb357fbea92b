//! The processor and the operating system. All of the library's `unsafe` is here.

mod advice;
mod append;
mod arena;
mod attributes;
mod block;
mod bus_error;
mod cpu;
mod file;
mod mapping;
mod pipe;
mod process;
mod scratch;

pub use advice::HUGE_PAGE;
pub use append::{append_whole, undo_torn_append};
pub use arena::Arena;
pub use attributes::copy_attributes;
pub use block::{BLOCK_HEADER_LEN, Block, StreamingBlock};
pub(crate) use cpu::vectorized;
pub use cpu::{prefetch, simd_level};
pub use file::{
    PositionedReader, advise_sequential, append_at, check_readable, check_writable, create_unnamed,
    default_temp_dir, free_space, inode_and_len, link_unnamed, load_into_cache, open_nonblocking,
    reserve_space, start_writeback, wait_readable, widen_pipe,
};
pub use mapping::{CACHE_LINE, Mapping};
pub use pipe::{PipeState, is_open_for_writing, pipe_state};
pub use process::{machine_memory, peak_resident_bytes, random_id, thread_builder};
pub use rustix::param::page_size;
pub use scratch::Scratch;
