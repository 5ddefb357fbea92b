//! Runs a job with buffers of a few kilobytes, on any number of threads.

use std::io::Read;
use std::path::Path;

use proptest::prelude::*;

use crate::error::Result;
use crate::io::input::Input;
use crate::memory::{KIB, Size};
use crate::pipeline::prepare::PreparedJob;
use crate::pipeline::{Report, run};
use crate::plan::job::Job;
use crate::plan::memory::{EnginePlan, MemoryPlan};

pub const BLOCK_LEN: usize = 640;
const LONGEST_RECORD: usize = 3000;

/// The sizes that decide which path a job takes.
#[derive(Clone, Copy, Debug)]
pub struct TinyPlan {
    pub threads: usize,
    pub fan_out: usize,
    pub chunk_len: usize,
    /// How many blocks the queues hold before they spill.
    pub queue_blocks: usize,
    pub is_piped: bool,
}

pub fn tiny_plans() -> impl Strategy<Value = TinyPlan> {
    let threads = prop_oneof![6 => 1..4usize, 1 => Just(16), 1 => Just(64)];
    let queue_blocks = prop_oneof![0..4usize, 4..100usize, Just(10_000)];
    (threads, 2..5u32, 64..3000usize, queue_blocks, any::<bool>()).prop_map(
        |(threads, fan_out_bits, chunk_len, queue_blocks, is_piped)| TinyPlan {
            threads,
            fan_out: 1 << fan_out_bits,
            chunk_len,
            queue_blocks,
            is_piped,
        },
    )
}

impl TinyPlan {
    pub fn run(self, mut job: Job) -> Result<Report> {
        job.options.mem = Size::mib(32);
        let mut prepared = PreparedJob::new(job)?;
        self.shrink(&mut prepared.plan.memory);
        run::run(prepared)
    }

    fn shrink(self, plan: &mut MemoryPlan) {
        plan.block_len = BLOCK_LEN;
        plan.queue_bytes = self.queue_blocks * BLOCK_LEN;
        plan.out_bytes = 4 * KIB;
        plan.held_back_bytes = 100;
        plan.chunks.reader_buffer_len = self.chunk_len;
        plan.chunks.read_len = self.chunk_len;
        plan.chunks.worker_capacity = self.chunk_len;
        plan.chunks.max_records = self.chunk_len / 8;
        plan.chunks.max_record_len = LONGEST_RECORD;
        match &mut plan.engine {
            EnginePlan::IdSet(engine) => {
                engine.threads = self.threads;
                engine.fan_out = self.fan_out;
                engine.slice_bits = 12;
                engine.work_bytes = 32 * BLOCK_LEN;
                engine.slice_memory = plan.queue_bytes / 2;
            }
            EnginePlan::Records(engine) => {
                engine.threads = self.threads;
                engine.fan_out = self.fan_out;
                engine.work_bytes = 4 * LONGEST_RECORD;
                engine.extra_work_bytes = 0;
                engine.hash_table_bytes = engine.hash_table_bytes.min(plan.queue_bytes / 2);
                plan.queue_bytes += engine.hash_table_bytes;
            }
        }
    }

    /// An input with these bytes: a file called `name`, or a pipe that gives a few at a time.
    pub fn input<'a>(self, folder: &Path, name: &str, bytes: &'a [u8]) -> Input<'a> {
        if self.is_piped {
            Input::reader(ShortReads(bytes))
        } else {
            file(folder, name, bytes)
        }
    }

    /// An input for each of `contents`, named by its index.
    pub fn inputs<'a>(
        self,
        folder: &Path,
        contents: &'a [Vec<u8>],
    ) -> impl Iterator<Item = Input<'a>> {
        let numbered = contents.iter().enumerate();
        numbered.map(move |(index, bytes)| self.input(folder, &index.to_string(), bytes))
    }
}

pub fn file(folder: &Path, name: &str, bytes: &[u8]) -> Input<'static> {
    std::fs::write(folder.join(name), bytes).unwrap();
    folder.join(name).into()
}

struct ShortReads<'a>(&'a [u8]);

impl Read for ShortReads<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let len = (1 + self.0.len() * 7919 % 1500).min(buffer.len());
        self.0.read(&mut buffer[..len])
    }
}
