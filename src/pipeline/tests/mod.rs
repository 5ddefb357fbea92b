//! Whole jobs under plans far smaller than any cap allows, so that small inputs take every path.

mod faults;
mod ids;
mod records;
mod stores;

use std::io::Read;
use std::path::Path;

use proptest::prelude::*;

use super::prepare::PreparedJob;
use super::{Report, run};
use crate::error::Result;
use crate::io::input::Input;
use crate::memory::{KIB, Size};
use crate::plan::job::Job;
use crate::plan::memory::{EnginePlan, MemoryPlan};
use crate::testing::Random;

/// The sizes that decide which path a job takes.
#[derive(Clone, Copy, Debug)]
struct Squeeze {
    threads: usize,
    fan_out: usize,
    chunk: usize,
    queue_blocks: usize,
    is_piped: bool,
}

const BLOCK: usize = 640;
const LONGEST_RECORD: usize = 3000;

fn squeezes() -> impl Strategy<Value = Squeeze> {
    let queues = prop_oneof![0..4usize, 4..100usize, Just(10_000)];
    (1..4usize, 2..5u32, 64..3000usize, queues, any::<bool>()).prop_map(
        |(threads, fan_out_bits, chunk, queue_blocks, is_piped)| Squeeze {
            threads,
            fan_out: 1 << fan_out_bits,
            chunk,
            queue_blocks,
            is_piped,
        },
    )
}

impl Squeeze {
    fn run(self, mut job: Job) -> Result<Report> {
        job.options.mem = Size::mib(32);
        let mut prepared = PreparedJob::new(job)?;
        self.shrink(&mut prepared.plan.memory);
        run::run(prepared)
    }

    fn shrink(self, plan: &mut MemoryPlan) {
        let Self {
            threads,
            fan_out,
            chunk,
            queue_blocks,
            ..
        } = self;

        (
            plan.block_len,
            plan.queue_bytes,
            plan.out_bytes,
            plan.deferred_bytes,
        ) = (BLOCK, queue_blocks * BLOCK, 4 * KIB, 100);
        let chunks = &mut plan.chunks;
        chunks.piece = chunk;
        (
            chunks.usual,
            chunks.worker_capacity,
            chunks.max_records,
            chunks.longest_record,
        ) = (chunk, chunk, chunk / 8, LONGEST_RECORD);
        match &mut plan.engine {
            EnginePlan::IdSet(shape) => {
                (
                    shape.threads,
                    shape.fan_out,
                    shape.slice_bits,
                    shape.work_bytes,
                ) = (threads, fan_out, 12, 32 * BLOCK);
                shape.resident_bytes = plan.queue_bytes / 2;
            }
            EnginePlan::Records(shape) => {
                (shape.threads, shape.fan_out, shape.work_bytes) =
                    (threads, fan_out, 4 * LONGEST_RECORD);
                shape.late_bytes = 0;
                shape.table_bytes = shape.table_bytes.min(plan.queue_bytes / 2);
                plan.queue_bytes += shape.table_bytes;
            }
        }
    }

    /// An input with these bytes: a file called `name`, or a pipe that gives a few at a time.
    fn input<'a>(self, folder: &Path, name: &str, bytes: &'a [u8]) -> Input<'a> {
        if self.is_piped {
            Input::reader(Trickle(bytes))
        } else {
            file(folder, name, bytes)
        }
    }
}

fn file(folder: &Path, name: &str, bytes: &[u8]) -> Input<'static> {
    std::fs::write(folder.join(name), bytes).unwrap();
    folder.join(name).into()
}

struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let len = (1 + self.0.len() * 7919 % 1500).min(buffer.len());
        self.0.read(&mut buffer[..len])
    }
}
