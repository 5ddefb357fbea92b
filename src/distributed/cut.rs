//! Finds the record boundaries at which a file becomes pieces.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use crate::error::{Error, Result};
use crate::exec;
use crate::format::{Dialect, ReadOptions};
use crate::io::input::{Framing, Input, Source};
use crate::plan::job::Job;

/// The offset and the line, or 0, at which each piece starts, and then the end. Nothing for a file
/// that is not read as it is stored, or has no records.
pub fn cut(
    source: &Source<Dialect>,
    input: &Input,
    reading: &ReadOptions,
    piece_len: u64,
    job: &Job,
) -> Result<Vec<(u64, u64)>> {
    let Some((body, first_line)) = source.unread().filter(|(body, _)| !body.is_empty()) else {
        return Ok(Vec::new());
    };
    let (dialect, cuts) = (
        source.framing(0),
        parking_lot::Mutex::new(vec![(body.start, first_line)]),
    );
    let is_due = |offset: u64| {
        cuts.lock()
            .last()
            .is_some_and(|&(last, _)| offset >= last + piece_len && offset < body.end)
    };
    if matches!(dialect, Dialect::Table(table) if table.syntax.quote.or(table.syntax.escape).is_some())
        && body.end - body.start > piece_len
    {
        // Whether a line end is within quotes depends on all that comes before it.
        exec::run_here(&job.progress, |worker| {
            let mut chunk = source.chunk()?;
            while source.next(worker, &mut chunk)? {
                if let Some(offset) = chunk.place.file_offset.filter(|&offset| is_due(offset)) {
                    cuts.lock().push((offset, chunk.place.line));
                }
            }
            Ok(())
        })?;
    } else {
        let failed = |error| Error::io("read", &input.to_string(), error);
        let mut file =
            BufReader::new(File::open(input.path().unwrap_or(Path::new(""))).map_err(failed)?);
        let (mut offset, end) = (
            body.start,
            reading
                .table
                .delimiter
                .filter(|_| reading.format.holds_ids())
                .unwrap_or(dialect.terminator()),
        );
        while offset + piece_len < body.end {
            offset += match dialect.width() {
                Some(width) => piece_len.next_multiple_of(width as u64),
                None => {
                    piece_len
                        + file
                            .seek(SeekFrom::Start(offset + piece_len))
                            .and_then(|_| file.skip_until(end))
                            .map_err(failed)? as u64
                }
            };
            if is_due(offset) {
                cuts.lock().push((offset, 0));
            }
        }
    }
    Ok([cuts.into_inner(), vec![(body.end, 0)]].concat())
}
