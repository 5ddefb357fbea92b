//! A filter's cells in a file, which every process maps and changes in place.
//!
//! Each process that writes holds a shared lock. One that can get the lock to itself for a batch
//! knows that it is alone, and needs no atomic instructions.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::{Duration, Instant};

use super::cells::{Cells, Op, Slice};
use super::shape::{self, BloomKind, STATE_AT, Shape, State, damaged};
use super::{blocks, guava};
use crate::budget::Size;
use crate::error::{Error, Result, display_path};
use crate::sink::{self, Staged};
use crate::sys::{self, Mapping};

/// Follows each layer of our own kinds, so that a write can lengthen the file and touch no cell.
const PADDING: u64 = 64;

/// A batch smaller than this is not worth two calls for the lock.
const WORTH_LOCKING: usize = 256;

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
    /// When the file was last seen to have a name.
    checked_at: Instant,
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
/// under a mapping would kill the process.
fn lengthen(file: &File, len: u64) -> io::Result<()> {
    let (old_len, disk) = (file.metadata()?.len(), rustix::fs::fstatvfs(file)?);
    let (needed, free) = (len.saturating_sub(old_len), disk.f_bavail.saturating_mul(disk.f_frsize));
    if needed > free {
        let (needed, free) = (Size::rounded_up(needed), Size::mib(free >> 20));
        return Err(io::Error::new(
            ErrorKind::StorageFull,
            format!("it needs {needed}, and its disk has {free} free"),
        ));
    }
    sys::reserve_space(file, old_len..len)?;
    if needed > 0 { sink::write_at(file, &[0], len - 1) } else { Ok(()) }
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
            return Err(Error::input(name, "a filter is a plain file, and this is not"));
        }
        let writable = File::options().read(true).write(true).open(path);
        let refusal = writable.as_ref().err().map(io::Error::kind);
        let file = writable.or_else(|_| File::open(path)).map_err(failed)?;
        let (len, mut header) = (file.metadata().map_err(failed)?.len(), Vec::new());
        sys::append_at(&file, 0, len.min(shape::HEADER_LEN as u64) as usize, &mut header)
            .map_err(failed)?;
        let shape = match guava::from_header(&header) {
            _ if header.starts_with(shape::MAGIC) => Shape::from_header(&header, &name)?,
            Some(shape) if offset_of(&shape, 1) == len => shape,
            Some(shape) => {
                let problem = format!(
                    "it is no filter, or a damaged or cut one of Guava's: its start promises {} bytes, and it has {len}",
                    offset_of(&shape, 1)
                );
                return Err(Error::input(name, problem));
            }
            None => {
                return Err(Error::input(
                    name,
                    "it is no filter of extdedup's or of Guava's; `extdedup bloom create` makes one",
                ));
            }
        };
        let header =
            Mapping::new(&file, 0..header.len() as u64, refusal.is_none()).map_err(failed)?;
        let cells = Self {
            file,
            name,
            shape: shape.clone(),
            refusal,
            is_writer: false,
            checked_at: Instant::now(),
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
        while let Err(error) =
            self.refusal.map_or_else(|| self.file.lock_shared(), |kind| Err(kind.into()))
        {
            if error.kind() != ErrorKind::Interrupted {
                return Err(self.failed("write")(error));
            }
        }
        self.check_linked().map(|()| self.is_writer = true)
    }

    fn check_linked(&mut self) -> Result<()> {
        if self.file.metadata().map_err(self.failed("read"))?.nlink() == 0 {
            return Err(Error::input(
                &self.name,
                "it has been replaced or deleted since it was opened; open it again",
            ));
        }
        self.checked_at = Instant::now();
        Ok(())
    }

    fn begin_writing(&mut self) -> Result<()> {
        if self.is_writer { Ok(()) } else { self.share_lock() }
    }

    fn window(&mut self, layer: usize, slice: Slice) -> Result<&mut Window> {
        if slice != self.slice {
            (self.slice, self.windows) = (slice, Vec::new());
        }
        self.windows.resize_with(self.windows.len().max(layer + 1), || None);
        let window = match self.windows[layer].take() {
            Some(window) => window,
            None => {
                let (Range { start, end }, offset) =
                    (slice.bytes(&self.shape, layer), offset_of(&self.shape, layer));
                let map =
                    Mapping::new(&self.file, offset + start..offset + end, self.refusal.is_none())
                        .map_err(self.failed("map"))?;
                let pages = map.len() >> 12;
                Window { map, start, patience: [Some(pages / 16 + 64), Some(pages / 4 + 64)] }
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
        let bytes = self.header.word(STATE_AT, false).load(Relaxed).to_ne_bytes();
        if let Some((_, state)) = self.known.filter(|(known, _)| *known == bytes) {
            return Ok(state);
        }
        let state = State::from_bytes(bytes, &self.shape, &self.name)?;
        let (len, promised) = (
            self.file.metadata().map_err(self.failed("read"))?.len(),
            offset_of(&self.shape, state.layers),
        );
        if len < promised {
            return Err(damaged(
                &self.name,
                format!("it is cut short, to {len} bytes of {promised}"),
            ));
        }
        Ok(self.known.insert((bytes, state)).1)
    }

    fn change(&mut self, old: State, new: State) -> Result<()> {
        self.begin_writing()?;
        if new.layers > old.layers {
            // The header must never promise a layer that a power cut could take.
            let lengthened = lengthen(&self.file, offset_of(&self.shape, new.layers));
            lengthened
                .and_then(|()| sink::sync(&self.file))
                .map_err(self.failed("add a layer to"))?;
        }
        let [old, new] = [old, new].map(|state| u64::from_ne_bytes(state.to_bytes()));
        let _ = self.header.word(STATE_AT, true).compare_exchange(old, new, AcqRel, Relaxed);
        Ok(())
    }

    fn read(&mut self, layer: usize, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        let (offset, len) =
            (offset_of(&self.shape, layer) + range.start, (range.end - range.start) as usize);
        sys::append_at(&self.file, offset, len, bytes).map_err(self.failed("read"))
    }

    fn run(
        &mut self,
        op: Op,
        number: usize,
        slice: Slice,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        let (kind, layer, writes) = (self.shape.kind, self.shape.layers[number], op != Op::Test);
        if writes {
            self.begin_writing()?;
        }
        // A file that was replaced would go on missing the keys of the new one.
        if self.checked_at.elapsed() > Duration::from_millis(1) {
            self.check_linked()?;
        }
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
        match kind {
            BloomKind::Blocked => {
                blocks::run_bits(op, is_alone, window, (number, layer), hashes, present)
            }
            BloomKind::Counting => {
                blocks::run_counters(op, window, (number, layer), hashes, present)
            }
            BloomKind::Guava => {
                let probes = slice.probe.map_or(0..layer.hashes, |probe| probe..probe + 1);
                guava::run(op, window, &self.shape, probes, hashes, present);
            }
        }
        if is_alone { self.share_lock() } else { Ok(()) }
    }

    fn sync(&mut self) -> Result<()> {
        if self.is_writer { sink::sync(&self.file).map_err(self.failed("write")) } else { Ok(()) }
    }
}
