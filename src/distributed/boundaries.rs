//! Finds the record boundaries at which one file is cut into pieces.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use crate::error::{Error, Result};
use crate::exec::{self, Progress};
use crate::format::{Dialect, ReadOptions};
use crate::io::input::{Framing, Source};

/// The start of a piece, or the end of the last.
pub struct Boundary {
    pub offset: u64,
    pub line: Option<u64>,
}

/// The boundaries of pieces of at least `piece_len` bytes, for the file that `source` has open.
/// There are none if the file is compressed or transcoded, or has no records.
pub fn find_boundaries(
    source: &Source<Dialect>,
    path: &Path,
    options: &ReadOptions,
    piece_len: u64,
    progress: &Progress,
) -> Result<Vec<Boundary>> {
    let Some((body, first_line)) = source.unread().filter(|(body, _)| !body.is_empty()) else {
        return Ok(Vec::new());
    };
    let dialect = source.framing(0);
    let syntax = dialect.table().map(|table| table.syntax);
    let has_quoting = syntax.is_some_and(|syntax| syntax.quote.or(syntax.escape).is_some());
    let inner = if has_quoting && body.end - body.start > piece_len {
        // Whether a line end is within quotes depends on all that comes before it.
        find_by_reading(source, &body, piece_len, progress)?
    } else {
        find_by_seeking(path, dialect, options, &body, piece_len)
            .map_err(|error| Error::io("read", source.name(0), error))?
    };
    let start = Boundary {
        offset: body.start,
        line: Some(first_line),
    };
    let end = Boundary {
        offset: body.end,
        line: None,
    };
    Ok([start].into_iter().chain(inner).chain([end]).collect())
}

fn find_by_reading(
    source: &Source<Dialect>,
    body: &Range<u64>,
    piece_len: u64,
    progress: &Progress,
) -> Result<Vec<Boundary>> {
    let mut boundaries = Vec::new();
    let mut piece_start = body.start;
    exec::run_here(progress, |worker| {
        let mut chunk = source.new_chunk()?;
        while source.next(worker, &mut chunk)? {
            if let Some(offset) = chunk.place.file_offset
                && (piece_start + piece_len..body.end).contains(&offset)
            {
                let line = Some(chunk.place.line);
                boundaries.push(Boundary { offset, line });
                piece_start = offset;
            }
        }
        Ok(())
    })?;
    Ok(boundaries)
}

fn find_by_seeking(
    path: &Path,
    dialect: &Dialect,
    options: &ReadOptions,
    body: &Range<u64>,
    piece_len: u64,
) -> io::Result<Vec<Boundary>> {
    // IDs with a delimiter may all be on one line.
    let record_end = match options.table.delimiter {
        Some(delimiter) if options.format.holds_ids() => delimiter,
        _ => dialect.terminator(),
    };
    let mut file = BufReader::new(File::open(path)?);
    let mut boundaries = Vec::new();
    let mut offset = body.start;
    while offset + piece_len < body.end {
        if let Some(width) = dialect.width() {
            offset += piece_len.next_multiple_of(width as u64);
        } else {
            offset += piece_len;
            file.seek(SeekFrom::Start(offset))?;
            offset += file.skip_until(record_end)? as u64;
        }
        if offset < body.end {
            boundaries.push(Boundary { offset, line: None });
        }
    }
    Ok(boundaries)
}
