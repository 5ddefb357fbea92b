//! Drops byte-order marks (BOMs), and converts text in other encodings to UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::error::Error;
use crate::error::option_name::{ENCODING, OTHER_ENCODING, OptionName};

pub const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// How to decode a text input.
#[derive(Clone, Copy)]
pub struct TextDecoding {
    /// The encoding of an input without a BOM. A BOM takes precedence.
    pub encoding: Option<&'static Encoding>,
    /// Nothing is dropped or transcoded.
    pub raw: bool,
    /// The input is a side file, so errors name `other_encoding` rather than `encoding`.
    pub is_side: bool,
}

/// Text without its BOM.
pub struct DecodedText<'a> {
    pub reader: Box<dyn Read + Send + 'a>,
    /// The input had a BOM, or was not in UTF-8.
    pub has_bom: bool,
    /// How many bytes were dropped from the start, or `None` if the text is transcoded.
    pub skipped: Option<usize>,
}

pub fn decode<'a>(
    mut reader: Box<dyn Read + Send + 'a>,
    text: TextDecoding,
    name: &str,
) -> io::Result<DecodedText<'a>> {
    if text.raw {
        return Ok(DecodedText {
            reader,
            has_bom: false,
            skipped: Some(0),
        });
    }
    let mut start = read_possible_bom(&mut reader)?;
    let (bom_encoding, bom_len) = Encoding::for_bom(&start).unzip();
    let bom_len = bom_len.unwrap_or(0);
    start.drain(..bom_len);
    let reader = Box::new(io::Cursor::new(start).chain(reader));
    let encoding = bom_encoding.or(text.encoding).unwrap_or(UTF_8);
    let has_bom = bom_len > 0 || encoding != UTF_8;
    // UTF-8 is validated only if the user has named an encoding.
    if encoding == UTF_8 && text.encoding.is_none() {
        return Ok(DecodedText {
            reader,
            has_bom,
            skipped: Some(bom_len),
        });
    }
    let transcoder = Transcoder {
        reader: BufReader::with_capacity(1 << 16, reader),
        decoder: encoding.new_decoder_without_bom_handling(),
        name: name.into(),
        option: if text.is_side {
            OTHER_ENCODING
        } else {
            ENCODING
        },
        lines_done: 0,
        has_ended: false,
    };
    Ok(DecodedText {
        reader: Box::new(transcoder),
        has_bom,
        skipped: None,
    })
}

/// Reads just enough bytes to tell whether there is a BOM, since a live pipe may not send its next
/// byte for a long time.
fn read_possible_bom(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while matches!(bytes[..], [] | [0xEF | 0xFE | 0xFF] | [0xEF, 0xBB]) {
        if reader.take(1).read_to_end(&mut bytes)? == 0 {
            break;
        }
    }
    Ok(bytes)
}

/// Fails at malformed bytes, because replacing them could make two different records equal.
struct Transcoder<R> {
    reader: BufReader<R>,
    decoder: Decoder,
    name: String,
    /// The option that names this input's encoding.
    option: OptionName<'static>,
    lines_done: usize,
    has_ended: bool,
}

impl<R: Read> Read for Transcoder<R> {
    /// `text` must have room for a character.
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        while !self.has_ended {
            let bytes = self.reader.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, written) = self
                .decoder
                .decode_to_utf8_without_replacement(bytes, text, is_last);
            self.reader.consume(read);
            self.lines_done += memchr::memchr_iter(b'\n', &text[..written]).count();
            if let DecoderResult::Malformed(..) = result {
                let place = format!("{}:{}", self.name, self.lines_done + 1);
                let encoding = self.decoder.encoding().name();
                let problem = format!(
                    "these bytes are not {encoding}; name the file's encoding with {}",
                    self.option
                );
                return Err(io::Error::other(Error::malformed(place, problem)));
            }
            self.has_ended = is_last && result == DecoderResult::InputEmpty;
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
