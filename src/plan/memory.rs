//! Shares the cap out among a job's buffers before any exists. A pure function of the job's needs.

use super::requirements::{FilterRequirements, Requirements, StoreRequirements};
use super::strategy::id_filter_window;
use crate::batch::BatchSelection;
use crate::engine::group::GroupByWriter;
use crate::engine::ids::IdMemoryPlan;
use crate::engine::{RecordMemoryPlan, sort};
use crate::error::{Error, Result};
use crate::exec;
use crate::format::DecoderLimits;
use crate::io::compression::Compression;
use crate::io::input::{ChunkLimits, PIECES, PREAMBLE_LIMIT};
use crate::memory::{Budget, KIB, MIB, Size};
use crate::state::bloom::{Filter, FilterMemoryPlan};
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

#[derive(Clone, Debug)]
pub struct MemoryPlan {
    pub cap: usize,
    pub chunks: ChunkLimits,
    pub decoder: DecoderLimits,
    pub deferred_bytes: usize,
    pub block_len: usize,
    /// What the buffer pool's queues may hold, when no hash table has reserved a part of it.
    pub queue_bytes: usize,
    pub out_bytes: usize,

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
                .largest_decoder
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
        let layouts = if needs.strategy.is_on_ids() {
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
            plans.find(|plan| plan.queue_bytes >= budget.cap() / if threads > 1 { 24 } else { 64 })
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
            budget.reserve(if needs.strategy.is_on_ids() {
                // The store's threads start when reading is over, and IDs are never long.
                store - chunks.longest_record.min(store / 3)
            } else {
                // Each thread also builds the store's form of a key, in two steps.
                store + 2 * threads * StoreLimits::longest_key(cap).min(chunks.worker_capacity)
            });
        }
        budget.reserve(threads * out_bytes);
        let mut window_bytes = 0;
        let engine = if needs.strategy.is_on_ids() {
            if needs.filter.is_some() {
                window_bytes = id_filter_window(cap);
                budget.reserve(Filter::MEMORY + window_bytes);
            }
            EnginePlan::IdSet(id_shape(&mut budget, needs, layout))
        } else {
            let mut shape = record_shape(&mut budget, needs, layout, &chunks, &decoder);
            if needs.uses_sorter {
                // Verdicts may be partitioned again while the sorter's blocks are open.
                budget.reserve(shape.fan_out * (sort::Reservoir::BYTES_PER_PART + block_len / 2));
            }
            if let Some(FilterRequirements { is_remote }) = needs.filter {
                // Each thread has a chunk's hashes, a key, and open blocks for piles of hashes.
                let open_blocks = (shape.fan_out / 2 + 2) * block_len;
                budget.reserve(
                    threads
                        * (FilterMemoryPlan::BYTES_PER_RECORD * chunks.max_records
                            + chunks.worker_capacity
                            + open_blocks),
                );
                budget.reserve(Filter::MEMORY + if is_remote { redis::MEMORY } else { 0 });
                window_bytes = if is_remote { 0 } else { budget.left() / 3 * 2 };
                budget.reserve(window_bytes);
            }
            if needs.strategy.has_table() {
                // Records to be sorted, and hashes to be added, pile up beside the resident table.
                shape.table_bytes = budget.left()
                    / if needs.uses_sorter || needs.filter.is_some() {
                        2
                    } else {
                        1
                    };
                if needs.holds_ids && needs.input_bytes.is_some() {
                    shape.table_bytes = shape.table_bytes.min(MAX_LENT_FOR_IDS);
                }
            }
            EnginePlan::Records(shape)
        };
        Self {
            cap,
            chunks,
            decoder,
            deferred_bytes,
            block_len,
            queue_bytes: budget.left(),
            out_bytes,

            window_bytes,
            engine,
        }
    }

    pub fn store_limits(&self) -> StoreLimits {
        store_limits(self.cap, self.threads())
    }

    pub fn filter(&self) -> FilterMemoryPlan {
        let (EnginePlan::IdSet(IdMemoryPlan { fan_out, .. })
        | EnginePlan::Records(RecordMemoryPlan { fan_out, .. })) = self.engine;
        // A filter's hashes use a quarter of a thread's open blocks.
        FilterMemoryPlan {
            window_bytes: self.window_bytes,
            fan_bits: (fan_out / 4).max(2).ilog2(),
        }
    }

    /// For a strategy on IDs.
    pub fn ids(&self) -> IdMemoryPlan {
        match self.engine {
            EnginePlan::IdSet(plan) => plan,
            EnginePlan::Records(_) => unreachable!("the plan was made for another strategy"),
        }
    }

    /// For a strategy that uses the group-by.
    pub fn records(&self) -> RecordMemoryPlan {
        match self.engine {
            EnginePlan::Records(plan) => plan,
            EnginePlan::IdSet(_) => unreachable!("the plan was made for another strategy"),
        }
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

fn store_limits(cap: usize, threads: usize) -> StoreLimits {
    StoreLimits::new(cap, threads, cap / 128)
}

fn reading_limits(
    cap: usize,
    threads: usize,
    needs: &Requirements,
) -> (ChunkLimits, DecoderLimits) {
    let (share, is_id_set) = (cap / threads, needs.strategy.is_on_ids());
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

    let per_record = if needs.strategy.is_on_ids() && needs.key_buffers == 0 {
        DecoderLimits::BYTES_PER_ID
    } else {
        DecoderLimits::BYTES_PER_RECORD
            + GroupByWriter::BYTES_PER_RECORD
            + BatchSelection::BYTES_PER_RECORD
    };
    let keys = needs.key_buffers * decoder.key_bytes;
    budget.reserve(
        threads * (THREAD + chunks.worker_capacity + per_record * chunks.max_records + keys),
    );
    // One thread at a time has a long record.
    budget.reserve(chunks.longest_chunk() + needs.key_buffers * decoder.long_key_bytes - keys);
}

fn id_shape(budget: &mut Budget, needs: &Requirements, layout: Layout) -> IdMemoryPlan {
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
    use std::num::NonZeroUsize;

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
