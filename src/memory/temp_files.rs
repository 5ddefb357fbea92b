//! Numbered slots of one size in a few unnamed files, reused as they are freed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::{Error, Result, display_path};

/// Writers of one file wait for each other, so slots are spread over several files.
const FILES: usize = 8;

/// The number of a block's place on disk.
pub type TempSlot = u64;

pub struct TempFiles {
    folder: PathBuf,
    slot_len: usize,
    files: [OnceLock<File>; FILES],
    slots: Mutex<SlotAllocator>,
    bytes_written: AtomicU64,
    #[cfg(test)]
    pub faults: crate::testing::Faults,
}

/// The free list spills into freed slots, so that its memory does not grow with the files.
#[derive(Default)]
struct SlotAllocator {
    ever_used: u64,
    free: Vec<TempSlot>,
    /// A slot that holds an earlier `free` list. The last item of that list is the slot of the
    /// list before it, or `TempSlot::MAX`.
    spilled_list: Option<TempSlot>,
}

impl TempFiles {
    /// Does not touch `folder` until the first write.
    pub fn new(folder: PathBuf, slot_len: usize) -> Self {
        Self {
            folder,
            slot_len,
            files: Default::default(),
            slots: Mutex::default(),
            bytes_written: AtomicU64::new(0),
            #[cfg(test)]
            faults: crate::testing::Faults::of_this_thread(),
        }
    }

    pub fn bytes_written(&self) -> u64 {
        self.bytes_written.load(Relaxed)
    }

    /// The size that the files have reached.
    pub fn peak_bytes(&self) -> u64 {
        self.slots.lock().ever_used * self.slot_len as u64
    }

    pub fn allocate(&self) -> Result<TempSlot> {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.free.pop() {
            return Ok(slot);
        }
        let Some(spilled_list) = slots.spilled_list else {
            slots.ever_used += 1;
            return Ok(slots.ever_used - 1);
        };
        slots.free.resize(self.slot_len / size_of::<TempSlot>(), 0);
        self.read(spilled_list, bytemuck::cast_slice_mut(&mut slots.free))?;
        slots.spilled_list = slots
            .free
            .pop()
            .filter(|&previous| previous != TempSlot::MAX);
        Ok(spilled_list)
    }

    pub fn free(&self, slot: TempSlot) -> Result<()> {
        let mut slots = self.slots.lock();
        if (slots.free.len() + 1) * size_of::<TempSlot>() < self.slot_len {
            slots.free.push(slot);
            return Ok(());
        }
        let previous = slots.spilled_list.replace(slot).unwrap_or(TempSlot::MAX);
        slots.free.push(previous);
        let written = self.write(slot, bytemuck::cast_slice(&slots.free));
        slots.free.clear();
        written
    }

    pub fn write(&self, slot: TempSlot, bytes: &[u8]) -> Result<()> {
        self.bytes_written.fetch_add(bytes.len() as u64, Relaxed);
        self.access(slot, |file, offset| file.write_all_at(bytes, offset))
    }

    pub fn read(&self, slot: TempSlot, bytes: &mut [u8]) -> Result<()> {
        self.access(slot, |file, offset| file.read_exact_at(bytes, offset))
    }

    fn access(
        &self,
        slot: TempSlot,
        call: impl FnOnce(&File, u64) -> io::Result<()>,
    ) -> Result<()> {
        let attempt = || {
            #[cfg(test)]
            self.faults.next_call()?;
            let cell = &self.files[slot as usize % FILES];
            let file = match cell.get() {
                Some(file) => file,
                None => {
                    let created = tempfile::tempfile_in(&self.folder)?;
                    cell.get_or_init(|| created)
                }
            };
            call(file, slot / FILES as u64 * self.slot_len as u64)
        };
        attempt().map_err(|source| Error::Spill {
            folder: display_path(&self.folder),
            source,
        })
    }
}

impl Drop for TempFiles {
    /// Closing a file frees its cached pages, which is slow enough to share with a second thread.
    fn drop(&mut self) {
        let close = |files: &mut [OnceLock<File>]| {
            for file in files {
                file.take();
            }
        };
        if self.bytes_written() > 1 << 24 {
            let (first_half, second_half) = self.files.split_at_mut(FILES / 2);
            std::thread::scope(|scope| {
                let _ = crate::sys::thread_builder().spawn_scoped(scope, || close(first_half));
                close(second_half);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn freed_slots_come_back_even_when_their_list_has_spilled() {
        let files = TempFiles::new(std::env::temp_dir(), 64);
        for _ in 0..3 {
            let slots: BTreeSet<_> = (0..500).map(|_| files.allocate().unwrap()).collect();
            assert_eq!(slots, (0..500).collect());
            for slot in slots {
                files.free(slot).unwrap();
            }
            assert!(files.slots.lock().free.len() < 8);
        }
    }
}
