//! A sorted set of IDs is put to a filter that fits as it leaves its partitions.

use super::{WithFilter, hash_id};
use crate::engine::ids::IdSet;
use crate::error::Result;
use crate::exec::Phase;
use crate::format::{IdWriter, KeyKind};
use crate::io::output::OrderedWriter;
use crate::key::IntKey;
use crate::pipeline::{Context, Recall};
use crate::state::bloom::Op;

const BATCH: usize = 2048;

impl WithFilter<'_> {
    /// Writes the IDs of `set` that the filter lacks.
    pub fn write_ids<K: IntKey>(
        &mut self,
        job: &Context,
        set: IdSet<K>,
        writer: &IdWriter,
    ) -> Result<()> {
        let KeyKind::Ids { ref domain, dotted } = job.key_kind else {
            unreachable!("only a job on IDs has a set of them")
        };
        let error_rate = self.filter.get_mut().sampled_error_rate()?;
        let screen = |keys: &[K], out: &mut OrderedWriter| {
            let (mut hashes, mut new, mut bytes) =
                (Vec::with_capacity(BATCH), [K::of(0); BATCH], 0);
            for keys in keys.chunks(BATCH) {
                hashes.clear();
                for &key in keys {
                    hash_id(
                        self.hasher,
                        domain.value_of(key.into()),
                        dotted,
                        &mut hashes,
                    )?;
                }
                let (present, mut len) = (&mut [false; BATCH][..keys.len()], 0);
                self.filter.lock().apply(Op::Test, &hashes, present)?;
                for (index, &is_present) in present.iter().enumerate() {
                    (new[len], hashes[len]) = (keys[index], hashes[index]);
                    len += usize::from(!is_present);
                }
                if self.recall == Recall::New {
                    self.pending.with(0, |queue| {
                        hashes[..len]
                            .chunks(32)
                            .try_for_each(|some| queue.append(&[bytemuck::cast_slice(some)]))
                    })?;
                }
                job.tally.written.add(len as u64);
                bytes += writer.encode(&new[..len], out)?;
            }
            Ok(bytes)
        };
        job.progress.begin(Phase::Write, Some(set.bytes()));
        set.write(&screen, &|_| Ok(()), &job.outputs.main, job.progress)?;
        self.expect_mistakes(job.tally.written.get(), error_rate);
        Ok(())
    }
}
