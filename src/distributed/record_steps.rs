//! A group-by on many machines.
//!
//! Each piece sends its keys to parts chosen by hash. Each part reduces its keys, and tells the
//! pieces which of their records are kept. Each piece is then read again, and writes those records,
//! or sends them on to the parts that sort them.

use parking_lot::Mutex;

use super::shuffle::Shuffle;
use super::task::{Task, file_of};
use crate::batch::{Batch, BatchSelection, BatchSink, BatchWriter, PositionIndex, position};
use crate::engine::group::{self, GroupBy, KeyState};
use crate::engine::selection::{Selection, SelectionBuilder};
use crate::engine::sort::{self, Sorter};
use crate::error::Result;
use crate::exec::Worker;
use crate::pipeline::scan::{JobContext, Scan};
use crate::spill::PartitionWriter;

pub fn send_keys(task: &mut Task, context: &JobContext) -> Result<()> {
    let group_by = empty_group_by(context)?;
    Scan {
        group_by: Some(&group_by),
        ..Scan::default()
    }
    .run(context, file_of(context))?;
    let parts = task.stage.messages as u128;
    send_groups(task, context, group_by, |writer, key, state| {
        // Every machine must send a key to the same part, so this hash has no seed.
        let part = (u128::from(rapidhash::v3::rapidhash_v3(key)) * parts) >> 64;
        group::write_entry(key, state, |entry| writer.push(part as usize, entry))
    })
}

pub fn reduce(task: &mut Task, context: &JobContext) -> Result<()> {
    let group_by = empty_group_by(context)?;
    let mut writer = group_by.writer()?;
    task.receive(context, |entries, _| writer.defer_entries(entries))?;
    writer.finish()?;
    send_groups(task, context, group_by, |writer, _, state| {
        if !context.plan.spec.policy.keeps(state) {
            return Ok(());
        }
        let piece = position::input_of(state.position);
        writer.push(piece, &[bytemuck::bytes_of(&[state.position, state.count])])
    })
}

/// Writes the piece's kept records or, if the task sends messages, sends them to be sorted.
pub fn select(task: &mut Task, context: &JobContext) -> Result<()> {
    let selection = ApplySelection(Mutex::new(receive_selection(task, context)?));
    if task.stage.messages == 0 {
        return Scan {
            sinks: &[&selection, &context.router(None)],
            ..Scan::default()
        }
        .run(context, &context.inputs);
    }
    let records = RecordShuffle {
        shuffle: Shuffle::new(context.pool, task.stage.messages),
        splitters: task.splitters,
    };
    Scan {
        sinks: &[&selection, &records],
        ..Scan::default()
    }
    .run(context, &context.inputs)?;
    records.shuffle.send(task.outbox)
}

pub fn write_sorted(task: &mut Task, context: &JobContext) -> Result<()> {
    let sorter = Sorter::new(context.pool, context.plan.memory.records());
    let mut writer = sorter.writer();
    task.receive(context, |entries, _| {
        for entry in sort::entries(entries) {
            writer.push(entry.key, entry.record, entry.count)?;
            context.counters.written.add(1);
        }
        Ok(())
    })?;
    writer.finish()?;
    context.outputs.write_headers()?;
    context.outputs.write_sorted(sorter, context.progress)
}

fn empty_group_by<'j>(context: &JobContext<'j, '_>) -> Result<GroupBy<'j>> {
    GroupBy::new(
        context.pool,
        context.plan.memory.records(),
        context.plan.spec.policy,
        None,
    )
}

/// Calls `write` to put each group in one of the task's messages, and sends the messages.
fn send_groups(
    task: &mut Task,
    context: &JobContext,
    group_by: GroupBy,
    write: impl Fn(&mut PartitionWriter<()>, &[u8], KeyState) -> Result<()> + Sync,
) -> Result<()> {
    let shuffle = Shuffle::new(context.pool, task.stage.messages);
    group_by.for_each_group(
        context.progress,
        || shuffle.writer(),
        |writer, _, key, state| write(writer, key, state),
        PartitionWriter::finish,
    )?;
    shuffle.send(task.outbox)
}

fn receive_selection<'j>(task: &mut Task, context: &JobContext<'j, '_>) -> Result<Selection<'j>> {
    // No record is shorter than a byte.
    let max_rows = match task.piece {
        Some(piece) if !piece.is_uncut() => piece.bytes.end - piece.bytes.start + 1,
        _ => position::MAX_ROWS,
    };
    let mut positions = PositionIndex::default();
    positions.push(position::of(task.number, 0)..position::of(task.number, max_rows));
    let builder = SelectionBuilder::new(
        context.pool,
        positions,
        context.plan.memory.records(),
        context.plan.spec.policy.has_counts,
    );
    let mut writer = builder.writer();
    task.receive(context, |message, _| {
        for entry in message.chunks(size_of::<[u64; 2]>()) {
            let [position, count]: [u64; 2] = bytemuck::pod_read_unaligned(entry);
            writer.keep(position, count)?;
        }
        Ok(())
    })?;
    writer.finish()?;
    builder.build()
}

/// Gives each batch its selection. A task has one worker, so its batches come in order.
struct ApplySelection<'s>(Mutex<Selection<'s>>);

impl BatchSink for ApplySelection<'_> {
    fn writer<'w>(&'w self, _: &'w Worker) -> Result<Box<dyn BatchWriter + 'w>> {
        Ok(Box::new(self))
    }
}

impl BatchWriter for &ApplySelection<'_> {
    fn write(&mut self, batch: &Batch, selection: &mut BatchSelection) -> Result<()> {
        self.0.lock().take(batch.position_count, selection)
    }
}

/// Puts each kept record in the message for the part that its key belongs to.
struct RecordShuffle<'t, 's> {
    shuffle: Shuffle<'s>,
    splitters: &'t [Vec<u8>],
}

impl BatchSink for RecordShuffle<'_, '_> {
    fn writer<'w>(&'w self, _: &'w Worker) -> Result<Box<dyn BatchWriter + 'w>> {
        Ok(Box::new(RecordShuffleWriter {
            messages: self.shuffle.writer(),
            splitters: self.splitters,
        }))
    }
}

struct RecordShuffleWriter<'w, 's> {
    messages: PartitionWriter<'w, 's, ()>,
    splitters: &'w [Vec<u8>],
}

impl BatchWriter for RecordShuffleWriter<'_, '_> {
    fn write(&mut self, batch: &Batch, selection: &mut BatchSelection) -> Result<()> {
        for (index, record) in selection.filter(batch.records, true) {
            let key = batch.keys.get(index).unwrap_or_default();
            let part = self.splitters.partition_point(|start| &start[..] <= key);
            sort::write_entry(key, record, selection.count(index), |entry| {
                self.messages.push(part, entry)
            })?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.messages.finish()
    }
}
