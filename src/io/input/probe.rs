//! A look at an input's first bytes before the job is planned.

use std::fs::File;
use std::io::{self, Read, Seek};

use super::container::refuse_container;
use super::location::Input;
use super::reader::{Pipe, Text};
use super::transcode;
use crate::error::{Error, Result};
use crate::exec::Progress;
use crate::io::compression::Compression;
use crate::memory::{KIB, MIB};
use crate::sys;

/// Enough for any container's signature, and any compressed file's header.
const SIGNATURE_LEN: usize = 512;
const HEADER_LEN: usize = 64;

/// The most of a first line that is looked at.
const MAX_LINE: usize = 4 * KIB;

/// bzip2 gives its first byte after a block of up to 900 KB.
const MAX_TAKEN: usize = MIB;

#[derive(Default)]
pub struct InputProbe {
    /// Of a file. That of a pipe is unknown.
    pub len: Option<u64>,
    /// Whether the first bytes have been seen, or only the name.
    pub is_seen: bool,
    pub compression: Option<Compression>,
    pub decoder_bytes: usize,
    /// What has been taken out of a pipe, and is still to be read.
    pub(super) taken: Vec<u8>,
    /// A named pipe stays open, or its writer would fail.
    pub(super) pipe: Option<File>,
    /// All of it has been taken. A terminal would not end a second time.
    pub(super) has_ended: bool,
}

impl InputProbe {
    /// Checks that the input can be read, and goes by its name.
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

    pub fn taken_bytes(&self) -> usize {
        self.taken.capacity()
    }

    /// Learns the compression from the first bytes. This waits for a pipe to have some.
    pub fn look(
        &mut self,
        input: &mut Input,
        text: Option<Text>,
        progress: &Progress,
    ) -> Result<()> {
        if self.is_seen || (text.is_none() && self.compression.is_none()) {
            return Ok(());
        }
        let (name, named) = (input.to_string(), self.compression);
        let start = self.with_reader(input, progress, |reader| {
            let mut start = read_signature(reader)?;
            if named.or(Compression::of_magic(&start)).is_some() {
                reader
                    .take(HEADER_LEN.saturating_sub(start.len()) as u64)
                    .read_to_end(&mut start)?;
            }
            Ok(start)
        })?;
        if let Some(text) = text {
            if !text.raw {
                refuse_container(&start, &name)?;
            }
            self.compression = Compression::of_text(&start, named);
        }
        self.decoder_bytes = self
            .compression
            .map_or(0, |compression| compression.decoder_memory(&start));
        self.is_seen = true;
        Ok(())
    }

    /// The start of the first line that is not blank, as UTF-8. Empty if it cannot be decoded within
    /// `max_memory`; reading it in earnest will say why.
    pub fn first_line(
        &mut self,
        input: &mut Input,
        text: Text,
        max_memory: usize,
        progress: &Progress,
    ) -> Result<Vec<u8>> {
        self.look(input, Some(text), progress)?;
        let (compression, memory) = (self.compression, self.decoder_bytes);
        if memory > max_memory {
            return Ok(Vec::new());
        }
        self.with_reader(input, progress, |reader| {
            let mut reader: Box<dyn Read + Send> = Box::new(reader);
            if let Some(compression) = compression {
                reader = compression.decoder(reader, memory, "")?;
            }
            let mut reader = transcode::decode(reader, text, "")?.reader;
            let (mut line, mut buffer) = (Vec::new(), [0; MAX_LINE]);
            while line.len() < MAX_LINE && !line.trim_ascii_start().contains(&b'\n') {
                match reader.read(&mut buffer) {
                    Ok(len @ 1..) => line.extend_from_slice(&buffer[..len]),
                    _ => break,
                }
            }
            Ok(line
                .trim_ascii_start()
                .split(|&byte| byte == b'\n')
                .next()
                .unwrap_or_default()
                .into())
        })
        .or_else(|error| {
            if let Error::Input { .. } = error {
                Ok(Vec::new())
            } else {
                Err(error)
            }
        })
    }

    /// Gives `read` the input from its start, and leaves all of it to be read again.
    fn with_reader<T>(
        &mut self,
        input: &mut Input,
        progress: &Progress,
        read: impl FnOnce(&mut (dyn Read + Send)) -> io::Result<T>,
    ) -> Result<T> {
        let name = input.to_string();
        let look = || {
            let mut pipe;
            let stream: &mut (dyn Read + Send) = match input {
                Input::Reader(reader) => reader,
                _ if self.len.is_some() => {
                    let file = input.open()?;
                    return read(&mut sys::FileFrom {
                        offset: (&file).stream_position()?,
                        file: &file,
                    });
                }
                _ => {
                    let file = self.pipe.take().map_or_else(|| input.open(), Ok)?;
                    pipe = Pipe {
                        file: self.pipe.insert(file).try_clone()?,
                        stop: progress.cancel_flag(),
                        on_idle: None,
                    };
                    &mut pipe
                }
            };
            let mut replay = Replay {
                taken: &mut self.taken,
                has_ended: &mut self.has_ended,
                offset: 0,
                pipe: stream,
                failure: None,
            };
            let result = read(&mut replay);
            replay.failure.map_or(result, Err)
        };
        let result = look().map_err(|error| Error::io("read", &name, error));
        progress.check().and(result)
    }
}

/// The first bytes of `reader`. It waits for more only while they could start compressed data,
/// since the next byte of a live pipe may be long in coming.
pub(super) fn read_signature(reader: &mut (impl Read + ?Sized)) -> io::Result<Vec<u8>> {
    let (mut start, mut buffer) = (Vec::new(), [0; SIGNATURE_LEN]);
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

/// Reads what has been taken from a pipe, and then takes more.
struct Replay<'a> {
    taken: &'a mut Vec<u8>,
    has_ended: &'a mut bool,
    offset: usize,
    pipe: &'a mut (dyn Read + Send),
    /// A decoder's caller may pass over an error, which the pipe would not give again.
    failure: Option<io::Error>,
}

impl Read for Replay<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.offset == self.taken.len()
            && self.offset < MAX_TAKEN
            && !*self.has_ended
            && !buffer.is_empty()
        {
            match self.pipe.read(buffer) {
                Ok(0) => *self.has_ended = true,
                Ok(len) => self.taken.extend_from_slice(&buffer[..len]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => return Err(error),
                Err(error) => return Err(self.failure.insert(error).kind().into()),
            }
        }
        let len = (&self.taken[self.offset..]).read(buffer)?;
        self.offset += len;
        Ok(len)
    }
}
