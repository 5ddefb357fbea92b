//! IDs go into a set, and those that a store or a filter lets through are written in order.

use super::id_set;
use crate::error::Result;
use crate::format::Format;
use crate::key::IntKey;
use crate::pipeline::scan::JobContext;
use crate::state::lookup::{IdContext, Lookup};

pub fn run<K: IntKey>(context: &JobContext, lookup: &mut impl Lookup) -> Result<&'static str> {
    let set = id_set::read_with_side_files::<K>(context)?;
    let method = id_set::method(set.as_ref());
    if let Some(set) = set {
        let id_context = IdContext {
            progress: context.progress,
            out_bytes: context.plan.memory.out_bytes,
            domain: context.key_kind().domain(),
            dotted: context.plan.spec.format == Format::Ipv4,
            writer: context.outputs.id_writer(),
            output: &context.outputs.id_output(set.bytes())?,
            is_discarded: context.outputs.files.is_discarded,
        };
        let written = lookup.write_ids(set, id_context)?;
        context.counters.written.add(written);
        lookup.end_round(written);
    }
    Ok(method)
}
