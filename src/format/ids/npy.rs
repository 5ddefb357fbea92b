//! NumPy's `.npy`: a header that is a Python dictionary, then raw integers.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use byteorder::{ByteOrder, LittleEndian};

use super::dialect::IdDialect;
use super::domain::Domain;
use super::int::IntType;
use crate::error::option_name::FORMAT;
use crate::error::{Error, InputErrorKind, Result, quoted};
use crate::io::OutputStage;
use crate::io::input::{InputHead, Preamble};
use crate::io::output::{OutputSpool, Sink, SpoolOptions};

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy pads the header of a one-dimensional array to this size, whatever the array's length.
const WRITTEN_HEADER_LEN: usize = 128;

/// Parses the header. Returns `None` if more of the input is needed.
pub fn open(head: &InputHead) -> Result<Option<Preamble<IdDialect>>> {
    let Some(fixed) = head.bytes.get(..12) else {
        return Ok(None);
    };
    let (start, len) = match fixed.strip_prefix(MAGIC) {
        Some([1, _, len @ ..]) => (10, LittleEndian::read_u16(len) as usize),
        Some([2 | 3, _, len @ ..]) => (12, LittleEndian::read_u32(len) as usize),
        after_magic => {
            let kind = match after_magic {
                Some(_) => InputErrorKind::Unsupported,
                None => InputErrorKind::Malformed,
            };
            let problem =
                format!("this is no .npy file of versions 1 to 3; name its format with {FORMAT}");
            return Err(kind.at(head.name, problem));
        }
    };
    let Some(header) = head.bytes.get(start..start + len) else {
        return Ok(None);
    };
    let header = String::from_utf8_lossy(header)
        .replace('"', "'")
        .replace(' ', "");
    let between = |open: &str, close: char| Some(header.split_once(open)?.1.split_once(close)?.0);

    let element = between("'descr':'", '\'').unwrap_or("records");
    let &[
        order @ (b'<' | b'>'),
        kind @ (b'i' | b'u'),
        digit @ (b'4' | b'8'),
    ] = element.as_bytes()
    else {
        let problem = format!(
            "its elements are {}, not 32- or 64-bit integers; save it after `.astype('int64')`",
            quoted(element.as_bytes())
        );
        return Err(InputErrorKind::Unsupported.at(head.name, problem));
    };
    let width = digit - b'0';
    let body_len = between("'shape':(", ')').and_then(|shape| {
        let mut lengths = shape.split(',').filter(|length| !length.is_empty());
        lengths.try_fold(u64::from(width), |bytes, length| {
            bytes.checked_mul(length.trim_end_matches('L').parse().ok()?)
        })
    });
    if body_len.is_none() {
        let problem = "its header has no shape that makes sense; it is damaged";
        return Err(Error::malformed(head.name, problem));
    }
    let framing = IdDialect::Raw {
        int: IntType {
            width: width.into(),
            signed: kind == b'i',
        },
        big_endian: order == b'>',
    };
    Ok(Some(Preamble {
        framing,
        len: start + len,
        body_len,
    }))
}

/// Puts a header above the little-endian integers written to `sink`.
pub fn stage<'a>(
    sink: Sink<'a>,
    int: IntType,
    domain: &Domain,
    spooling: &SpoolOptions,
) -> Result<Sink<'a>> {
    let file = sink.rewritable_file();
    sink.with_stage(|mut next| {
        let body = match file {
            Some(file) => {
                next.write_all(&[0; WRITTEN_HEADER_LEN])?;
                NpyBody::InPlace(file)
            }
            None => NpyBody::Deferred(OutputSpool::new(spooling)),
        };
        Ok(Box::new(NpyStage {
            next,
            body,
            int,
            domain: domain.clone(),
            bytes: 0,
        }))
    })
}

struct NpyStage<'a> {
    next: Box<dyn OutputStage + 'a>,
    body: NpyBody,
    int: IntType,
    /// Says whether decimal IDs were negative, which is known only at the end.
    domain: Domain,
    bytes: u64,
}

/// The header comes first but holds the number of elements, which is known last.
enum NpyBody {
    /// The elements follow a blank header, which is overwritten at the end.
    InPlace(File),
    /// The output cannot be overwritten, so the elements are held back until the end.
    Deferred(OutputSpool),
}

impl Write for NpyStage<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = match &mut self.body {
            NpyBody::InPlace(_) => self.next.write(bytes)?,
            NpyBody::Deferred(body) => body.write(bytes)?,
        };
        self.bytes += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputStage for NpyStage<'_> {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        let IntType { width, signed } = self.int;
        let kind = if signed || self.domain.wraps() {
            'i'
        } else {
            'u'
        };
        let count = self.bytes / width as u64;
        let dictionary =
            format!("{{'descr': '<{kind}{width}', 'fortran_order': False, 'shape': ({count},), }}");
        let text = format!("{dictionary:0$}\n", WRITTEN_HEADER_LEN - 11);
        let header = [MAGIC, &[1, 0, text.len() as u8, 0], text.as_bytes()].concat();
        match &mut self.body {
            NpyBody::InPlace(file) => file.write_all_at(&header, 0)?,
            NpyBody::Deferred(body) => {
                self.next.write_all(&header)?;
                body.release(&mut self.next)?;
            }
        }
        self.next.close()
    }
}
