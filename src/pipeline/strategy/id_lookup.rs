//! IDs go into a set, and those that a store or a filter lets through are written in order.

use super::id_set;
use crate::error::Result;
use crate::format::Format;
use crate::key::IntKey;
use crate::pipeline::context::Context;
use crate::state::lookup::{IdContext, Lookup};

pub fn run<K: IntKey>(job: &Context, lookup: &mut impl Lookup) -> Result<&'static str> {
    let set = id_set::read_all::<K>(job)?;
    let method = id_set::method(set.as_ref());
    if let Some(set) = set {
        let context = IdContext {
            progress: job.progress,
            out_bytes: job.plan.memory.out_bytes,
            domain: job.inputs.decoding.key_kind.domain(),
            dotted: job.plan.spec.format == Format::Ipv4,
            writer: job.outputs.id_writer(),
            output: &job.outputs.id_output(set.bytes())?,
            is_discarded: job.outputs.files.is_discarded,
        };
        let written = lookup.write_ids(set, context)?;
        job.counters.written.add(written);
        lookup.end_round(written);
    }
    Ok(method)
}
