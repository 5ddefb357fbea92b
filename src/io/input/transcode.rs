//! Byte-order marks, and text in other encodings as UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::reader::Text;
use crate::error::Error;

pub const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

type Mark = (&'static Encoding, usize);

/// Text without its byte-order mark.
pub struct Decoded<'a> {
    pub reader: Box<dyn Read + Send + 'a>,
    /// It had a mark, or was in another encoding than UTF-8.
    pub has_bom: bool,
    /// If its bytes are as they are stored: how many were skipped.
    pub skipped: Option<usize>,
}

pub fn decode<'a>(
    mut reader: Box<dyn Read + Send + 'a>,
    text: Text,
    name: &str,
) -> io::Result<Decoded<'a>> {
    if text.raw {
        return Ok(Decoded {
            reader,
            has_bom: false,
            skipped: Some(0),
        });
    }
    let (mark, past_mark) = read_mark(&mut reader)?;
    let reader = Box::new(io::Cursor::new(past_mark).chain(reader));
    Ok(match mark.map(|(encoding, _)| encoding).or(text.encoding) {
        Some(encoding) if encoding != encoding_rs::UTF_8 || text.encoding.is_some() => {
            let option = if text.is_side {
                "--other-encoding"
            } else {
                "--encoding"
            };
            let reader = Box::new(Transcoder::new(reader, encoding, name, option));
            Decoded {
                reader,
                has_bom: mark.is_some() || encoding != encoding_rs::UTF_8,
                skipped: None,
            }
        }
        _ => Decoded {
            reader,
            has_bom: mark.is_some(),
            skipped: Some(mark.map_or(0, |(_, len)| len)),
        },
    })
}

/// Reads a byte-order mark, or else returns the bytes it took to see that there is none. It takes
/// no more than it must, since the next byte of a live pipe may be long in coming.
fn read_mark(reader: &mut impl Read) -> io::Result<(Option<Mark>, Vec<u8>)> {
    let mut bytes = Vec::new();
    while matches!(bytes[..], [] | [0xEF | 0xFE | 0xFF] | [0xEF, 0xBB]) {
        if reader.take(1).read_to_end(&mut bytes)? == 0 {
            break;
        }
    }
    Ok(Encoding::for_bom(&bytes).map_or((None, bytes), |mark| (Some(mark), Vec::new())))
}

/// Stops at malformed bytes: replacing them could make two different records equal.
struct Transcoder<R> {
    reader: BufReader<R>,
    decoder: Decoder,
    name: String,
    /// The one that names this file's encoding.
    option: &'static str,
    lines_done: usize,
    ended: bool,
}

impl<R: Read> Transcoder<R> {
    fn new(reader: R, encoding: &'static Encoding, name: &str, option: &'static str) -> Self {
        let (reader, decoder) = (
            BufReader::with_capacity(1 << 16, reader),
            encoding.new_decoder_without_bom_handling(),
        );
        Self {
            reader,
            decoder,
            name: name.into(),
            option,
            lines_done: 0,
            ended: false,
        }
    }
}

impl<R: Read> Read for Transcoder<R> {
    /// `text` must have room for a character.
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        while !self.ended {
            let bytes = self.reader.fill_buf()?;
            let last = bytes.is_empty();
            let (result, read, written) = self
                .decoder
                .decode_to_utf8_without_replacement(bytes, text, last);
            self.reader.consume(read);
            self.lines_done += memchr::memchr_iter(b'\n', &text[..written]).count();
            if let DecoderResult::Malformed(..) = result {
                let (place, encoding) = (
                    format!("{}:{}", self.name, self.lines_done + 1),
                    self.decoder.encoding().name(),
                );
                let problem = format!(
                    "these bytes are not {encoding}; name the file's encoding with {}",
                    self.option
                );
                return Err(io::Error::other(Error::malformed(place, problem)));
            }
            self.ended = last && result == DecoderResult::InputEmpty;
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
