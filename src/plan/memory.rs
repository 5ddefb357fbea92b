//! Shares the cap out among a job's buffers before any exists. A pure function of the job's needs.

use std::num::NonZeroUsize;

use crate::engine::ids::IdMemoryPlan;
use crate::engine::{RecordMemoryPlan, sort};
use crate::error::{Error, Result};
use crate::exec;
use crate::format::DecoderLimits;
use crate::io::compression::Compression;
use crate::io::input::{ChunkLimits, PIECES, PREAMBLE_LIMIT};
use crate::memory::{Budget, KIB, MIB, Size};
use crate::state::bloom::Filter;
use crate::state::redis;
use crate::state::seen::StoreLimits;
use crate::sys::HUGE_PAGE;

/// A thread's stack, its small tables, and its buffer for rejects.
const THREAD: usize = 192 * KIB;

/// The samples that IDs are routed by, and the buffers for taking them.
const ID_SAMPLES: usize = 256 * KIB;

/// IDs are so short that partitioning them and reading their files again beats a table that
/// misses the cache.
const MAX_LENT_FOR_IDS: usize = 16 * MIB;
pub const REJECTS_BUFFER: usize = 32 * KIB;

/// What about a job decides its memory.
#[derive(Clone, Debug, Default)]
pub struct Requirements {
    pub threads: Option<NonZeroUsize>,
    pub store: Option<StoreRequirements>,
    pub filter: Option<FilterRequirements>,
    /// For the list of all files.
    pub list_bytes: usize,
    /// Of all inputs together, if they are plain files.
    pub input_bytes: Option<u64>,
    /// How many of the two sources, of inputs and of side files, pass bytes through their thread.
    pub streams: usize,
    /// For each of those, and for the outputs together.
    pub decoder_bytes: usize,
    pub encoder_bytes: usize,
    /// A pipe may turn out to be compressed.
    pub has_unseen_pipe: bool,
    /// A table's first row may be as long as any record.
    pub has_headerless_table: bool,
    pub hungriest_archive: Option<String>,
    /// Bodies that may have to wait for their headers.
    pub deferred_bodies: usize,
    pub holds_ids: bool,
    pub has_text: bool,
    pub has_header: bool,
    /// How many buffers as long as a key are used in building one.
    pub key_buffers: usize,
    /// The most key fields that can be the same part of a record.
    pub key_copies: usize,
    /// Files to except count as one.
    pub sides: usize,
    /// How many a task of a cluster sends, each through an open block.
    pub messages: usize,
    pub engine: EngineKind,
}

#[derive(Clone, Copy, Debug)]
pub struct FilterRequirements {
    pub is_remote: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct StoreRequirements {
    pub is_remote: bool,
    pub mask_bytes: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EngineKind {
    #[default]
    IdSet,
    Records {
        streams: bool,
        is_sorted: bool,
    },
}

impl EngineKind {
    /// The same without a resident table.
    pub fn deferring(self) -> Self {
        match self {
            Self::Records { is_sorted, .. } => Self::Records {
                streams: false,
                is_sorted,
            },
            other => other,
        }
    }
}

#[derive(Clone, Debug)]
pub struct MemoryPlan {
    pub cap: usize,
    pub chunks: ChunkLimits,
    pub decoder: DecoderLimits,
    pub deferred_bytes: usize,
    pub block_len: usize,
    pub queue_bytes: usize,
    pub out_bytes: usize,
    /// Memory is lent to a table that judges keys as they come.
    pub has_resident: bool,
    /// The most of a filter to have mapped.
    pub window_bytes: usize,
    pub engine: EnginePlan,
}

#[derive(Clone, Copy, Debug)]
pub enum EnginePlan {
    IdSet(IdMemoryPlan),
    Records(RecordMemoryPlan),
}

#[derive(Clone, Copy)]
struct Layout {
    threads: usize,
    fan_out: usize,
    block_len: usize,
}

/// Partitions and KiB in a block, the fastest first.
const ID_LAYOUTS: [(usize, usize); 7] = [
    (512, 64),
    (512, 32),
    (256, 32),
    (256, 16),
    (256, 8),
    (256, 4),
    (512, 4),
];
const RECORD_LAYOUTS: [(usize, usize); 8] = [
    (512, 64),
    (256, 64),
    (256, 32),
    (128, 32),
    (64, 32),
    (64, 16),
    (32, 16),
    (16, 8),
];

impl MemoryPlan {
    pub fn new(cap: Size, needs: &Requirements) -> Result<Self> {
        let budget = Budget::new(cap)?;
        Self::within(budget, needs).ok_or_else(|| {
            let mut larger = std::iter::successors(Some(cap.0), |cap| {
                cap.checked_add((cap / 16).next_multiple_of(MIB as u64))
            });
            let needed =
                larger.find(|&cap| Self::within(Budget::unchecked(cap as usize), needs).is_some());
            let archive = needs
                .hungriest_archive
                .as_ref()
                .filter(|_| needs.decoder_bytes > 2 * MIB);
            let what = archive.map_or("this job".into(), |name| format!("decompressing {name}"));
            Error::Memory {
                what: what.into(),
                needed: needed.unwrap_or(u64::MAX / 2),
            }
        })
    }

    fn within(budget: Budget, needs: &Requirements) -> Option<Self> {
        let worthwhile = needs.input_bytes.map_or(usize::MAX, |bytes| {
            (bytes / (128 * KIB) as u64 + 1) as usize
        });
        let most_threads = exec::threads(needs.threads, budget.cap()).min(worthwhile);
        let layouts = if needs.engine == EngineKind::IdSet {
            &ID_LAYOUTS[..]
        } else {
            &RECORD_LAYOUTS
        };
        (1..=most_threads).rev().find_map(|threads| {
            let open_bytes =
                |&(fan_out, block_kib): &(usize, usize)| threads * fan_out * block_kib * KIB;
            // Given the choice, open blocks leave most of the memory to the piles.
            let modest = layouts
                .iter()
                .filter(|layout| open_bytes(layout) <= (budget.cap() / 7).max(4 * MIB));
            let mut plans = modest.chain(layouts).map(|&(fan_out, block_kib)| {
                Self::laid_out(
                    budget,
                    needs,
                    Layout {
                        threads,
                        fan_out,
                        block_len: block_kib * KIB,
                    },
                )
            });
            plans.find(|plan| {
                plan.queue_memory() >= budget.cap() / if threads > 1 { 24 } else { 64 }
            })
        })
    }

    fn laid_out(mut budget: Budget, needs: &Requirements, layout: Layout) -> Self {
        let (
            cap,
            Layout {
                threads, block_len, ..
            },
        ) = (budget.cap(), layout);
        let (chunks, decoder) = reading_limits(cap, threads, needs);
        let (out_bytes, deferred_bytes) =
            ((cap / threads / 64).clamp(chunks.usual, 16 * MIB), cap / 64);
        // The arena is rounded up to a huge page if it has them.
        budget.reserve(if cap >= 32 * MIB { HUGE_PAGE } else { 0 });
        budget.reserve(needs.encoder_bytes + needs.deferred_bodies * 2 * deferred_bytes);
        budget.reserve(needs.messages * block_len);
        reserve_for_reading(&mut budget, needs, threads, &chunks, &decoder);
        if let Some(StoreRequirements {
            is_remote,
            mask_bytes,
        }) = needs.store
        {
            let store = store_limits(cap, threads).memory(is_remote) + mask_bytes;
            budget.reserve(match needs.engine {
                // The store's threads start when reading is over, and IDs are never long.
                EngineKind::IdSet => store - chunks.longest_record.min(store / 3),
                // Each thread also builds the store's form of a key, in two steps.
                EngineKind::Records { .. } => {
                    store + 2 * threads * StoreLimits::longest_key(cap).min(chunks.worker_capacity)
                }
            });
        }
        let mut window_bytes = 0;
        let engine = match needs.engine {
            EngineKind::IdSet => {
                if needs.filter.is_some() {
                    window_bytes = id_window_bytes(cap);
                    budget.reserve(Filter::MEMORY + window_bytes);
                }
                EnginePlan::IdSet(id_shape(&mut budget, needs, layout, out_bytes))
            }
            EngineKind::Records { streams, is_sorted } => {
                budget.reserve(threads * out_bytes);
                let mut shape = record_shape(&mut budget, needs, layout, &chunks, &decoder);
                if is_sorted {
                    // Verdicts may be partitioned again while the sorter's blocks are open.
                    budget
                        .reserve(shape.fan_out * (sort::Reservoir::BYTES_PER_PART + block_len / 2));
                }
                if let Some(FilterRequirements { is_remote }) = needs.filter {
                    // Each thread has a chunk's hashes, a key, and open blocks for piles of hashes.
                    let open_blocks = (shape.fan_out / 2 + 2) * block_len;
                    budget.reserve(
                        threads * (32 * chunks.max_records + chunks.worker_capacity + open_blocks),
                    );
                    budget.reserve(Filter::MEMORY + if is_remote { redis::MEMORY } else { 0 });
                    window_bytes = if is_remote { 0 } else { budget.left() / 3 * 2 };
                    budget.reserve(window_bytes);
                }
                if streams {
                    // Records to be sorted, and hashes to be added, pile up beside the resident table.
                    shape.table_bytes = budget.left()
                        / if is_sorted || needs.filter.is_some() {
                            2
                        } else {
                            1
                        };
                    if needs.holds_ids && needs.input_bytes.is_some() {
                        shape.table_bytes = shape.table_bytes.min(MAX_LENT_FOR_IDS);
                    }
                    budget.reserve(shape.table_bytes);
                }
                EnginePlan::Records(shape)
            }
        };
        Self {
            cap,
            chunks,
            decoder,
            deferred_bytes,
            block_len,
            queue_bytes: budget.left(),
            out_bytes,
            has_resident: matches!(needs.engine, EngineKind::Records { streams: true, .. }),
            window_bytes,
            engine,
        }
    }

    /// What piles may hold once nothing is lent.
    pub fn queue_memory(&self) -> usize {
        self.queue_bytes
            + if let EnginePlan::Records(shape) = self.engine {
                shape.table_bytes
            } else {
                0
            }
    }

    pub fn store_limits(&self) -> StoreLimits {
        store_limits(self.cap, self.threads())
    }

    /// A filter's hashes go into 2^so many piles at a time: a quarter of the partitions.
    pub fn filter_fan_bits(&self) -> u32 {
        let (EnginePlan::IdSet(IdMemoryPlan { fan_out, .. })
        | EnginePlan::Records(RecordMemoryPlan { fan_out, .. })) = self.engine;
        (fan_out / 4).max(2).ilog2()
    }

    pub fn threads(&self) -> usize {
        match self.engine {
            EnginePlan::IdSet(shape) => shape.threads,
            EnginePlan::Records(shape) => shape.threads,
        }
    }
}

/// Refuses a list of files that would pass the cap before there is a plan.
pub fn check_list_fits(cap: Size, list_bytes: usize) -> Result<()> {
    if list_bytes <= Budget::new(cap)?.left() {
        return Ok(());
    }
    let needed = Size::MIN_CAP.0 + 2 * list_bytes as u64;
    Err(Error::Memory {
        what: "a list of so many files".into(),
        needed,
    })
}

/// What a set of IDs leaves to a filter. Under a small cap it needs all for itself.
pub fn id_window_bytes(cap: usize) -> usize {
    cap.saturating_sub(32 * MIB) / 3
}

fn store_limits(cap: usize, threads: usize) -> StoreLimits {
    StoreLimits::new(cap, threads, cap / 128)
}

fn reading_limits(
    cap: usize,
    threads: usize,
    needs: &Requirements,
) -> (ChunkLimits, DecoderLimits) {
    let (share, is_id_set) = (cap / threads, needs.engine == EngineKind::IdSet);
    let usual =
        (1 << (share / 128).ilog2()).clamp(32 * KIB, if is_id_set { 128 * KIB } else { 256 * KIB });
    let has_long_records = needs.has_text || !is_id_set;
    let chunks = ChunkLimits {
        usual,
        piece: (cap / 512).min(usual),
        worker_capacity: if has_long_records {
            (share / 256).clamp(usual, 8 * MIB)
        } else {
            usual
        },
        longest_record: if has_long_records {
            (cap / 16).min(1024 * MIB)
        } else {
            0
        },
        has_long_head: needs.has_headerless_table,
        max_records: usual / if is_id_set { 4 } else { 32 },
        // An archive's later parts may have larger windows than its first.
        decoder_memory: match needs.decoder_bytes {
            0 if needs.has_unseen_pipe => Compression::unseen_decoder_memory(cap),
            0 => 0,
            bytes => bytes.max(cap / 8),
        },
    };
    // Case folding can triple a key, and a keyless record's key is longer than a short record.
    let key_bytes = 3 * needs.key_copies.max(1) * chunks.worker_capacity + 32 * chunks.max_records;
    let long_key_bytes = key_bytes.max(chunks.longest_record / 8 * 9);
    (
        chunks,
        DecoderLimits {
            max_records: chunks.max_records,
            key_bytes,
            long_key_bytes,
        },
    )
}

fn reserve_for_reading(
    budget: &mut Budget,
    needs: &Requirements,
    threads: usize,
    chunks: &ChunkLimits,
    decoder: &DecoderLimits,
) {
    budget.reserve(needs.list_bytes + if needs.has_header { PREAMBLE_LIMIT } else { 0 });
    let put_back = if needs.has_header {
        chunks.max_put_back()
    } else {
        chunks.usual + chunks.longest_record / 8
    };
    budget.reserve(needs.streams * (PIECES * chunks.piece + put_back + chunks.decoder_memory));

    // An ID, or else the spans, hash, shard entry and count of a record.
    let per_record = if needs.engine == EngineKind::IdSet && needs.key_buffers == 0 {
        8
    } else {
        56
    };
    let keys = needs.key_buffers * decoder.key_bytes;
    budget.reserve(
        threads * (THREAD + chunks.worker_capacity + per_record * chunks.max_records + keys),
    );
    // One thread at a time has a long record.
    budget.reserve(chunks.longest_chunk() + needs.key_buffers * decoder.long_key_bytes - keys);
}

fn id_shape(
    budget: &mut Budget,
    needs: &Requirements,
    layout: Layout,
    out_bytes: usize,
) -> IdMemoryPlan {
    let Layout {
        threads,
        fan_out,
        block_len,
    } = layout;
    let slice_bits = 32 - fan_out.ilog2();
    let slice_bytes = 1 << (slice_bits - 3);
    let least_work = (slice_bytes << u32::from(needs.sides > 0)).max(32 * block_len);
    let work_bytes = (budget.cap() / threads / 16).clamp(least_work, 64 * MIB);
    let mut shape = IdMemoryPlan {
        threads,
        fan_out,
        slice_bits,
        work_bytes,
        out_bytes,
        resident_bytes: 0,
    };
    budget.reserve(threads * (shape.worker_bytes() + shape.open_blocks() * block_len));
    budget.reserve(ID_SAMPLES + (1 + needs.sides) * shape.layer_bytes());
    if budget.left() > 4 * threads * slice_bytes {
        // A new slice joins the piles before others make way for it.
        budget.reserve(threads * (slice_bytes + block_len));
        shape.resident_bytes = budget.left() / 8 * 7;
    }
    shape
}

fn record_shape(
    budget: &mut Budget,
    needs: &Requirements,
    layout: Layout,
    chunks: &ChunkLimits,
    decoder: &DecoderLimits,
) -> RecordMemoryPlan {
    let Layout {
        threads,
        fan_out,
        block_len,
    } = layout;
    let built_key = if needs.key_buffers > 0 {
        decoder.long_key_bytes
    } else {
        0
    };
    let (longest_key, longest_entry) = (
        built_key.max(chunks.longest_record),
        built_key + chunks.longest_record,
    );
    // Once reading is over, its room for a long record joins up one entry and adds to the work,
    // which must hold two keys.
    let late_bytes = chunks.longest_chunk() + needs.key_buffers * built_key - longest_entry;
    let least_work = (2 * longest_key + 512 * KIB).saturating_sub(late_bytes);
    let work_bytes = least_work.max(budget.cap() / 32) / threads;
    let worthwhile = needs
        .input_bytes
        .map_or(fan_out, |bytes| (bytes / MIB as u64).max(16) as usize);
    let shape = RecordMemoryPlan {
        threads,
        fan_out: fan_out.min(worthwhile),
        work_bytes,
        late_bytes,
        table_bytes: 0,
    };
    budget.reserve(threads * (work_bytes + shape.open_blocks() * block_len));
    shape
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_main_job_keeps_every_slice_in_memory_on_any_number_of_cores() {
        for threads in [1, 2, 16, 256] {
            let plan = MemoryPlan::new(
                Size::mib(1024),
                &Requirements {
                    threads: NonZeroUsize::new(threads),
                    ..Requirements::default()
                },
            )
            .unwrap();
            let EnginePlan::IdSet(shape) = plan.engine else {
                panic!("{plan:?}")
            };
            assert!(
                shape.resident_bytes >= 512 * MIB + shape.fan_out * plan.block_len,
                "{plan:?}"
            );
        }
    }
}
