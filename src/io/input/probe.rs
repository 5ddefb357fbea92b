//! Reads an input's first bytes before the job is planned, without consuming them.

use std::fs::File;
use std::io::{self, Read, Seek};

use super::container::refuse_container;
use super::location::Input;
use super::pipe::CancellablePipe;
use super::transcode::{self, TextDecoding};
use crate::error::{Error, Result};
use crate::exec::Progress;
use crate::io::compression::Compression;
use crate::memory::{KIB, MIB};
use crate::sys;

/// Enough for any container's signature.
const SIGNATURE_LEN: usize = 512;

/// Enough for any compressed file's header.
const HEADER_LEN: usize = 64;

/// How much of a first line is read.
const MAX_LINE_LEN: usize = 4 * KIB;

/// How much of a pipe is buffered. bzip2 needs a block of up to 900 KB to give its first byte.
const MAX_BUFFERED: usize = MIB;

/// What is known about an input before the reader thread opens it.
#[derive(Default)]
pub struct InputProbe {
    /// The length of a file, or `None` for a pipe.
    pub len: Option<u64>,
    /// If false, `compression` is only a guess from the input's name.
    pub(super) has_read_signature: bool,
    pub compression: Option<Compression>,
    /// The memory that the decompressor needs.
    pub decoder_bytes: usize,
    /// Bytes that were read from a pipe. The reader thread starts with these.
    pub(super) buffered: Vec<u8>,
    /// A named pipe must stay open, or its writer would fail.
    pub(super) pipe: Option<File>,
    /// `buffered` is the whole input. A terminal would not report its end a second time.
    pub(super) has_ended: bool,
}

impl InputProbe {
    /// Checks that the input can be read, and guesses its compression from its name.
    pub fn new(input: &Input) -> Result<Self> {
        let compression = input.path().and_then(|path| Compression::of(path).0);
        let decoder_bytes = compression.map_or(0, Compression::usual_decoder_memory);
        Ok(Self {
            len: input.inspect()?,
            compression,
            decoder_bytes,
            ..Self::default()
        })
    }

    pub fn of_empty_file() -> Self {
        Self {
            len: Some(0),
            ..Self::default()
        }
    }

    /// The memory that the bytes read from a pipe occupy.
    pub fn buffered_bytes(&self) -> usize {
        self.buffered.capacity()
    }

    /// Detects the compression from the first bytes, waiting for them if the input is a pipe.
    pub fn detect_compression(
        &mut self,
        input: &mut Input,
        text: Option<TextDecoding>,
        progress: &Progress,
    ) -> Result<()> {
        if self.has_read_signature || (text.is_none() && self.compression.is_none()) {
            return Ok(());
        }
        let by_name = self.compression;
        let start = self.with_reader(input, progress, |reader| {
            let mut start = read_signature(reader)?;
            if by_name.or(Compression::of_magic(&start)).is_some() {
                reader
                    .take(HEADER_LEN.saturating_sub(start.len()) as u64)
                    .read_to_end(&mut start)?;
            }
            Ok(start)
        })?;
        if let Some(text) = text {
            if !text.raw {
                refuse_container(&start, &input.to_string())?;
            }
            self.compression = Compression::of_text(&start, by_name);
        }
        self.decoder_bytes = self
            .compression
            .map_or(0, |compression| compression.decoder_memory(&start));
        self.has_read_signature = true;
        Ok(())
    }

    /// The start of the first line that is not blank, as UTF-8. Empty if the input is malformed or
    /// cannot be decoded within `max_memory`; the job reports that when it reads the input.
    pub fn first_line(
        &mut self,
        input: &mut Input,
        text: TextDecoding,
        max_memory: usize,
        progress: &Progress,
    ) -> Result<Vec<u8>> {
        self.detect_compression(input, Some(text), progress)?;
        let compression = self.compression;
        let memory = self.decoder_bytes;
        if memory > max_memory {
            return Ok(Vec::new());
        }
        let line = self.with_reader(input, progress, |reader| {
            let mut reader: Box<dyn Read + Send> = Box::new(reader);
            if let Some(compression) = compression {
                reader = compression.decoder(reader, memory, "")?;
            }
            Ok(read_first_line(transcode::decode(reader, text, "")?.reader))
        });
        match line {
            Err(Error::Input { .. }) => Ok(Vec::new()),
            line => line,
        }
    }

    /// Gives `read` the input from its start, and leaves the whole input to be read again.
    fn with_reader<T>(
        &mut self,
        input: &mut Input,
        progress: &Progress,
        read: impl FnOnce(&mut (dyn Read + Send)) -> io::Result<T>,
    ) -> Result<T> {
        let open_and_read = || {
            if let Input::Reader(reader) = input {
                return self.with_pipe(reader, read);
            }
            if self.len.is_some() {
                let mut file = input.open()?;
                return read(&mut sys::PositionedReader {
                    offset: file.stream_position()?,
                    file: &file,
                });
            }
            let file = self.pipe.take().map_or_else(|| input.open(), Ok)?;
            let mut pipe = CancellablePipe {
                file: self.pipe.insert(file).try_clone()?,
                stop: progress.cancel_flag(),
                idle_notice: None,
            };
            self.with_pipe(&mut pipe, read)
        };
        let result = open_and_read();
        progress.check()?;
        result.map_err(|error| Error::io("read", &input.to_string(), error))
    }

    fn with_pipe<T>(
        &mut self,
        pipe: &mut (dyn Read + Send),
        read: impl FnOnce(&mut (dyn Read + Send)) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut reader = BufferingReader {
            buffered: &mut self.buffered,
            has_ended: &mut self.has_ended,
            offset: 0,
            pipe,
            failure: None,
        };
        let result = read(&mut reader);
        reader.failure.map_or(result, Err)
    }
}

/// Treats a read error as the end of the input.
fn read_first_line(mut reader: impl Read) -> Vec<u8> {
    let mut text = Vec::new();
    let mut buffer = [0; MAX_LINE_LEN];
    while text.len() < MAX_LINE_LEN && !text.trim_ascii_start().contains(&b'\n') {
        match reader.read(&mut buffer) {
            Ok(len @ 1..) => text.extend_from_slice(&buffer[..len]),
            _ => break,
        }
    }
    let mut lines = text.trim_ascii_start().split(|&byte| byte == b'\n');
    lines.next().unwrap_or_default().into()
}

/// Reads the first bytes of `reader`. Waits for more only while the bytes so far could be the start
/// of a compression signature, since a live pipe may not send its next byte for a long time.
pub(super) fn read_signature(reader: &mut (impl Read + ?Sized)) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    let mut buffer = [0; SIGNATURE_LEN];
    while Compression::needs_more(&start) {
        match reader.read(&mut buffer) {
            Ok(0) => break,
            Ok(len) => start.extend_from_slice(&buffer[..len]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(start)
}

/// Reads a pipe from its start: first the buffered bytes, then new bytes, which it buffers too.
struct BufferingReader<'a> {
    buffered: &'a mut Vec<u8>,
    has_ended: &'a mut bool,
    offset: usize,
    pipe: &'a mut (dyn Read + Send),
    /// The pipe's error. The caller may ignore a failed read, and the pipe would not fail again.
    failure: Option<io::Error>,
}

impl Read for BufferingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.offset == self.buffered.len()
            && self.offset < MAX_BUFFERED
            && !*self.has_ended
            && !buffer.is_empty()
        {
            match self.pipe.read(buffer) {
                Ok(0) => *self.has_ended = true,
                Ok(len) => self.buffered.extend_from_slice(&buffer[..len]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => return Err(error),
                Err(error) => return Err(self.failure.insert(error).kind().into()),
            }
        }
        let len = (&self.buffered[self.offset..]).read(buffer)?;
        self.offset += len;
        Ok(len)
    }
}
