//! Writes records as the elements of a JSON array.

use std::io::{self, Write};

use super::wrapper::Wrapper;
use crate::io::OutputStage;

/// Adds the brackets and the wrapper. Each element must be written with a comma before it.
pub struct ArrayStage<'a> {
    next: Box<dyn OutputStage + 'a>,
    wrapper: Option<Wrapper>,
    is_open: bool,
}

impl<'a> ArrayStage<'a> {
    pub fn new(next: Box<dyn OutputStage + 'a>, wrapper: Option<Wrapper>) -> Self {
        Self {
            next,
            wrapper,
            is_open: false,
        }
    }

    fn open(&mut self) -> io::Result<()> {
        self.is_open = true;
        self.next
            .write_all(self.wrapper.as_ref().map_or(&[], Wrapper::before))?;
        self.next.write_all(b"[")
    }
}

impl Write for ArrayStage<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() || self.is_open {
            return self.next.write(bytes);
        }
        // The bracket takes the place of the first comma.
        self.open()?;
        Ok(1)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.next.flush()
    }
}

impl OutputStage for ArrayStage<'_> {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        if self.is_open {
            self.next.write_all(b"\n")?;
        } else {
            self.open()?;
        }
        let after = self.wrapper.as_ref().map_or(&[][..], Wrapper::after);
        self.next
            .write_all(&[b"]", after.trim_ascii_end(), b"\n"].concat())?;
        self.next.close()
    }
}
