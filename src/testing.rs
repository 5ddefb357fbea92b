//! What the unit tests share: seeds, I/O calls that fail on request, and power cuts.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use parking_lot::Mutex;
use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// SplitMix64, to grow a large input from one seed that proptest picks.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        crate::key::mix(self.0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.next() % limit as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// Intercepts the writes, syncs and renames of the jobs that one thread starts.
///
/// A test calls [`arm`](Self::arm) or [`record_power_cuts`](Self::record_power_cuts), runs a job,
/// and calls [`disarm`](Self::disarm). The I/O code takes [`of_this_thread`](Self::of_this_thread)
/// when it opens a file, and calls `next_call` or `next_sync` before each operation.
#[derive(Clone, Default)]
pub struct Faults {
    calls_left: Option<Arc<AtomicI64>>,
    disk: Option<Arc<Mutex<SimulatedDisk>>>,
}

thread_local!(static ARMED: RefCell<Faults> = RefCell::default());

impl Faults {
    /// Makes the call after the next `calls` fail.
    pub fn arm(calls: i64) -> Self {
        ARMED.set(Self {
            calls_left: Some(Arc::new(calls.into())),
            disk: None,
        });
        Self::of_this_thread()
    }

    pub fn disarm() {
        ARMED.take();
    }

    /// Fails nothing, but records before each call what a power cut could leave of `folders`.
    pub fn record_power_cuts(folders: &[&Path]) -> Arc<Mutex<SimulatedDisk>> {
        let disk = Arc::new(Mutex::new(SimulatedDisk::new(folders)));
        ARMED.set(Self {
            calls_left: None,
            disk: Some(disk.clone()),
        });
        disk
    }

    pub fn of_this_thread() -> Self {
        ARMED.with_borrow(Self::clone)
    }

    /// Whether a call has been made to fail.
    pub fn has_failed_a_call(&self) -> bool {
        self.calls_left
            .as_ref()
            .is_some_and(|left| left.load(Relaxed) < 0)
    }

    pub fn next_call(&self) -> io::Result<()> {
        if let Some(disk) = &self.disk {
            disk.lock().cut_power();
        }
        match &self.calls_left {
            Some(left) if left.fetch_sub(1, Relaxed) == 0 => Err(io::ErrorKind::StorageFull.into()),
            _ => Ok(()),
        }
    }

    pub fn next_sync(&self, file: &File) -> io::Result<()> {
        self.next_call()?;
        if let Some(disk) = &self.disk {
            disk.lock().sync(file);
        }
        Ok(())
    }
}

/// The names and contents of a folder's files.
type FolderImage = BTreeMap<String, Vec<u8>>;

/// The folders that were given to [`Faults::record_power_cuts`], in order.
pub type DiskImage = Vec<FolderImage>;

/// A folder's files, by name. They are kept open, so that no inode number is reused.
type OpenEntries = BTreeMap<String, Arc<File>>;

/// Tells what has been synced from what has only been written.
pub struct SimulatedDisk {
    /// Each folder, with its entries as of its last sync.
    folders: Vec<(PathBuf, OpenEntries)>,
    /// By inode: each file, with its bytes as of its last sync.
    contents: HashMap<u64, (File, Vec<u8>)>,
    pub images: Vec<DiskImage>,
}

fn entries_of(folder: &Path) -> OpenEntries {
    let open = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.ok()?;
        Some((
            entry.file_name().into_string().ok()?,
            File::open(entry.path()).ok()?.into(),
        ))
    };
    fs::read_dir(folder).unwrap().filter_map(open).collect()
}

fn bytes_of(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

fn inode(file: &File) -> u64 {
    file.metadata().unwrap().ino()
}

impl SimulatedDisk {
    fn new(folders: &[&Path]) -> Self {
        let folders: Vec<_> = folders
            .iter()
            .map(|&folder| (folder.into(), entries_of(folder)))
            .collect();
        let files: Vec<_> = folders
            .iter()
            .flat_map(|(_, entries)| entries.values().cloned())
            .collect();
        let mut disk = Self {
            folders,
            contents: HashMap::new(),
            images: Vec::new(),
        };
        for file in &files {
            disk.sync(file);
        }
        disk
    }

    fn sync(&mut self, file: &File) {
        if file.metadata().unwrap().is_file() {
            self.contents
                .insert(inode(file), (file.try_clone().unwrap(), bytes_of(file)));
        }
        for (folder, entries) in &mut self.folders {
            if folder.metadata().unwrap().ino() == inode(file) {
                *entries = entries_of(folder);
            }
        }
    }

    /// Records every image that a power cut could leave now. Folders survive independently.
    pub fn cut_power(&mut self) {
        let mut images = vec![DiskImage::new()];
        for (folder, synced_entries) in &self.folders {
            let outcomes = self.folder_outcomes(folder, synced_entries);
            let mut extended = Vec::new();
            for image in &images {
                for outcome in &outcomes {
                    extended.push([&image[..], std::slice::from_ref(outcome)].concat());
                }
            }
            images = extended;
        }
        images.retain(|image| !self.images.contains(image));
        self.images.extend(images);
    }

    /// A folder may keep its synced entries, its current ones, or only its unsynced deletions.
    fn folder_outcomes(&self, folder: &Path, synced: &OpenEntries) -> BTreeSet<FolderImage> {
        let current = entries_of(folder);
        let mut after_deletions = synced.clone();
        after_deletions.retain(|name, _| current.contains_key(name));
        let mut outcomes = BTreeSet::new();
        for entries in [synced, &current, &after_deletions] {
            for unsynced in [
                UnsyncedBytes::Lost,
                UnsyncedBytes::Zeroed,
                UnsyncedBytes::Kept,
            ] {
                let files = entries
                    .iter()
                    .map(|(name, file)| (name.clone(), self.surviving_bytes(file, unsynced)));
                outcomes.insert(files.collect());
            }
        }
        outcomes
    }

    fn surviving_bytes(&self, file: &File, unsynced: UnsyncedBytes) -> Vec<u8> {
        let written = bytes_of(file);
        let mut synced = match self.contents.get(&inode(file)) {
            Some((_, bytes)) => bytes.clone(),
            None => Vec::new(),
        };
        match unsynced {
            UnsyncedBytes::Lost => synced,
            UnsyncedBytes::Zeroed => {
                synced.resize(written.len(), 0);
                synced
            }
            UnsyncedBytes::Kept => written,
        }
    }
}

/// What a power cut does to the bytes that were written after a file's last sync.
#[derive(Clone, Copy)]
enum UnsyncedBytes {
    Lost,
    Zeroed,
    Kept,
}
