//! Sorted IDs as one message for each range.

use std::io::{self, Write};

use super::mail::Outbox;
use crate::error::Result;

/// Cuts sorted IDs into messages, each of which starts with their layer.
pub struct IdDealer<'d, 'o> {
    pub width: usize,
    pub starts: Vec<u64>,
    pub sent: usize,
    pub message: Vec<u8>,
    pub outbox: &'d mut Outbox<'o>,
}

impl IdDealer<'_, '_> {
    pub fn send(&mut self) -> Result<()> {
        self.sent += 1;
        (self.outbox)(&self.message).map(|()| self.message.truncate(8))
    }
}

impl Write for IdDealer<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (mut rest, width) = (bytes, self.width);
        let id = |bytes: &[u8]| {
            if width == 4 {
                bytemuck::pod_read_unaligned::<u32>(bytes).into()
            } else {
                bytemuck::pod_read_unaligned::<u64>(bytes)
            }
        };
        while let Some(&start) = self.starts.get(self.sent)
            && rest
                .rchunks(width)
                .next()
                .is_some_and(|last| id(last) >= start)
        {
            let below = rest
                .chunks(width)
                .take_while(|&bytes| id(bytes) < start)
                .count();
            self.message
                .extend_from_slice(rest.split_off(..below * width).unwrap_or_default());
            self.send().map_err(io::Error::other)?;
        }
        self.message.extend_from_slice(rest);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
