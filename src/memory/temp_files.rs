//! Numbered slots of one size in a few unnamed files, reused as they are freed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::{Error, Result, display_path};

/// Writers of one file wait for each other, so slots are dealt out over several.
const FILES: usize = 8;

pub type Slot = u64;

pub struct Disk {
    folder: PathBuf,
    slot_len: usize,
    files: [OnceLock<File>; FILES],
    slots: Mutex<Slots>,
    bytes_written: AtomicU64,
    #[cfg(test)]
    pub faults: crate::testing::Faults,
}

#[derive(Default)]
struct Slots {
    ever_used: u64,
    free: Vec<Slot>,
    /// A slot that holds an earlier `free` list, which ends with the shelf before it.
    shelf: Option<Slot>,
}

impl Disk {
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

    pub fn allocate(&self) -> Result<Slot> {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.free.pop() {
            return Ok(slot);
        }
        let Some(shelf) = slots.shelf else {
            slots.ever_used += 1;
            return Ok(slots.ever_used - 1);
        };
        slots.free.resize(self.slot_len / size_of::<Slot>(), 0);
        self.read(shelf, bytemuck::cast_slice_mut(&mut slots.free))?;
        slots.shelf = slots.free.pop().filter(|&before| before != Slot::MAX);
        Ok(shelf)
    }

    pub fn free(&self, slot: Slot) -> Result<()> {
        let mut slots = self.slots.lock();
        if (slots.free.len() + 1) * size_of::<Slot>() < self.slot_len {
            slots.free.push(slot);
            return Ok(());
        }
        let before = slots.shelf.replace(slot).unwrap_or(Slot::MAX);
        slots.free.push(before);
        let written = self.write(slot, bytemuck::cast_slice(&slots.free));
        slots.free.clear();
        written
    }

    pub fn write(&self, slot: Slot, bytes: &[u8]) -> Result<()> {
        self.bytes_written.fetch_add(bytes.len() as u64, Relaxed);
        self.access(slot, |file, offset| file.write_all_at(bytes, offset))
    }

    pub fn read(&self, slot: Slot, bytes: &mut [u8]) -> Result<()> {
        self.access(slot, |file, offset| file.read_exact_at(bytes, offset))
    }

    fn access(&self, slot: Slot, call: impl FnOnce(&File, u64) -> io::Result<()>) -> Result<()> {
        let attempt = || {
            #[cfg(test)]
            self.faults.next_call()?;
            let cell = &self.files[slot as usize % FILES];
            let file = match cell.get() {
                Some(file) => file,
                None => tempfile::tempfile_in(&self.folder).map(|new| cell.get_or_init(|| new))?,
            };
            call(file, slot / FILES as u64 * self.slot_len as u64)
        };
        attempt().map_err(|source| Error::Spill {
            folder: display_path(&self.folder),
            source,
        })
    }
}

impl Drop for Disk {
    /// Closing a file frees its cached pages, which is slow enough to share with a second thread.
    fn drop(&mut self) {
        let close =
            |files: &mut [OnceLock<File>]| files.iter_mut().for_each(|file| drop(file.take()));
        if self.bytes_written() > 1 << 24 {
            let (theirs, ours) = self.files.split_at_mut(FILES / 2);
            std::thread::scope(|scope| {
                let _ = crate::sys::thread_builder().spawn_scoped(scope, || close(theirs));
                close(ours);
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
        let disk = Disk::new(std::env::temp_dir(), 64);
        for _ in 0..3 {
            let slots: BTreeSet<_> = (0..500).map(|_| disk.allocate().unwrap()).collect();
            assert_eq!(slots, (0..500).collect());
            slots.into_iter().for_each(|slot| disk.free(slot).unwrap());
            assert!(disk.slots.lock().free.len() < 8);
        }
    }
}
