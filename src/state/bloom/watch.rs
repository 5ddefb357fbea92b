//! Noticing that an open filter's file has been overwritten, truncated, replaced or deleted.
//!
//! Times and lengths do not tell a `cp` from another process's add, so there are four checks:
//!
//! | check | finds | cost |
//! | --- | --- | --- |
//! | canary | truncation to before the last page, which is how `cp` and `>` begin | a load |
//! | contents | overwriting in place: another header, or a sampled bit that is no longer set | 4 KiB read |
//! | length and links | truncation within the last page; deletion; a rename over it | `fstat` |
//! | path | the name leading to another file, or to none | `stat` |

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cells::replaced;
use super::shape::{BloomKind, STATE_AT};
use crate::error::{Error, Result, display_path};
use crate::sys::{self, LINE, Mapping};

const FIRST_PAGE_LEN: usize = 4096;

/// How often a filter that is in constant use gets every check.
const INTERVAL: Duration = Duration::from_millis(1);

/// A random word in a private copy of the file's last page, which truncation discards.
struct Canary {
    map: Mapping,
    word: u64,
}

impl Canary {
    fn new(file: &File, len: u64) -> io::Result<Self> {
        let offset = (len - 1) / 8 * 8;
        let (mut map, word) = (
            Mapping::private(file, offset..offset + 8)?,
            sys::random_id(),
        );
        map.set_word(0, word);
        Ok(Self { map, word })
    }

    #[inline]
    fn is_intact(&self) -> bool {
        self.map.word(0) == self.word && !self.map.has_faulted()
    }
}

pub struct Watch {
    name: String,
    /// Absolute, since the process may change its folder.
    path: PathBuf,
    kind: BloomKind,
    header_len: usize,
    first_page: Mapping,
    /// As last seen, with zeros for the state.
    known_first_page: Box<[u8; FIRST_PAGE_LEN]>,
    /// Some cells that were not all zero, and their bytes. A sparse filter's first page has none.
    set_cells: Option<(Mapping, Vec<u8>)>,
    /// Of the header and the layers in use.
    len: u64,
    last_page_start: u64,
    canary: Canary,
    checked_at: Instant,
    /// What was done to the file. Every later check fails with it too.
    change: Option<&'static str>,
}

impl Watch {
    /// `header` is what the filter was opened by.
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
            known_first_page,
            set_cells: None,
            len: header.len() as u64,
            last_page_start: 0,
            canary: Canary::new(file, header.len() as u64)?,
            checked_at: Instant::now(),
            change: None,
        })
    }

    /// Watches the file's first `len` bytes from now on.
    pub fn extend(&mut self, file: &File, len: u64) -> Result<()> {
        let canary = Canary::new(file, len).map_err(|error| Error::io("map", &self.name, error))?;
        // The old canary answers for the time until the new one was set.
        self.check_canary()?;
        let page_len = rustix::param::page_size() as u64;
        (self.canary, self.len, self.last_page_start) =
            (canary, len, (len - 1) / page_len * page_len);
        self.check_all(file)
    }

    #[inline]
    pub fn wants_set_cells(&self) -> bool {
        self.set_cells.is_none() && self.kind != BloomKind::Counting
    }

    /// Samples a range of the file in which some bit is set.
    pub fn sample_set_cells(&mut self, file: &File, range: Range<u64>) -> Result<()> {
        let map = Mapping::new(file, range, false)
            .map_err(|error| Error::io("map", &self.name, error))?;
        let bytes = (0..map.len()).map(|offset| map.byte(offset)).collect();
        self.set_cells = Some((map, bytes));
        Ok(())
    }

    /// The canary does not vouch for the bytes from here on.
    pub fn last_page_start(&self) -> u64 {
        self.last_page_start
    }

    #[cold]
    pub fn fail<T>(&mut self, change: &'static str) -> Result<T> {
        Err(replaced(&self.name, self.change.get_or_insert(change)))
    }

    #[inline]
    pub fn check_canary(&mut self) -> Result<()> {
        if self.change.is_none() && self.canary.is_intact() {
            return Ok(());
        }
        self.fail("overwritten or truncated")
    }

    #[inline]
    pub fn check_if_due(&mut self, file: &File) -> Result<()> {
        if self.checked_at.elapsed() > INTERVAL {
            self.check_all(file)
        } else {
            self.check_canary()
        }
    }

    pub fn check_len_and_links(&mut self, file: &File) -> Result<Metadata> {
        let metadata = file
            .metadata()
            .map_err(|error| Error::io("read", &self.name, error))?;
        if metadata.nlink() == 0 {
            return self.fail("replaced or deleted");
        } else if metadata.len() < self.len {
            return self.fail("overwritten or truncated");
        }
        self.check_canary()?;
        Ok(metadata)
    }

    pub fn check_contents(&mut self) -> Result<()> {
        let mut page = [0; FIRST_PAGE_LEN];
        for (number, line) in page.as_chunks_mut().0.iter_mut().enumerate() {
            *line = self.first_page.line(number * LINE);
        }
        clear_state(self.kind, &mut page);
        let (header, cells) = page.split_at(self.header_len);
        let (known_header, known_cells) = self.known_first_page.split_at(self.header_len);
        let mut cleared = known_cells
            .iter()
            .zip(cells)
            .fold(0, |bits, (old, new)| bits | old & !new);
        if let Some((map, known)) = &self.set_cells {
            for (offset, old) in known.iter().enumerate() {
                cleared |= old & !map.byte(offset);
            }
        }
        // Only counters ever go down.
        if header != known_header || (cleared != 0 && self.kind != BloomKind::Counting) {
            return self.fail("overwritten or truncated");
        }
        *self.known_first_page = page;
        self.check_canary()
    }

    pub fn check_all(&mut self, file: &File) -> Result<()> {
        let opened = self.check_len_and_links(file)?;
        self.check_contents()?;
        let has_its_name = match self.path.metadata() {
            Ok(named) => (named.dev(), named.ino()) == (opened.dev(), opened.ino()),
            // A process that has given up its rights may no longer reach the path.
            Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        };
        if !has_its_name {
            return self.fail("moved, replaced or deleted");
        }
        self.checked_at = Instant::now();
        Ok(())
    }
}

/// The state is the one part of a header that changes.
fn clear_state(kind: BloomKind, page: &mut [u8; FIRST_PAGE_LEN]) {
    if kind != BloomKind::Guava {
        page[STATE_AT..STATE_AT + 8].fill(0);
    }
}
