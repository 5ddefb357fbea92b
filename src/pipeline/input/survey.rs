//! Checks that a job's files can be read, and finds what reading them will take.

use super::identify::IdentifiedFiles;
use crate::error::Result;
use crate::format::ROARING_MEMORY;
use crate::io::input::Input;
use crate::io::output::is_written_directly;
use crate::plan::facts::FileFacts;
use crate::plan::job::Job;
use crate::plan::spec::{Spec, refuse_compressed_append};

/// Waits for the first bytes of a pipe that is the first input. Later pipes may have no data until
/// the first input has been read.
pub fn survey(job: &mut Job, files: &mut IdentifiedFiles, spec: &Spec) -> Result<FileFacts> {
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
    let mut buffers_inputs = false;
    let mut buffers_side_files = false;

    let mut append_file = job.append_to.clone().map(Input::Path);
    let inputs = job
        .inputs
        .iter_mut()
        .chain(&mut append_file)
        .chain(&mut job.except)
        .chain(&mut job.intersect);
    let files = files.inputs.iter_mut().chain(&mut files.side_files);
    for (index, ((input, file), options)) in inputs.zip(files).zip(spec.read_options()).enumerate()
    {
        let probe = &mut file.probe;
        let len = probe.len;
        let is_main = index < spec.inputs.len();
        let is_append_file = index == spec.inputs.len() && spec.append_mode.is_some();
        if len.is_none() && index > 0 {
            facts.has_unprobed_pipe |= options.text().is_some();
        } else if !is_append_file || len != Some(0) {
            // An empty file to append to may not exist yet.
            probe.detect_compression(input, options.text(), &job.progress)?;
        }
        if is_append_file
            && probe.compression.is_some()
            && let Some(path) = input.path()
        {
            return refuse_compressed_append(path);
        }

        let transform_bytes = options.transform().map(|_| ROARING_MEMORY);
        let is_plain = len.is_some() && probe.compression.is_none() && transform_bytes.is_none();
        is_all_plain &= is_plain;
        facts.stored_bytes = facts.stored_bytes.zip(len).map(|(total, len)| total + len);
        facts.has_piped_input |= is_main && len.is_none();
        facts.buffered_bytes += probe.buffered_bytes();
        let decoder_bytes = probe.decoder_bytes + transform_bytes.unwrap_or(0);
        if decoder_bytes > facts.decoder_bytes {
            facts.decoder_bytes = decoder_bytes;
            facts.largest_decoder = Some(input.to_string());
        }
        // Workers read a plain binary file themselves. Any text may turn out to need transcoding.
        let is_buffered = !is_plain || options.text().is_some() || len == Some(0);
        buffers_inputs |= is_buffered && is_main;
        buffers_side_files |= is_buffered && !is_main;
        if is_main
            && is_plain
            && options.format == spec.format
            && let Some((path, len)) = input.path().zip(len)
        {
            facts.plain_inputs.push((path.into(), len));
        }
    }
    facts.plain_bytes = facts.stored_bytes.filter(|_| is_all_plain);
    facts.buffered_readers = usize::from(buffers_inputs) + usize::from(buffers_side_files);
    Ok(facts)
}
