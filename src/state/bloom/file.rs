//! A filter's cells in a file, which every process maps and changes in place.
//!
//! Each process that writes holds a shared lock. One that can get the lock to itself for a batch
//! knows that it is alone, and needs no atomic instructions.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::cells::{Cells, Op, Slice};
use super::shape::{self, BloomKind, STATE_AT, Shape, State, damaged};
use super::watch::Watch;
use super::{blocks, guava};
use crate::error::{Error, Result, display_path};
use crate::io::output::{self, Staged};
use crate::memory::Size;
use crate::sys::{self, Mapping};

/// Follows each layer of our own kinds, so that a write can lengthen the file and touch no cell.
const PADDING: u64 = 64;

/// A batch smaller than this is not worth two calls for the lock.
const WORTH_LOCKING: usize = 256;

/// A batch smaller than this is not worth a system call to see whether the file has changed.
const WORTH_CHECKING: usize = 512;

/// The mapped part of one layer.
pub struct Window {
    pub map: Mapping,
    /// Its offset in the layer.
    pub start: u64,
    /// So many more keys, and it is better loaded whole: to read, and to write.
    patience: [Option<usize>; 2],
}

pub struct FileCells {
    file: File,
    name: String,
    shape: Shape,
    /// Why it cannot be written, if that is so.
    refusal: Option<ErrorKind>,
    is_writer: bool,
    watch: Watch,
    /// The file was synced with at least this length.
    synced_len: u64,
    header: Mapping,
    /// The last that was checked against the file's length.
    known: Option<([u8; 8], State)>,
    slice: Slice,
    windows: Vec<Option<Window>>,
}

/// Where a layer starts, which is where the file ends without it.
pub fn offset_of(shape: &Shape, layer: usize) -> u64 {
    match shape.kind {
        BloomKind::Guava => guava::HEADER_LEN as u64 + shape.bytes(layer),
        _ => shape::HEADER_LEN as u64 + shape.bytes(layer) + layer as u64 * PADDING,
    }
}

/// Makes the file as long as `len` or leaves it so. Its blocks are set aside now, since a full disk
/// under a mapping would stop a batch half-way.
fn lengthen(file: &File, len: u64) -> io::Result<()> {
    let (old_len, disk) = (file.metadata()?.len(), rustix::fs::fstatvfs(file)?);
    let (needed, free) = (
        len.saturating_sub(old_len),
        disk.f_bavail.saturating_mul(disk.f_frsize),
    );
    if needed > free {
        let (needed, free) = (Size::rounded_up(needed), Size::mib(free >> 20));
        return Err(io::Error::new(
            ErrorKind::StorageFull,
            format!("it needs {needed}, and its disk has {free} free"),
        ));
    }
    sys::reserve_space(file, old_len..len)?;
    if needed > 0 {
        output::write_at(file, &[0], len - 1)
    } else {
        Ok(())
    }
}

impl FileCells {
    pub fn create(path: &Path, shape: &Shape) -> Result<()> {
        let create = || {
            if path.symlink_metadata().is_ok() {
                return Err(io::Error::new(
                    ErrorKind::AlreadyExists,
                    "it exists; delete it, or name another file",
                ));
            }
            let staged = Staged::create(path, false, true)?;
            staged.writer()?.write_all(&shape.header(State::NEW))?;
            lengthen(staged.file(), offset_of(shape, 1))?;
            staged.sync().and_then(|()| staged.commit())
        };
        create().map_err(|error| Error::io("create", &display_path(path), error))
    }

    pub fn open(path: &Path) -> Result<(Self, Shape)> {
        let name = display_path(path);
        let failed = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => Error::io(
                "open",
                &name,
                io::Error::new(
                    error.kind(),
                    "there is no such filter; `extdedup bloom create` makes one",
                ),
            ),
            _ => Error::io("open", &name, error),
        };
        if !path.metadata().map_err(failed)?.is_file() {
            return Err(Error::malformed(
                name,
                "a filter is a plain file, and this is not",
            ));
        }
        let writable = File::options().read(true).write(true).open(path);
        let refusal = writable.as_ref().err().map(io::Error::kind);
        let file = writable.or_else(|_| File::open(path)).map_err(failed)?;
        let (len, mut header) = (file.metadata().map_err(failed)?.len(), Vec::new());
        sys::append_at(
            &file,
            0,
            len.min(shape::HEADER_LEN as u64) as usize,
            &mut header,
        )
        .map_err(failed)?;
        let shape = match guava::from_header(&header) {
            _ if header.starts_with(shape::MAGIC) => Shape::from_header(&header, &name)?,
            Some(shape) if offset_of(&shape, 1) == len => shape,
            Some(shape) => {
                let problem = format!(
                    "it is no filter, or a damaged or cut one of Guava's: its start promises {} bytes, and it has {len}",
                    offset_of(&shape, 1)
                );
                return Err(Error::malformed(name, problem));
            }
            None => {
                return Err(Error::malformed(
                    name,
                    "it is no filter of extdedup's or of Guava's; `extdedup bloom create` makes one",
                ));
            }
        };
        if shape.kind == BloomKind::Guava {
            header.truncate(guava::HEADER_LEN);
        }
        let mut watch = Watch::new(&file, path, shape.kind, &header).map_err(failed)?;
        // The others are extended when their state is read.
        if shape.kind == BloomKind::Guava {
            watch.extend(&file, len)?;
        }
        let header =
            Mapping::new(&file, 0..header.len() as u64, refusal.is_none()).map_err(failed)?;
        let cells = Self {
            file,
            name,
            shape: shape.clone(),
            refusal,
            is_writer: false,
            watch,
            synced_len: 0,
            header,
            known: None,
            slice: Slice::default(),
            windows: Vec::new(),
        };
        Ok((cells, shape))
    }

    fn failed(&self, action: &'static str) -> impl Fn(io::Error) -> Error {
        move |error| Error::io(action, &self.name, error)
    }

    fn share_lock(&mut self) -> Result<()> {
        self.is_writer = false;
        while let Err(error) = self
            .refusal
            .map_or_else(|| self.file.lock_shared(), |kind| Err(kind.into()))
        {
            if error.kind() != ErrorKind::Interrupted {
                return Err(self.failed("write")(error));
            }
        }
        // A merge may have replaced the file while it was not locked.
        self.watch.check_len_and_links(&self.file)?;
        self.is_writer = true;
        Ok(())
    }

    fn begin_writing(&mut self) -> Result<()> {
        if self.is_writer {
            return Ok(());
        }
        self.share_lock()?;
        // `cp` leaves holes for zeros, and filling one could find the disk full in mid-batch.
        let metadata = self.file.metadata().map_err(self.failed("read"))?;
        if metadata.blocks() * 512 < metadata.len() {
            let reserved = sys::reserve_space(&self.file, 0..metadata.len());
            self.is_writer = reserved.is_ok();
            reserved.map_err(self.failed("make room for"))?;
        }
        Ok(())
    }

    /// Explains a mapping that has faulted.
    #[cold]
    fn fault<T>(&mut self) -> Result<T> {
        self.watch.check_all(&self.file)?;
        self.watch
            .fail("truncated, or its disk has failed or filled up,")
    }

    #[cold]
    fn learn_state(&mut self, bytes: [u8; 8]) -> Result<State> {
        if self.header.has_faulted() {
            return self.fault();
        }
        self.watch.check_all(&self.file)?;
        let state = State::from_bytes(bytes, &self.shape, &self.name)?;
        if self
            .known
            .is_some_and(|(_, known)| !state.can_follow(known))
        {
            return self.watch.fail("overwritten");
        }
        let len = self.file.metadata().map_err(self.failed("read"))?.len();
        let promised = offset_of(&self.shape, state.layers);
        if len < promised {
            let how = format!("it is cut short, to {len} bytes of {promised}");
            return Err(damaged(&self.name, how));
        }
        self.watch.extend(&self.file, promised)?;
        self.known = Some((bytes, state));
        Ok(state)
    }

    /// Fails unless the batch that has just run in a layer met this filter's own cells.
    #[inline]
    fn check_batch(&mut self, layer: usize, is_large: bool, touched: Range<u64>) -> Result<()> {
        let window = self.windows[layer].as_ref().expect("the batch ran in it");
        if window.map.has_faulted() {
            return self.fault();
        }
        let offset = offset_of(&self.shape, layer);
        let in_file = offset + touched.start..offset + touched.end;
        if is_large || in_file.end > self.watch.last_page_start() {
            self.watch.check_len_and_links(&self.file)?;
        }
        let is_set = |at: u64| window.map.byte((at - window.start) as usize) != 0;
        if self.watch.wants_set_cells() && touched.rev().take(8).any(is_set) {
            self.watch.sample_set_cells(&self.file, in_file)?;
        }
        if is_large {
            self.watch.check_contents()
        } else {
            self.watch.check_canary()
        }
    }

    fn window(&mut self, layer: usize, slice: Slice) -> Result<&mut Window> {
        if slice != self.slice {
            (self.slice, self.windows) = (slice, Vec::new());
        }
        self.windows
            .resize_with(self.windows.len().max(layer + 1), || None);
        let window = match self.windows[layer].take() {
            Some(window) => window,
            None => {
                let (Range { start, end }, offset) = (
                    slice.bytes(&self.shape, layer),
                    offset_of(&self.shape, layer),
                );
                let map = Mapping::new(
                    &self.file,
                    offset + start..offset + end,
                    self.refusal.is_none(),
                )
                .map_err(self.failed("map"))?;
                let pages = map.len() >> 12;
                Window {
                    map,
                    start,
                    patience: [Some(pages / 16 + 64), Some(pages / 4 + 64)],
                }
            }
        };
        Ok(self.windows[layer].insert(window))
    }
}

impl Cells for FileCells {
    #[inline]
    fn state(&mut self) -> Result<State> {
        if self.shape.kind == BloomKind::Guava {
            return Ok(State::NEW);
        }
        let bytes = self.header.word(STATE_AT).to_ne_bytes();
        match self.known {
            Some((known, state)) if known == bytes => Ok(state),
            _ => self.learn_state(bytes),
        }
    }

    fn reserve(&mut self, layers: Range<usize>) -> Result<()> {
        self.begin_writing()?;
        self.watch.check_all(&self.file)?;
        if layers.is_empty() {
            return Ok(());
        }
        let len = offset_of(&self.shape, layers.end);
        lengthen(&self.file, len).map_err(self.failed("add a layer to"))?;
        // The header must never promise a layer that a power cut could take.
        if len > self.synced_len {
            output::sync(&self.file).map_err(self.failed("add a layer to"))?;
            self.synced_len = len;
        }
        Ok(())
    }

    fn change(&mut self, old: State, new: State) -> Result<()> {
        self.reserve(old.layers..new.layers)?;
        // The sync may have taken long.
        self.watch.check_canary()?;
        let [old, new] = [old, new].map(|state| u64::from_ne_bytes(state.to_bytes()));
        self.header.replace_word(STATE_AT, old, new);
        Ok(())
    }

    fn read(&mut self, layer: usize, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        let (offset, len) = (
            offset_of(&self.shape, layer) + range.start,
            (range.end - range.start) as usize,
        );
        let outcome = sys::append_at(&self.file, offset, len, bytes);
        self.watch.check_len_and_links(&self.file)?;
        self.watch.check_if_due(&self.file)?;
        outcome.map_err(self.failed("read"))
    }

    fn run(
        &mut self,
        op: Op,
        number: usize,
        slice: Slice,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        if hashes.is_empty() {
            return Ok(());
        }
        let (kind, layer, writes) = (self.shape.kind, self.shape.layers[number], op != Op::Test);
        if writes {
            self.begin_writing()?;
        }
        self.watch.check_if_due(&self.file)?;
        let window = self.window(number, slice)?;
        let patience = &mut window.patience[usize::from(writes)];
        if patience.take_if(|left| *left <= present.len()).is_some() {
            window.map.load(writes);
        }
        *patience = patience.map(|left| left - present.len());

        let may_be_alone = writes && kind == BloomKind::Blocked && present.len() >= WORTH_LOCKING;
        let is_alone = may_be_alone && self.file.try_lock().is_ok();
        if may_be_alone && !is_alone {
            // A try that fails has given up the shared lock.
            self.share_lock()?;
        }
        let window = self.windows[number].as_mut().expect("it was just mapped");
        // The last cells in the layer that the batch touched; for a large one, any that it did.
        let is_large = present.len() >= WORTH_CHECKING;
        let touched = match kind {
            BloomKind::Blocked => {
                blocks::run_bits(op, is_alone, window, (number, layer), hashes, present);
                blocks::last_block(
                    &self.shape,
                    layer,
                    if is_large { &hashes[..1] } else { hashes },
                )
            }
            BloomKind::Counting => {
                blocks::run_counters(op, window, (number, layer), hashes, present);
                blocks::last_block(&self.shape, layer, hashes)
            }
            BloomKind::Guava => {
                let probes = slice
                    .probe
                    .map_or(0..layer.hashes, |probe| probe..probe + 1);
                let last_byte = guava::run(op, window, &self.shape, probes, hashes, present);
                last_byte..last_byte + 1
            }
        };
        if is_alone {
            self.share_lock()?;
        }
        self.check_batch(number, is_large, touched)
    }

    fn sync(&mut self) -> Result<()> {
        if self.is_writer {
            output::sync(&self.file).map_err(self.failed("write"))?;
        }
        self.watch.check_all(&self.file)
    }
}
