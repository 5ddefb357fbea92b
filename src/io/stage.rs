//! An output is a chain of writers, such as a JSON array, then gzip, then a file.

use std::io::{self, Write};

/// One writer in the chain.
pub trait OutputStage: Write + Send {
    /// Writes anything that is buffered and any trailer, and then closes the next stage.
    fn close(self: Box<Self>) -> io::Result<()>;
}

/// The last stage. Writes are large, and each is flushed so that a live reader gets it at once.
pub struct FlushingStage<W>(pub W);

impl<W: Write> Write for FlushingStage<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(bytes)?;
        self.flush()?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: Write + Send> OutputStage for FlushingStage<W> {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.flush()
    }
}
