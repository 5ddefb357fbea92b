//! A filter's cells in a file, which every process maps and changes in place.
//!
//! Each process that writes holds a shared lock on the file. A process that can get the exclusive
//! lock for a batch knows that it is the only writer, and needs no atomic instructions.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::change_detector::ChangeDetector;
use super::errors::{damaged, not_found};
use super::geometry::{BloomKind, Geometry};
use super::header::{self, FilterState, STATE_OFFSET, layer_offset};
use super::operation::FilterOp;
use super::slice::FilterSlice;
use super::storage::FilterStorage;
use super::window::LayerWindow;
use super::{blocks, guava};
use crate::error::{Error, InputErrorKind, Result, display_path};
use crate::io::output::{self, StagedFile};
use crate::memory::Size;
use crate::sys::{self, Mapping};

/// A smaller batch is not worth the two system calls for the exclusive lock.
const MIN_KEYS_TO_LOCK: usize = 256;

/// A smaller batch is not worth a system call to see whether the file has changed.
const MIN_KEYS_TO_CHECK: usize = 512;

pub struct FileStorage {
    file: File,
    name: String,
    geometry: Geometry,
    /// Why the file could not be opened for writing, if it could not.
    write_error: Option<ErrorKind>,
    /// Whether this process holds the writers' shared lock.
    is_writer: bool,
    detector: ChangeDetector,
    /// The file has been synced with at least this length.
    synced_len: u64,
    header: Mapping,
    /// The last state that was checked against the file's length, as stored and as decoded.
    checked_state: Option<([u8; 8], FilterState)>,
    /// The slice that `windows` map.
    slice: FilterSlice,
    /// One for each layer, mapped when it is first used.
    windows: Vec<Option<LayerWindow>>,
}

/// Makes the file at least `len` bytes long. The disk space is allocated now, because a full disk
/// under a mapping would stop a batch half-way.
fn lengthen(file: &File, len: u64) -> io::Result<()> {
    let old_len = file.metadata()?.len();

    let needed = len.saturating_sub(old_len);
    let free = sys::free_space(file)?;
    if needed > free {
        let problem = format!(
            "it needs {}, and its disk has {} free",
            Size::rounded_up(needed),
            Size::mib(free >> 20)
        );
        return Err(io::Error::new(ErrorKind::StorageFull, problem));
    }
    sys::reserve_space(file, old_len..len)?;
    if needed > 0 {
        output::write_at(file, &[0], len - 1)?;
    }
    Ok(())
}

impl FileStorage {
    pub fn create(path: &Path, geometry: &Geometry) -> Result<()> {
        let create = || {
            if path.symlink_metadata().is_ok() {
                let problem = "it exists; delete it, or name another file";
                return Err(io::Error::new(ErrorKind::AlreadyExists, problem));
            }
            let staged = StagedFile::create(path, false, true)?;
            let header = header::encode(geometry, FilterState::NEW);
            staged.writer()?.write_all(&header)?;
            lengthen(staged.file(), layer_offset(geometry, 1))?;
            staged.sync()?;
            staged.commit()
        };
        create().map_err(|error| Error::io("create", &display_path(path), error))
    }

    pub fn open(path: &Path) -> Result<Self> {
        let name = display_path(path);
        let failed = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => not_found(&name),
            _ => Error::io("open", &name, error),
        };
        if !path.metadata().map_err(failed)?.is_file() {
            let problem = "a filter is a plain file, and this is not";
            return Err(InputErrorKind::Unsupported.at(name, problem));
        }
        let (file, write_error) = match File::options().read(true).write(true).open(path) {
            Ok(file) => (file, None),
            Err(error) => (File::open(path).map_err(failed)?, Some(error.kind())),
        };
        let file_len = file.metadata().map_err(failed)?.len();
        let mut header = Vec::new();
        let header_len = file_len.min(header::HEADER_LEN as u64) as usize;
        sys::append_at(&file, 0, header_len, &mut header).map_err(failed)?;
        let geometry = header::decode_file(&header, file_len, &name)?;

        let header_len = layer_offset(&geometry, 0);
        header.truncate(header_len as usize);
        let mut detector =
            ChangeDetector::new(&file, path, geometry.kind, &header).map_err(failed)?;
        // For the other kinds, the detector is extended when the state is read.
        if geometry.kind == BloomKind::Guava {
            detector.extend(&file, file_len)?;
        }
        let header = Mapping::new(&file, 0..header_len, write_error.is_none()).map_err(failed)?;
        Ok(Self {
            file,
            name,
            geometry,
            write_error,
            is_writer: false,
            detector,
            synced_len: 0,
            header,
            checked_state: None,
            slice: FilterSlice::WHOLE,
            windows: Vec::new(),
        })
    }

    fn failed(&self, action: &'static str) -> impl Fn(io::Error) -> Error {
        move |error| Error::io(action, &self.name, error)
    }

    fn take_shared_lock(&mut self) -> Result<()> {
        self.is_writer = false;
        if let Some(kind) = self.write_error {
            return Err(self.failed("write")(kind.into()));
        }
        while let Err(error) = self.file.lock_shared() {
            if error.kind() != ErrorKind::Interrupted {
                return Err(self.failed("write")(error));
            }
        }
        // A merge may have replaced the file while it was not locked.
        self.detector.check_len_and_links(&self.file)?;
        self.is_writer = true;
        Ok(())
    }

    fn begin_writing(&mut self) -> Result<()> {
        if self.is_writer {
            return Ok(());
        }
        self.take_shared_lock()?;
        // `cp` leaves holes for zeros, and filling a hole could find the disk full in mid-batch.
        let metadata = self.file.metadata().map_err(self.failed("read"))?;
        if metadata.blocks() * 512 < metadata.len() {
            let reserved = sys::reserve_space(&self.file, 0..metadata.len());
            self.is_writer = reserved.is_ok();
            reserved.map_err(self.failed("make room for"))?;
        }
        Ok(())
    }

    /// The error for a mapping that has faulted.
    #[cold]
    fn explain_fault<T>(&self) -> Result<T> {
        self.detector.check_all(&self.file)?;
        self.detector
            .fail("truncated, or its disk has failed or filled up,")
    }

    /// The state, unless it has changed since it was last checked.
    #[inline]
    fn unchanged_state(&self) -> Option<FilterState> {
        if self.geometry.kind == BloomKind::Guava {
            return Some(FilterState::NEW);
        }
        let (bytes, state) = self.checked_state?;
        (self.header.word(STATE_OFFSET).to_ne_bytes() == bytes).then_some(state)
    }

    #[cold]
    fn check_new_state(&mut self) -> Result<FilterState> {
        let bytes = self.header.word(STATE_OFFSET).to_ne_bytes();
        if self.header.has_faulted() {
            return self.explain_fault();
        }
        self.detector.check_all(&self.file)?;
        let state = FilterState::from_bytes(bytes, &self.geometry, &self.name)?;
        if let Some((_, earlier)) = self.checked_state
            && !state.can_follow(earlier)
        {
            return self.detector.fail("overwritten");
        }
        let len = self.file.metadata().map_err(self.failed("read"))?.len();
        let expected_len = layer_offset(&self.geometry, state.layers);
        if len < expected_len {
            let how = format!("it is cut short, to {len} bytes of {expected_len}");
            return Err(damaged(&self.name, how));
        }
        self.detector.extend(&self.file, expected_len)?;
        self.checked_state = Some((bytes, state));
        Ok(state)
    }

    /// Maps `slice` of a layer. The windows of any other slice are unmapped first, for the cap.
    fn map_window(&mut self, layer: usize, slice: FilterSlice) -> Result<()> {
        if slice != self.slice {
            self.windows.clear();
            self.slice = slice;
        }
        if self.windows.len() <= layer {
            self.windows.resize_with(layer + 1, || None);
        }
        if self.windows[layer].is_none() {
            let in_layer = slice.byte_range(&self.geometry, layer);
            let offset = layer_offset(&self.geometry, layer);
            let in_file = offset + in_layer.start..offset + in_layer.end;
            let map = Mapping::new(&self.file, in_file, self.write_error.is_none())
                .map_err(self.failed("map"))?;
            self.windows[layer] = Some(LayerWindow::new(map, in_layer.start));
        }
        Ok(())
    }

    fn window(&self, layer: usize) -> &LayerWindow {
        self.windows[layer].as_ref().expect("the layer is mapped")
    }

    /// The number of layers in use, if all of each is mapped.
    #[inline]
    fn layers_mapped_whole(&self) -> Option<usize> {
        let layers = self.unchanged_state()?.layers;
        let are_mapped = self.windows.get(..layers)?.iter().all(Option::is_some);
        (are_mapped && self.slice == FilterSlice::WHOLE).then_some(layers)
    }

    /// Tests a batch in a layer's window.
    fn test(&self, index: usize, hashes: &[u64], present: &mut [bool]) -> Result<()> {
        self.detector.check_if_due(&self.file)?;
        let layer = self.geometry.layers[index];
        let window = self.window(index);
        window.load_if_worthwhile(FilterOp::Test, present.len());
        let touched = match self.geometry.kind {
            BloomKind::Blocked => {
                blocks::test_bits(window, layer, hashes, present);
                self.touched_block(index, hashes)
            }
            BloomKind::Counting => {
                blocks::test_counters(window, layer, hashes, present);
                self.touched_block(index, hashes)
            }
            BloomKind::Guava => {
                let probe = self.slice.probe;
                guava::probe_bits(window, &self.geometry, probe, hashes, present, |_, _, _| {})
            }
        };
        self.check_batch(index, present.len(), touched)
    }

    /// Adds or removes a batch in a layer's window.
    fn update(
        &mut self,
        op: FilterOp,
        index: usize,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        self.detector.check_if_due(&self.file)?;
        self.window(index).load_if_worthwhile(op, present.len());
        let should_lock =
            self.geometry.kind == BloomKind::Blocked && present.len() >= MIN_KEYS_TO_LOCK;
        let is_only_writer = should_lock && self.file.try_lock().is_ok();
        if should_lock && !is_only_writer {
            // A failed attempt at the exclusive lock gives up the shared lock.
            self.take_shared_lock()?;
        }

        let layer = self.geometry.layers[index];
        let window = self.windows[index].as_mut().expect("the layer is mapped");
        let touched = match self.geometry.kind {
            BloomKind::Blocked => {
                blocks::add_bits(window, is_only_writer, layer, hashes, present);
                self.touched_block(index, hashes)
            }
            BloomKind::Counting => {
                blocks::update_counters(window, op, layer, hashes, present);
                self.touched_block(index, hashes)
            }
            BloomKind::Guava => guava::probe_bits(
                window,
                &self.geometry,
                self.slice.probe,
                hashes,
                present,
                |window, offset, mask| window.map.or_byte(offset, mask),
            ),
        };
        if is_only_writer {
            self.take_shared_lock()?;
        }
        self.check_batch(index, present.len(), touched)
    }

    /// The last block that a batch touched. For a large batch any block will do, because the file's
    /// length is checked wherever the block is.
    #[inline]
    fn touched_block(&self, layer: usize, hashes: &[u64]) -> Range<u64> {
        let is_large = hashes.len() >= MIN_KEYS_TO_CHECK;
        let hashes = if is_large { &hashes[..1] } else { hashes };
        blocks::last_block(&self.geometry, self.geometry.layers[layer], hashes)
    }

    /// Fails unless the batch that has just run saw the cells of the filter that was opened.
    /// `touched` is the last bytes of the layer that the batch used.
    #[inline]
    fn check_batch(&self, layer: usize, keys: usize, touched: Range<u64>) -> Result<()> {
        let window = self.window(layer);
        if window.map.has_faulted() {
            return self.explain_fault();
        }
        let is_large = keys >= MIN_KEYS_TO_CHECK;
        let offset = layer_offset(&self.geometry, layer);
        let in_file = offset + touched.start..offset + touched.end;
        if is_large || in_file.end > self.detector.last_page_start() {
            self.detector.check_len_and_links(&self.file)?;
        }
        let has_set_bit = |at: u64| window.map.byte((at - window.start) as usize) != 0;
        if self.detector.needs_set_bits() && touched.rev().take(8).any(has_set_bit) {
            self.detector.sample_set_bits(&self.file, in_file)?;
        }
        if is_large {
            self.detector.check_contents()
        } else {
            self.detector.check_sentinel()
        }
    }
}

impl FilterStorage for FileStorage {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    #[inline]
    fn state(&mut self) -> Result<FilterState> {
        match self.unchanged_state() {
            Some(state) => Ok(state),
            None => self.check_new_state(),
        }
    }

    fn reserve(&mut self, layers: Range<usize>) -> Result<()> {
        self.begin_writing()?;
        self.detector.check_all(&self.file)?;
        if layers.is_empty() {
            return Ok(());
        }
        let len = layer_offset(&self.geometry, layers.end);
        lengthen(&self.file, len).map_err(self.failed("add a layer to"))?;
        // The header must never count a layer that a power cut could take away.
        if len > self.synced_len {
            output::sync(&self.file).map_err(self.failed("add a layer to"))?;
            self.synced_len = len;
        }
        Ok(())
    }

    fn compare_and_set_state(&mut self, old: FilterState, new: FilterState) -> Result<()> {
        self.reserve(old.layers..new.layers)?;
        // The file may have been replaced during a long sync.
        self.detector.check_sentinel()?;
        let old = u64::from_ne_bytes(old.to_bytes());
        let new = u64::from_ne_bytes(new.to_bytes());
        self.header.replace_word(STATE_OFFSET, old, new);
        Ok(())
    }

    fn read(&mut self, layer: usize, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        let offset = layer_offset(&self.geometry, layer) + range.start;
        let len = (range.end - range.start) as usize;
        let outcome = sys::append_at(&self.file, offset, len, bytes);
        // A change to the file explains a failed read better than the read's own error does.
        self.detector.check_len_and_links(&self.file)?;
        self.detector.check_if_due(&self.file)?;
        outcome.map_err(self.failed("read"))
    }

    fn apply(
        &mut self,
        op: FilterOp,
        layer: usize,
        slice: FilterSlice,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        if hashes.is_empty() {
            return Ok(());
        }
        self.map_window(layer, slice)?;
        if op == FilterOp::Test {
            return self.test(layer, hashes, present);
        }
        self.begin_writing()?;
        self.update(op, layer, hashes, present)
    }

    fn is_mapped_whole(&self) -> bool {
        self.layers_mapped_whole().is_some()
    }

    fn try_contains(&self, hashes: &[u64], present: &mut [bool]) -> Result<bool> {
        let Some(layers) = self.layers_mapped_whole() else {
            return Ok(false);
        };
        present.fill(false);
        for layer in 0..layers {
            self.test(layer, hashes, present)?;
        }
        Ok(true)
    }

    fn sync(&mut self) -> Result<()> {
        if self.is_writer {
            output::sync(&self.file).map_err(self.failed("write"))?;
        }
        self.detector.check_all(&self.file)
    }
}
