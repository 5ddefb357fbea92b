//! Looks at a job's files before it starts: that they can be read, and what reading them will take.

use super::identify::Files;
use crate::error::{Result, display_path, usage};
use crate::format::ROARING_MEMORY;
use crate::io::input::Input;
use crate::io::output::is_written_directly;
use crate::plan::facts::FileFacts;
use crate::plan::job::Job;
use crate::plan::spec::Spec;

/// Waits for the first bytes of a pipe that is the first input. Later pipes may have none until
/// that one has been read.
pub fn survey(job: &mut Job, files: &mut Files, spec: &Spec) -> Result<FileFacts> {
    let filter = job.bloom.as_ref().and_then(|path| path.metadata().ok());
    let mut facts = FileFacts {
        stored_bytes: Some(0),
        is_output_staged: job
            .output
            .path()
            .is_some_and(|path| !is_written_directly(path)),
        filter_bytes: filter.map(|metadata| metadata.len()),
        ..FileFacts::default()
    };
    let mut is_all_plain = true;
    // For the side files, and for the inputs.
    let mut streams = [false; 2];

    let main_count = job.inputs.len();
    let mut list = job.append_to.clone().map(Input::Path);
    let inputs = job
        .inputs
        .iter_mut()
        .chain(&mut list)
        .chain(&mut job.except)
        .chain(&mut job.intersect);
    let probes = files
        .inputs
        .iter_mut()
        .chain(&mut files.sides)
        .map(|file| &mut file.probe);
    for (index, ((input, probe), options)) in inputs.zip(probes).zip(spec.readings()).enumerate() {
        let len = probe.len;
        let is_main = index < main_count;
        let is_list = index == main_count && spec.appends.is_some();
        let is_absent = is_list && len == Some(0);
        if (index == 0 || len.is_some()) && !is_absent {
            probe.look(input, options.text(), &job.progress)?;
        } else if options.text().is_some() && !is_absent {
            facts.has_unseen_pipe = true;
        }
        if is_list
            && probe.compression.is_some()
            && let Some(path) = input.path()
        {
            return usage(format!(
                "cannot append to {}: it is compressed; name a plain file",
                display_path(path)
            ));
        }
        let transform_bytes = options.transform().map(|_| ROARING_MEMORY);
        let is_plain = len.is_some() && probe.compression.is_none() && transform_bytes.is_none();
        is_all_plain &= is_plain;
        facts.stored_bytes = facts.stored_bytes.zip(len).map(|(total, len)| total + len);
        facts.has_piped_input |= is_main && len.is_none();
        facts.buffered_bytes += probe.taken_bytes();
        let decoder_bytes = probe.decoder_bytes + transform_bytes.unwrap_or(0);
        if decoder_bytes > facts.decoder_bytes {
            facts.decoder_bytes = decoder_bytes;
            facts.largest_decoder = Some(input.to_string());
        }
        // Any text may turn out to be UTF-16.
        streams[usize::from(is_main)] |= !is_plain || options.text().is_some() || len == Some(0);
        if is_main
            && is_plain
            && options.format == spec.format
            && let Some((path, len)) = input.path().zip(len)
        {
            facts.plain_inputs.push((path.into(), len));
        }
    }
    facts.plain_bytes = facts.stored_bytes.filter(|_| is_all_plain);
    facts.streams = streams.into_iter().filter(|&streams| streams).count();
    Ok(facts)
}
