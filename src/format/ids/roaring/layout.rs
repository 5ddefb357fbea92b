//! The byte layout of a Roaring bitmap, as given in RoaringBitmap/RoaringFormatSpec.

use crate::memory::KIB;

/// The memory of a reader or a writer: a list of 65,536 containers, and one container's values.
pub const MEMORY: usize = 1024 * KIB;

pub const COOKIE_WITHOUT_RUNS: u32 = 12346;
pub const COOKIE_WITH_RUNS: u32 = 12347;
/// A container with more members is a bitmap or runs.
pub const MAX_ARRAY_LEN: usize = 4096;
pub const BITMAP_WORDS: usize = 1024;

/// What the header of a 32-bit bitmap says about one container.
#[derive(Clone, Copy)]
pub struct ContainerHeader {
    /// The high 16 bits of the container's members.
    pub key: u16,
    pub count_less_one: u16,
    pub is_runs: bool,
    /// The container's size in bytes. Only the writer needs it.
    pub len: u16,
}

/// Whether the header of a bitmap ends with a table of the containers' offsets.
pub fn has_offsets(has_runs: bool, containers: usize) -> bool {
    !has_runs || containers >= 4
}
