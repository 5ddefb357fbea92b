//! What a job asks of a store or a filter.
//!
//! A job works in rounds: one for files, and many for a live pipe. In each round it calls
//!
//! 1. [`Lookup::begin_round`], and gives the [`Round`] the records that it would write;
//! 2. [`Lookup::end_round`], when it has written the records that passed;
//! 3. [`Lookup::commit`], once those records are safely out.
//!
//! A sorted set of IDs is a single round, with [`Lookup::write_ids`] in place of the first step.

use crate::batch::{BatchSink, ByteColumn, Position};
use crate::engine::RecordMemoryPlan;
use crate::engine::ids::IdSet;
use crate::error::Result;
use crate::exec::Progress;
use crate::format::{Domain, IdWriter, KeyKind};
use crate::io::output::BufferedOutput;
use crate::key::{Flattening, IntKey};
use crate::memory::BufferPool;

/// What a job does with a store or a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recall {
    /// Write the records whose keys are new, and then remember those keys.
    New,
    /// Like `New`, but remember nothing. An absent store counts as empty.
    DryRun,
    /// Write every record whose key is remembered. That includes repeats, unless the output is
    /// sorted.
    Known,
    /// Like `Known`, but for the records whose keys are not remembered.
    Unknown,
    /// Remember every key, as of now. The output gets one record for each key or, with a filter,
    /// every record.
    Add,
    /// Forget every key. The output gets one record for each key that a store had remembered. A
    /// counting filter loses one occurrence for each record.
    Forget,
}

impl Recall {
    /// Whether every record is looked up, and not only one for each key.
    pub(crate) fn takes_repeats(self, is_filter: bool) -> bool {
        matches!(self, Self::Known | Self::Unknown)
            || (is_filter && matches!(self, Self::Add | Self::Forget))
    }

    /// Whether a record without a key is written. No store or filter has its key.
    pub(crate) fn passes_keyless(self) -> bool {
        matches!(self, Self::New | Self::DryRun | Self::Unknown)
    }
}

/// A store or a filter, as a job uses it.
pub trait Lookup {
    fn begin_round<'r>(&'r mut self, context: RoundContext<'r>) -> Result<Round<'r>>;

    /// Writes the IDs of `set` that pass, and returns their number.
    fn write_ids<K: IntKey>(&mut self, set: IdSet<K>, context: IdContext) -> Result<u64>;

    fn end_round(&mut self, _written: u64) {}

    /// Remembers or forgets the keys of the round.
    fn commit(&mut self, progress: &Progress) -> Result<()>;

    /// Makes all commits survive a power cut.
    fn sync(&mut self) -> Result<()>;

    /// Does any upkeep that is due after a commit. Fails only if the job is cancelled.
    fn compact(&mut self, _progress: &Progress) -> Result<()> {
        Ok(())
    }

    /// How the last round was done, for the report.
    fn method(&self) -> &'static str;

    /// How many new records were probably dropped as false positives. `None` for an exact store.
    fn expected_mistakes(&self) -> Option<f64> {
        None
    }
}

/// What a round needs to know about the job.
#[derive(Clone, Copy)]
pub struct RoundContext<'a> {
    pub pool: &'a BufferPool,
    pub progress: &'a Progress,
    pub memory: RecordMemoryPlan,
    /// Each thread's buffer for results.
    pub out_bytes: usize,
    pub key_kind: &'a KeyKind,
    pub flattening: Flattening,
}

/// What [`Lookup::write_ids`] needs to know about the job.
pub struct IdContext<'a, 's, 'o> {
    pub progress: &'a Progress,
    pub out_bytes: usize,
    pub domain: &'a Domain,
    /// The IDs are IPv4 addresses.
    pub dotted: bool,
    pub writer: &'a IdWriter,
    pub output: &'a BufferedOutput<'s, 'o>,
    /// The IDs that pass only need to be counted.
    pub is_discarded: bool,
}

/// How a store or a filter answers in one round.
pub enum Round<'r> {
    /// Narrows each batch's selection on its way to the output.
    Immediate(Box<dyn BatchSink + 'r>),
    /// Collects all the round's candidates, and only then says which pass.
    Bulk(Box<dyn BulkLookup + 'r>),
}

/// A record that the job would write, were it not for the store or the filter.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub key: &'a [u8],
    pub position: Position,
    pub count: u64,
    /// The digest of the record's `changed` field, or 0.
    pub payload: u64,
}

/// A round that looks up all its candidates at once. The methods are called in this order.
pub trait BulkLookup: Sync {
    /// Sees the keys of a deferred batch, some of which will be candidates later.
    fn preview(&self, _keys: ByteColumn) {}

    /// Gets ready for the previewed keys, whose records are `input_bytes` long in all.
    fn prepare(&mut self, _input_bytes: u64) -> Result<()> {
        Ok(())
    }

    /// Refuses a key that cannot be looked up. `locate` says where its record is.
    fn check_key(&self, key: &[u8], locate: &dyn Fn() -> String) -> Result<()>;

    /// For one worker's candidates, whose keys have been checked.
    fn writer(&self) -> Box<dyn CandidateWriter + '_>;

    /// Looks all the candidates up, and gives `keep` the position and count of each that passes.
    fn look_up_and_apply(
        self: Box<Self>,
        keep: &mut dyn FnMut(Position, u64) -> Result<()>,
    ) -> Result<()>;
}

/// Takes one worker's candidates.
pub trait CandidateWriter {
    fn push(&mut self, candidate: Candidate) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;
}
