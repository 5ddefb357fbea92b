//! A file that runs add to, one run at a time.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::Stage;
use crate::crew::PATIENCE;
use crate::error::{Error, Result, display_path};
use crate::progress::Progress;

/// Holds the file's lock from before it is read until the last record is in it.
pub struct AppendFile {
    file: File,
    /// Its length up to the last whole record.
    whole_len: u64,
    len: u64,
    line_end: Option<u8>,
    lacks_line_end: bool,
}

impl AppendFile {
    /// Makes the file if it is absent. `line_end` is what ends a record, unless they are binary.
    pub fn lock(path: &Path, line_end: Option<u8>, progress: &Progress) -> Result<Self> {
        let name = display_path(path);
        let failed = |error| Error::io("append to", &name, error);
        let file =
            File::options().read(true).append(true).create(true).open(path).map_err(failed)?;
        while let Err(error) = file.try_lock() {
            let TryLockError::WouldBlock = error else { return Err(failed(error.into())) };
            progress.check()?;
            std::thread::sleep(PATIENCE);
        }
        let (len, mut start, mut last) = (file.metadata().map_err(failed)?.len(), [0; 3], [0]);
        file.read_at(&mut start, 0)
            .and_then(|_| file.read_at(&mut last, len.saturating_sub(1)))
            .map_err(failed)?;
        let mark = encoding_rs::Encoding::for_bom(&start).filter(|_| line_end.is_some());
        if mark.is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8) {
            return Err(Error::input(
                name,
                "it is UTF-16, and what is appended is UTF-8; save it as UTF-8",
            ));
        }
        let has_text = len > mark.map_or(0, |(_, mark_len)| mark_len as u64);
        let lacks_line_end = has_text && line_end.is_some_and(|end| last != [end]);
        Ok(Self { file, whole_len: len, len, line_end, lacks_line_end })
    }
}

impl Write for AppendFile {
    /// A write that fails leaves no half record to be taken for a key.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let missing =
            self.line_end.filter(|_| !bytes.is_empty() && std::mem::take(&mut self.lacks_line_end));
        if let Err(error) =
            self.file.write_all(missing.as_slice()).and_then(|()| self.file.write_all(bytes))
        {
            let _ = self.file.set_len(self.whole_len);
            return Err(error);
        }
        self.len += (missing.as_slice().len() + bytes.len()) as u64;
        if self.line_end.is_none_or(|end| bytes.last() == Some(&end)) {
            self.whole_len = self.len;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stage for AppendFile {
    fn close(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
