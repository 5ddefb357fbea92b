//! Divides the memory cap among a job's buffers, before any of them is allocated.
//!
//! The plan tries the most threads and the fastest partitioning first. It takes the first choice
//! that leaves enough of the cap for the spill queues.

use super::requirements::{FilterRequirements, Requirements};
use super::strategy::{Strategy, id_filter_window};
use crate::batch::BatchSelection;
use crate::engine::group::GroupByWriter;
use crate::engine::ids::IdMemoryPlan;
use crate::engine::{RecordMemoryPlan, sort};
use crate::error::{Error, Result};
use crate::exec;
use crate::format::DecoderLimits;
use crate::io::compression::Compression;
use crate::io::input::{ChunkLimits, PREAMBLE_LIMIT, READER_BUFFERS};
use crate::memory::{Budget, KIB, MIB, Size};
use crate::state::bloom::{Filter, FilterMemoryPlan};
use crate::state::redis;
use crate::state::seen::StoreLimits;
use crate::sys::HUGE_PAGE;

/// Each worker's buffer for malformed records.
pub const REJECTS_BUFFER_BYTES: usize = 32 * KIB;

/// Each worker's buffer for the lines that stand for a missing ID.
pub const NULL_LINES_BUFFER_BYTES: usize = 32 * KIB;

/// A thread's stack, its small tables, and those two buffers.
const THREAD_BYTES: usize = 128 * KIB + REJECTS_BUFFER_BYTES + NULL_LINES_BUFFER_BYTES;

/// The most IDs in the sample from which partition boundaries are chosen.
pub const MAX_SAMPLED_IDS: usize = 1 << 14;

/// That sample, and as much again for the buffers with which it is taken.
const ID_SAMPLE_BYTES: usize = 2 * MAX_SAMPLED_IDS * size_of::<u64>();

/// IDs are so short that partitioning them and reading their files again is faster than a hash
/// table that misses the cache.
const MAX_TABLE_BYTES_FOR_IDS: usize = 16 * MIB;

#[derive(Clone, Debug)]
pub struct MemoryPlan {
    pub cap: usize,
    pub chunks: ChunkLimits,
    pub decoder: DecoderLimits,
    /// How much of an output that is held back stays in memory.
    pub held_back_bytes: usize,
    /// The length of the buffer pool's blocks.
    pub block_len: usize,
    /// What the buffer pool's queues may hold, when no hash table has reserved a part of it.
    pub queue_bytes: usize,
    /// Each worker's output buffer.
    pub out_bytes: usize,
    /// How much of a Bloom filter may be mapped at once.
    pub window_bytes: usize,
    pub engine: EnginePlan,
}

#[derive(Clone, Copy, Debug)]
pub enum EnginePlan {
    IdSet(IdMemoryPlan),
    Records(RecordMemoryPlan),
}

/// One choice of threads and partitions.
#[derive(Clone, Copy)]
struct Partitioning {
    threads: usize,
    fan_out: usize,
    block_len: usize,
}

/// Pairs of a fan-out and a block length in KiB, the fastest first.
const ID_PARTITIONINGS: [(usize, usize); 7] = [
    (512, 64),
    (512, 32),
    (256, 32),
    (256, 16),
    (256, 8),
    (256, 4),
    (512, 4),
];
const RECORD_PARTITIONINGS: [(usize, usize); 8] = [
    (512, 64),
    (256, 64),
    (256, 32),
    (128, 32),
    (64, 32),
    (64, 16),
    (32, 16),
    (16, 8),
];

impl Partitioning {
    /// The choices for `threads` threads, the best first.
    fn choices(strategy: Strategy, threads: usize, cap: usize) -> impl Iterator<Item = Self> {
        let sizes = if strategy.is_on_ids() {
            &ID_PARTITIONINGS[..]
        } else {
            &RECORD_PARTITIONINGS
        };
        let all = sizes.iter().map(move |&(fan_out, block_kib)| Self {
            threads,
            fan_out,
            block_len: block_kib * KIB,
        });
        // Prefer a choice whose open blocks leave most of the memory to the spill queues.
        let max_open_bytes = (cap / 7).max(4 * MIB);
        let preferred = all
            .clone()
            .filter(move |choice| threads * choice.fan_out * choice.block_len <= max_open_bytes);
        preferred.chain(all)
    }
}

impl MemoryPlan {
    pub fn new(cap: Size, requirements: &Requirements) -> Result<Self> {
        Self::best_fit(Budget::new(cap)?, requirements)
            .ok_or_else(|| cap_too_small(cap, requirements))
    }

    fn best_fit(budget: Budget, requirements: &Requirements) -> Option<Self> {
        let cap = budget.cap();
        let useful_threads = requirements.input_bytes.map_or(usize::MAX, |bytes| {
            (bytes / (128 * KIB) as u64 + 1) as usize
        });
        let max_threads = exec::threads(requirements.threads, cap).min(useful_threads);
        (1..=max_threads).rev().find_map(|threads| {
            let min_queue_bytes = if threads > 1 { cap / 24 } else { cap / 64 };
            Partitioning::choices(requirements.strategy, threads, cap)
                .map(|partitioning| Self::divide(budget, requirements, partitioning))
                .find(|plan| plan.queue_bytes >= min_queue_bytes)
        })
    }

    /// Reserves every buffer, and gives the rest, which may be nothing, to the spill queues.
    fn divide(mut budget: Budget, requirements: &Requirements, partitioning: Partitioning) -> Self {
        let Partitioning {
            threads, block_len, ..
        } = partitioning;
        let cap = budget.cap();
        let chunks = chunk_limits(cap, threads, requirements);
        let decoder = decoder_limits(&chunks, requirements);
        let out_bytes = (cap / threads / 64).clamp(chunks.read_len, 16 * MIB);
        let held_back_bytes = cap / 64;

        // A large buffer pool is rounded up to a whole huge page.
        if cap >= 32 * MIB {
            budget.reserve(HUGE_PAGE);
        }
        budget.reserve(requirements.encoder_bytes + requirements.spools * 2 * held_back_bytes);
        budget.reserve(requirements.messages * block_len);
        budget.reserve(threads * out_bytes);
        reserve_for_reading(&mut budget, requirements, threads, &chunks, &decoder);
        reserve_for_store(&mut budget, requirements, threads, &chunks);

        let mut window_bytes = 0;
        let engine = if requirements.strategy.is_on_ids() {
            if requirements.filter.is_some() {
                window_bytes = id_filter_window(cap);
                budget.reserve(Filter::MEMORY + window_bytes);
            }
            EnginePlan::IdSet(plan_ids(&mut budget, requirements, partitioning))
        } else {
            let mut plan = plan_records(&mut budget, requirements, partitioning, &chunks, &decoder);
            if let Some(filter) = requirements.filter {
                window_bytes = reserve_for_filter(&mut budget, filter, &plan, block_len, &chunks);
            }
            plan.hash_table_bytes = hash_table_bytes(budget.left(), requirements);
            EnginePlan::Records(plan)
        };
        Self {
            cap,
            chunks,
            decoder,
            held_back_bytes,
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
        let fan_out = match self.engine {
            EnginePlan::IdSet(plan) => plan.fan_out,
            EnginePlan::Records(plan) => plan.fan_out,
        };
        // A filter's hashes use a quarter of a thread's open blocks.
        FilterMemoryPlan {
            window_bytes: self.window_bytes,
            partition_bits: (fan_out / 4).max(2).ilog2(),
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
            EnginePlan::IdSet(plan) => plan.threads,
            EnginePlan::Records(plan) => plan.threads,
        }
    }
}

/// The error for a job that does not fit, with a cap under which it would.
fn cap_too_small(cap: Size, requirements: &Requirements) -> Error {
    let mut larger_caps = std::iter::successors(Some(cap.0), |cap| {
        cap.checked_add((cap / 16).next_multiple_of(MIB as u64))
    });
    let needed = larger_caps
        .find(|&cap| MemoryPlan::best_fit(Budget::unchecked(cap as usize), requirements).is_some());
    let what = match &requirements.largest_decoder {
        Some(name) if requirements.decoder_bytes > 2 * MIB => format!("decompressing {name}"),
        _ => "this job".into(),
    };
    Error::Memory {
        what: what.into(),
        needed: needed.unwrap_or(u64::MAX / 2),
    }
}

/// Refuses a list of files so long that it would exceed the cap before a plan is made.
pub fn check_file_list_fits(cap: Size, list_bytes: usize) -> Result<()> {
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

fn chunk_limits(cap: usize, threads: usize, requirements: &Requirements) -> ChunkLimits {
    let bytes_per_thread = cap / threads;
    let is_on_ids = requirements.strategy.is_on_ids();
    let usual = (1 << (bytes_per_thread / 128).ilog2())
        .clamp(32 * KIB, if is_on_ids { 128 * KIB } else { 256 * KIB });
    let has_long_records = requirements.has_text || !is_on_ids;
    ChunkLimits {
        read_len: usual,
        reader_buffer_len: (cap / 512).min(usual),
        worker_capacity: if has_long_records {
            (bytes_per_thread / 256).clamp(usual, 8 * MIB)
        } else {
            usual
        },
        max_record_len: if has_long_records {
            (cap / 16).min(1024 * MIB)
        } else {
            0
        },
        has_long_head: requirements.has_headerless_table,
        max_records: usual / if is_on_ids { 4 } else { 32 },
        // A compressed file's later frames may have larger windows than its first.
        decoder_memory: match requirements.decoder_bytes {
            0 if requirements.has_unprobed_pipe => Compression::unseen_decoder_memory(cap),
            0 => 0,
            bytes => bytes.max(cap / 8),
        },
    }
}

fn decoder_limits(chunks: &ChunkLimits, requirements: &Requirements) -> DecoderLimits {
    // Case folding can triple a key, and a keyless record's key is longer than a short record.
    let key_bytes =
        3 * requirements.key_copies.max(1) * chunks.worker_capacity + 32 * chunks.max_records;
    DecoderLimits {
        max_records: chunks.max_records,
        key_bytes,
        long_key_bytes: key_bytes.max(chunks.max_record_len / 8 * 9),
    }
}

fn reserve_for_reading(
    budget: &mut Budget,
    requirements: &Requirements,
    threads: usize,
    chunks: &ChunkLimits,
    decoder: &DecoderLimits,
) {
    budget.reserve(requirements.file_list_bytes);
    if requirements.has_header {
        budget.reserve(PREAMBLE_LIMIT);
    }
    let put_back = if requirements.has_header {
        chunks.max_put_back()
    } else {
        chunks.read_len + chunks.max_record_len / 8
    };
    let reader_bytes = READER_BUFFERS * chunks.reader_buffer_len + put_back + chunks.decoder_memory;
    budget.reserve(requirements.buffered_readers * reader_bytes);

    let per_record = if requirements.strategy.is_on_ids() && requirements.key_buffers == 0 {
        DecoderLimits::BYTES_PER_ID
    } else {
        DecoderLimits::BYTES_PER_RECORD
            + GroupByWriter::BYTES_PER_RECORD
            + BatchSelection::BYTES_PER_RECORD
    };
    let keys = requirements.key_buffers * decoder.key_bytes;
    budget.reserve(
        threads * (THREAD_BYTES + chunks.worker_capacity + per_record * chunks.max_records + keys),
    );
    // One thread at a time has a long record.
    budget
        .reserve(chunks.max_chunk_len() + requirements.key_buffers * decoder.long_key_bytes - keys);
}

fn reserve_for_store(
    budget: &mut Budget,
    requirements: &Requirements,
    threads: usize,
    chunks: &ChunkLimits,
) {
    let Some(store) = requirements.store else {
        return;
    };
    let cap = budget.cap();
    let bytes = store_limits(cap, threads).memory(store.is_remote) + store.mask_bytes;
    if requirements.strategy.is_on_ids() {
        // The store's threads start when reading is over, so they reuse a long record's memory.
        budget.reserve(bytes - chunks.max_record_len.min(bytes / 3));
    } else {
        // Each thread also builds the store's form of a key, in two steps.
        let key_bytes = StoreLimits::longest_key(cap).min(chunks.worker_capacity);
        budget.reserve(bytes + 2 * threads * key_bytes);
    }
}

/// For a job on records. Returns how much of the filter may be mapped at once.
fn reserve_for_filter(
    budget: &mut Budget,
    filter: FilterRequirements,
    plan: &RecordMemoryPlan,
    block_len: usize,
    chunks: &ChunkLimits,
) -> usize {
    // Each thread has a chunk's hashes, a key, and open blocks for partitioning hashes.
    let hash_bytes = FilterMemoryPlan::BYTES_PER_RECORD * chunks.max_records;
    let open_block_bytes = (plan.fan_out / 2 + 2) * block_len;
    budget.reserve(plan.threads * (hash_bytes + chunks.worker_capacity + open_block_bytes));
    budget.reserve(Filter::MEMORY);
    if filter.is_remote {
        budget.reserve(redis::MEMORY);
        return 0;
    }
    let window_bytes = budget.left() / 3 * 2;
    budget.reserve(window_bytes);
    window_bytes
}

/// How much of the spill queues' memory the in-memory hash table may take.
fn hash_table_bytes(queue_bytes: usize, requirements: &Requirements) -> usize {
    if !requirements.strategy.has_hash_table() {
        return 0;
    }
    // Records to be sorted, and hashes to be added to a filter, are queued while the table is used.
    let bytes = if requirements.uses_sorter || requirements.filter.is_some() {
        queue_bytes / 2
    } else {
        queue_bytes
    };
    if requirements.holds_ids && requirements.input_bytes.is_some() {
        bytes.min(MAX_TABLE_BYTES_FOR_IDS)
    } else {
        bytes
    }
}

fn plan_ids(
    budget: &mut Budget,
    requirements: &Requirements,
    partitioning: Partitioning,
) -> IdMemoryPlan {
    let Partitioning {
        threads,
        fan_out,
        block_len,
    } = partitioning;
    let slice_bits = 32 - fan_out.ilog2();
    let slice_bytes = 1 << (slice_bits - 3);
    let min_work_bytes =
        (slice_bytes << u32::from(requirements.side_layers > 0)).max(32 * block_len);
    let work_bytes = (budget.cap() / threads / 16).clamp(min_work_bytes, 64 * MIB);
    let mut plan = IdMemoryPlan {
        threads,
        fan_out,
        slice_bits,
        work_bytes,
        slice_memory: 0,
    };
    budget.reserve(threads * (plan.worker_bytes() + plan.open_blocks() * block_len));
    budget.reserve(ID_SAMPLE_BYTES + (1 + requirements.side_layers) * plan.layer_bytes());
    if budget.left() > 4 * threads * slice_bytes {
        // A new slice is allocated before other slices are spilled to make room for it.
        budget.reserve(threads * (slice_bytes + block_len));
        plan.slice_memory = budget.left() / 8 * 7;
    }
    plan
}

fn plan_records(
    budget: &mut Budget,
    requirements: &Requirements,
    partitioning: Partitioning,
    chunks: &ChunkLimits,
    decoder: &DecoderLimits,
) -> RecordMemoryPlan {
    let Partitioning {
        threads,
        fan_out,
        block_len,
    } = partitioning;
    let built_key_bytes = if requirements.key_buffers > 0 {
        decoder.long_key_bytes
    } else {
        0
    };
    let longest_key = built_key_bytes.max(chunks.max_record_len);
    let longest_entry = built_key_bytes + chunks.max_record_len;
    // When reading is over, the memory for a long record is free. Part of it holds one spilled
    // entry, and the rest adds to the work memory, which must hold two keys.
    let extra_work_bytes =
        chunks.max_chunk_len() + requirements.key_buffers * built_key_bytes - longest_entry;
    let min_work_bytes = (2 * longest_key + 512 * KIB).saturating_sub(extra_work_bytes);
    let work_bytes = min_work_bytes.max(budget.cap() / 32) / threads;
    let useful_fan_out = requirements
        .input_bytes
        .map_or(fan_out, |bytes| (bytes / MIB as u64).max(16) as usize);
    let plan = RecordMemoryPlan {
        threads,
        fan_out: fan_out.min(useful_fan_out),
        work_bytes,
        extra_work_bytes,
        hash_table_bytes: 0,
    };
    budget.reserve(threads * (work_bytes + plan.open_blocks() * block_len));
    if requirements.uses_sorter {
        // The selection may be partitioned again while the sorter's blocks are open.
        budget.reserve(plan.fan_out * (sort::Reservoir::BYTES_PER_PARTITION + block_len / 2));
    }
    plan
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use super::*;

    #[test]
    fn the_main_job_keeps_every_slice_in_memory_on_any_number_of_cores() {
        for threads in [1, 2, 16, 256] {
            let requirements = Requirements {
                threads: NonZeroUsize::new(threads),
                ..Requirements::default()
            };
            let plan = MemoryPlan::new(Size::mib(1024), &requirements).unwrap();
            let ids = plan.ids();
            assert!(
                ids.slice_memory >= 512 * MIB + ids.fan_out * plan.block_len,
                "{plan:?}"
            );
        }
    }
}
