//! NumPy's `.npy`: a header that is a Python dictionary, then raw integers.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use byteorder::{ByteOrder, LittleEndian};

use super::domain::Domain;
use super::id_reader::IdDialect;
use super::int::IntType;
use crate::error::{Error, Result, quoted};
use crate::io::OutputStage;
use crate::io::input::{Head, Preamble};
use crate::io::output::{Deferred, Sink, SpoolOptions};

const MAGIC: &[u8] = b"\x93NUMPY";

/// What NumPy pads a one-dimensional array's header to, whatever its length.
const WRITTEN_HEADER: usize = 128;

pub fn open(head: &Head) -> Result<Option<Preamble<IdDialect>>> {
    let refuse = |problem: &str| Error::malformed(head.name, problem);
    let Some(fixed) = head.bytes.get(..12) else {
        return Ok(None);
    };
    let (start, len) = match fixed.strip_prefix(MAGIC) {
        Some([1, _, len @ ..]) => (10, LittleEndian::read_u16(len) as usize),
        Some([2 | 3, _, len @ ..]) => (12, LittleEndian::read_u32(len) as usize),
        _ => {
            return Err(refuse(
                "this is no .npy file of versions 1 to 3; name its format with --format",
            ));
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
    let (big_endian, signed, width) = match *element.as_bytes() {
        [
            order @ (b'<' | b'>'),
            kind @ (b'i' | b'u'),
            width @ (b'4' | b'8'),
        ] => (order == b'>', kind == b'i', width - b'0'),
        _ => {
            let element = quoted(element.as_bytes());
            return Err(refuse(&format!(
                "its elements are {element}, not 32- or 64-bit integers; save it after `.astype('int64')`"
            )));
        }
    };
    let body_len = between("'shape':(", ')').and_then(|shape| {
        let mut lengths = shape.split(',').filter(|length| !length.is_empty());
        lengths.try_fold(u64::from(width), |bytes, length| {
            bytes.checked_mul(length.trim_end_matches('L').parse().ok()?)
        })
    });
    let body_len = Some(
        body_len
            .ok_or_else(|| refuse("its header has no shape that makes sense; it is damaged"))?,
    );
    let framing = IdDialect::Raw {
        int: IntType {
            width: width.into(),
            signed,
        },
        big_endian,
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
    sink.through(|mut next| {
        let body = match file {
            Some(file) => next
                .write_all(&[0; WRITTEN_HEADER])
                .map(|()| Body::InPlace(file))?,
            None => Body::Deferred(Deferred::new(spooling)),
        };
        Ok(Box::new(Array {
            next,
            body,
            int,
            domain: domain.clone(),
            bytes: 0,
        }))
    })
}

struct Array<'a> {
    next: Box<dyn OutputStage + 'a>,
    body: Body,
    int: IntType,
    /// Shows in the end whether decimal IDs were negative.
    domain: Domain,
    bytes: u64,
}

enum Body {
    InPlace(File),
    Deferred(Deferred),
}

impl Write for Array<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = match &mut self.body {
            Body::InPlace(_) => self.next.write(bytes)?,
            Body::Deferred(body) => body.write(bytes)?,
        };
        self.bytes += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputStage for Array<'_> {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        let IntType { width, signed } = self.int;
        let (kind, count) = (
            if signed || self.domain.wraps() {
                'i'
            } else {
                'u'
            },
            self.bytes / width as u64,
        );
        let dictionary =
            format!("{{'descr': '<{kind}{width}', 'fortran_order': False, 'shape': ({count},), }}");
        let text = format!("{dictionary:0$}\n", WRITTEN_HEADER - 11);
        let header = [MAGIC, &[1, 0, text.len() as u8, 0], text.as_bytes()].concat();
        match &mut self.body {
            Body::InPlace(file) => file.write_all_at(&header, 0)?,
            Body::Deferred(body) => self
                .next
                .write_all(&header)
                .and_then(|()| body.release(&mut self.next))?,
        }
        self.next.close()
    }
}
