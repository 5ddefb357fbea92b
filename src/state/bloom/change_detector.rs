//! Noticing that an open filter's file has been overwritten, truncated, replaced or deleted.
//!
//! Times and lengths cannot tell a `cp` from another process's add, so there are four checks:
//!
//! | check | finds | cost |
//! | --- | --- | --- |
//! | sentinel | truncation to before the last page, which is how `cp` and `>` begin | a load |
//! | contents | overwriting in place: another header, or a sampled bit now clear | 4 KiB read |
//! | length and links | truncation within the last page; deletion; a rename over it | `fstat` |
//! | path | the name leading to another file, or to none | `stat` |
//!
//! Many threads can run the checks at once.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::RwLock;

use super::errors::changed;
use super::geometry::BloomKind;
use super::header::STATE_OFFSET;
use crate::error::{Error, Result, display_path};
use crate::sys::{self, CACHE_LINE, Mapping};

const FIRST_PAGE_LEN: usize = 4096;

/// How often a filter that is in constant use gets all four checks.
const FULL_CHECK_INTERVAL_NANOS: u64 = 1_000_000;

/// A random word in a private copy of the file's last page. Truncation discards the copy.
struct TruncationSentinel {
    map: Mapping,
    word: u64,
}

impl TruncationSentinel {
    fn new(file: &File, file_len: u64) -> io::Result<Self> {
        let offset = (file_len - 1) / 8 * 8;
        let mut map = Mapping::private(file, offset..offset + 8)?;
        let word = sys::random_id();
        map.set_word(0, word);
        Ok(Self { map, word })
    }

    #[inline]
    fn is_intact(&self) -> bool {
        self.map.word(0) == self.word && !self.map.has_faulted()
    }
}

/// A few bytes of the file in which some bits were set. The first page of a sparse filter may have
/// no set bits, and then would not show that the file was overwritten.
struct SetBitsSample {
    map: Mapping,
    known_bytes: Vec<u8>,
}

impl SetBitsSample {
    fn has_lost_bits(&self) -> bool {
        let mut bytes = self.known_bytes.iter().enumerate();
        bytes.any(|(offset, known)| known & !self.map.byte(offset) != 0)
    }
}

pub struct ChangeDetector {
    name: String,
    /// Absolute, since the process may change its working folder.
    path: PathBuf,
    kind: BloomKind,
    header_len: usize,
    first_page: Mapping,
    /// The first page as it was last seen, with zeros in place of the state.
    known_first_page: RwLock<Box<[u8; FIRST_PAGE_LEN]>>,
    set_bits: OnceLock<SetBitsSample>,
    /// The length of the header and the layers in use.
    min_len: u64,
    last_page_start: u64,
    sentinel: TruncationSentinel,
    opened_at: Instant,
    /// In nanoseconds since `opened_at`.
    last_full_check: AtomicU64,
    /// The first change that was detected. Every later check reports it too.
    change: OnceLock<&'static str>,
}

impl ChangeDetector {
    /// `header` is the header that was read when the filter was opened.
    pub fn new(file: &File, path: &Path, kind: BloomKind, header: &[u8]) -> io::Result<Self> {
        let mut known_first_page = Box::new([0; FIRST_PAGE_LEN]);
        known_first_page[..header.len()].copy_from_slice(header);
        clear_state(kind, &mut known_first_page);
        Ok(Self {
            name: display_path(path),
            path: std::path::absolute(path)?,
            kind,
            header_len: header.len(),
            first_page: Mapping::new(file, 0..FIRST_PAGE_LEN as u64, false)?,
            known_first_page: RwLock::new(known_first_page),
            set_bits: OnceLock::new(),
            min_len: header.len() as u64,
            last_page_start: 0,
            sentinel: TruncationSentinel::new(file, header.len() as u64)?,
            opened_at: Instant::now(),
            last_full_check: AtomicU64::new(0),
            change: OnceLock::new(),
        })
    }

    /// Makes the checks cover the file's first `len` bytes from now on.
    pub fn extend(&mut self, file: &File, len: u64) -> Result<()> {
        let sentinel = TruncationSentinel::new(file, len)
            .map_err(|error| Error::io("map", &self.name, error))?;
        // The old sentinel covers the time until the new one was written.
        self.check_sentinel()?;
        let page_len = crate::sys::page_size() as u64;
        self.sentinel = sentinel;
        self.min_len = len;
        self.last_page_start = (len - 1) / page_len * page_len;
        self.check_all(file)
    }

    #[inline]
    pub fn needs_set_bits(&self) -> bool {
        self.set_bits.get().is_none() && self.kind != BloomKind::Counting
    }

    /// Remembers a range of the file in which some bit is set.
    pub fn sample_set_bits(&self, file: &File, range: Range<u64>) -> Result<()> {
        let map = Mapping::new(file, range, false)
            .map_err(|error| Error::io("map", &self.name, error))?;
        let known_bytes = (0..map.len()).map(|offset| map.byte(offset)).collect();
        // Another thread's sample is as good.
        let _ = self.set_bits.set(SetBitsSample { map, known_bytes });
        Ok(())
    }

    /// The sentinel does not detect truncation at or after this offset.
    pub fn last_page_start(&self) -> u64 {
        self.last_page_start
    }

    /// Records a change to the file, and returns the error for it.
    #[cold]
    pub fn fail<T>(&self, change: &'static str) -> Result<T> {
        Err(changed(&self.name, self.change.get_or_init(|| change)))
    }

    #[inline]
    pub fn check_sentinel(&self) -> Result<()> {
        if self.change.get().is_none() && self.sentinel.is_intact() {
            return Ok(());
        }
        self.fail("overwritten or truncated")
    }

    #[inline]
    fn nanos_since_open(&self) -> u64 {
        self.opened_at.elapsed().as_nanos() as u64
    }

    /// Runs all the checks if they are due, and otherwise only the cheapest.
    #[inline]
    pub fn check_if_due(&self, file: &File) -> Result<()> {
        let due = self.last_full_check.load(Relaxed) + FULL_CHECK_INTERVAL_NANOS;
        if self.nanos_since_open() > due {
            self.check_all(file)
        } else {
            self.check_sentinel()
        }
    }

    pub fn check_len_and_links(&self, file: &File) -> Result<Metadata> {
        let metadata = file
            .metadata()
            .map_err(|error| Error::io("read", &self.name, error))?;
        if metadata.nlink() == 0 {
            return self.fail("replaced or deleted");
        }
        if metadata.len() < self.min_len {
            return self.fail("overwritten or truncated");
        }
        self.check_sentinel()?;
        Ok(metadata)
    }

    pub fn check_contents(&self) -> Result<()> {
        // The known bytes are fetched before the file is read. Otherwise another thread could
        // record newer bytes in between, whose extra bits would seem to have been cleared.
        let known_page = self.known_first_page.read();
        let mut page = [0; FIRST_PAGE_LEN];
        for (index, line) in page.as_chunks_mut().0.iter_mut().enumerate() {
            *line = self.first_page.line(index * CACHE_LINE);
        }
        clear_state(self.kind, &mut page);
        let is_unchanged = page == **known_page;
        let is_valid = is_unchanged || self.can_follow(&page, &known_page);
        drop(known_page);

        if !is_valid
            || self
                .set_bits
                .get()
                .is_some_and(SetBitsSample::has_lost_bits)
        {
            return self.fail("overwritten or truncated");
        }
        if !is_unchanged {
            **self.known_first_page.write() = page;
        }
        self.check_sentinel()
    }

    /// Whether adding or removing keys could have turned the first page from `old` into `new`.
    fn can_follow(&self, new: &[u8; FIRST_PAGE_LEN], old: &[u8; FIRST_PAGE_LEN]) -> bool {
        let (new_header, new_cells) = new.split_at(self.header_len);
        let (old_header, old_cells) = old.split_at(self.header_len);
        let cleared_bits = old_cells
            .iter()
            .zip(new_cells)
            .fold(0, |bits, (old, new)| bits | old & !new);
        // Only a counting filter ever clears a bit.
        new_header == old_header && (cleared_bits == 0 || self.kind == BloomKind::Counting)
    }

    pub fn check_all(&self, file: &File) -> Result<()> {
        let opened = self.check_len_and_links(file)?;
        self.check_contents()?;
        let is_at_its_path = match self.path.metadata() {
            Ok(named) => named.dev() == opened.dev() && named.ino() == opened.ino(),
            // A process that has dropped its privileges may no longer be able to reach the path.
            Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        };
        if !is_at_its_path {
            return self.fail("moved, replaced or deleted");
        }
        self.last_full_check.store(self.nanos_since_open(), Relaxed);
        Ok(())
    }
}

/// Zeroes the state, the only part of a header that may change.
fn clear_state(kind: BloomKind, page: &mut [u8; FIRST_PAGE_LEN]) {
    if kind != BloomKind::Guava {
        page[STATE_OFFSET..STATE_OFFSET + 8].fill(0);
    }
}
