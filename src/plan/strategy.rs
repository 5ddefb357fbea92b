//! The ways to do a job, and the choice among them.

use super::facts::FileFacts;
use super::job::Job;
use super::spec::Spec;
use crate::format::Format;
use crate::memory::MIB;
use crate::state::lookup::Recall;

/// Each has a file of the same name in `pipeline/strategy/`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Strategy {
    /// Sorted, distinct IDs, from bitmaps and sorted partitions.
    #[default]
    IdSet,
    /// Sorted IDs, selected by their counts or written with them.
    IdCounts,
    /// A set of IDs, each of which is looked up in a store or a filter.
    IdLookup,
    /// Any other job without a store or a filter: records are grouped by their keys.
    GroupBy {
        /// An in-memory hash table selects records as they come, for as long as their keys fit.
        has_hash_table: bool,
    },
    /// Records are grouped by their keys, and the keys are looked up in a store or a filter.
    Lookup { has_hash_table: bool },
}

impl Strategy {
    pub fn choose(job: &Job, spec: &Spec, facts: &FileFacts) -> Self {
        let needs_records = job.dropped.is_some() || job.append_to.is_some();
        let needs_only_ids = spec.format.holds_ids() && spec.is_sorted && !needs_records;
        let needs_counts = spec.policy.needs_counts();
        let can_stream = spec.policy.can_stream();
        if !job.has_lookup() {
            return if needs_only_ids && !needs_counts {
                Self::IdSet
            } else if needs_only_ids && spec.side_files.is_empty() {
                Self::IdCounts
            } else {
                Self::GroupBy {
                    has_hash_table: can_stream,
                }
            };
        }
        if needs_only_ids
            && !needs_counts
            && (job.seen.is_some() || filter_suits_id_set(job, facts))
        {
            return Self::IdLookup;
        }
        let has_hash_table = if Timing::of(job, spec, facts) == Timing::Live {
            // Later rounds need the keys of the side files, and the keys that a dry run has not
            // committed. Only the in-memory table keeps them.
            !spec.side_files.is_empty() || job.options.recall == Recall::DryRun
        } else {
            job.bloom.is_some() && can_stream && !spec.takes_every_record
        };
        Self::Lookup { has_hash_table }
    }

    /// Whether the strategy uses an engine for IDs, and not the group-by.
    pub fn is_on_ids(self) -> bool {
        matches!(self, Self::IdSet | Self::IdCounts | Self::IdLookup)
    }

    pub fn has_hash_table(self) -> bool {
        matches!(
            self,
            Self::GroupBy {
                has_hash_table: true
            } | Self::Lookup {
                has_hash_table: true
            }
        )
    }
}

/// A set of IDs cannot be replayed, so the filter must answer at once, from memory.
fn filter_suits_id_set(job: &Job, facts: &FileFacts) -> bool {
    let window = id_filter_window(job.options.mem.0 as usize) as u64;
    matches!(job.options.recall, Recall::New | Recall::DryRun)
        && job.options.funnel.is_none()
        && facts.filter_bytes.is_some_and(|bytes| bytes <= window)
}

/// The memory that a set of IDs leaves to a filter. Under a small cap it leaves none.
pub fn id_filter_window(cap: usize) -> usize {
    cap.saturating_sub(32 * MIB) / 3
}

/// When records come out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    /// As they arrive from a pipe.
    Live,
    /// Possibly only when the inputs end, although another program is waiting for them.
    ReaderWaits,
    /// Nobody sees them before the job ends.
    Unobserved,
}

impl Timing {
    pub fn of(job: &Job, spec: &Spec, facts: &FileFacts) -> Self {
        let is_discarded = job.discards_output();
        let takes_effect_at_once = if is_discarded {
            job.can_remember()
        } else {
            // Keys are remembered round by round, so their records must not wait in an encoder.
            let is_held_back =
                job.output.compression().is_some() || spec.output.format == Format::Npy;
            !(facts.is_output_staged || (job.can_remember() && is_held_back))
        };
        if takes_effect_at_once
            && facts.has_piped_input
            && spec.policy.can_stream()
            && !spec.is_sorted
        {
            Self::Live
        } else if takes_effect_at_once && !is_discarded {
            Self::ReaderWaits
        } else {
            Self::Unobserved
        }
    }
}
