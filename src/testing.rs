//! What the unit tests share: seeds, I/O calls that fail on request, and power cuts.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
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
        crate::generate::mix(self.0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.next() % limit as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// Counts down the writes, syncs and renames of the jobs that one thread starts, and fails one.
#[derive(Clone, Default)]
pub struct Faults {
    left: Option<Arc<AtomicI64>>,
    disk: Option<Arc<Mutex<Disk>>>,
}

thread_local!(static ARMED: RefCell<Faults> = RefCell::default());

impl Faults {
    /// Makes the call after the next `calls` fail.
    pub fn arm(calls: i64) -> Self {
        ARMED.set(Self {
            left: Some(Arc::new(calls.into())),
            disk: None,
        });
        Self::of_this_thread()
    }

    pub fn disarm() {
        ARMED.take();
    }

    /// Fails nothing, but notes before each call what a power cut could leave of `folders`.
    pub fn watch(folders: &[&Path]) -> Arc<Mutex<Disk>> {
        let disk = Arc::new(Mutex::new(Disk::new(folders)));
        ARMED.set(Self {
            left: None,
            disk: Some(disk.clone()),
        });
        disk
    }

    pub fn of_this_thread() -> Self {
        ARMED.with_borrow(Self::clone)
    }

    pub fn has_struck(&self) -> bool {
        self.left
            .as_ref()
            .is_some_and(|left| left.load(Relaxed) < 0)
    }

    pub fn next_call(&self) -> io::Result<()> {
        self.disk.iter().for_each(|disk| disk.lock().cut_power());
        match &self.left {
            Some(left) if left.fetch_sub(1, Relaxed) == 0 => Err(io::ErrorKind::StorageFull.into()),
            _ => Ok(()),
        }
    }

    pub fn next_sync(&self, file: &File) -> io::Result<()> {
        self.next_call()
            .inspect(|()| self.disk.iter().for_each(|disk| disk.lock().sync(file)))
    }
}

/// Each watched folder's files and their bytes.
pub type Image = Vec<BTreeMap<String, Vec<u8>>>;

/// Files are kept open, so that no inode's number comes twice.
type Names = BTreeMap<String, Arc<File>>;

/// What has been synced, apart from what has only been written.
pub struct Disk {
    folders: Vec<(PathBuf, Names)>,
    contents: HashMap<u64, (File, Vec<u8>)>,
    pub images: Vec<Image>,
}

fn names_in(folder: &Path) -> Names {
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

impl Disk {
    fn new(folders: &[&Path]) -> Self {
        let folders: Vec<_> = folders
            .iter()
            .map(|&folder| (folder.into(), names_in(folder)))
            .collect();
        let files: Vec<_> = folders
            .iter()
            .flat_map(|(_, names)| names.values().cloned())
            .collect();
        let mut disk = Self {
            folders,
            contents: HashMap::new(),
            images: Vec::new(),
        };
        files.iter().for_each(|file| disk.sync(file));
        disk
    }

    fn sync(&mut self, file: &File) {
        if file.metadata().unwrap().is_file() {
            self.contents
                .insert(inode(file), (file.try_clone().unwrap(), bytes_of(file)));
        }
        for (folder, names) in &mut self.folders {
            if folder.metadata().unwrap().ino() == inode(file) {
                *names = names_in(folder);
            }
        }
    }

    /// Notes the ways that each folder could be found, whatever became of the others: with its old
    /// names, its new ones or only its deletions, and with unsynced bytes gone, zeroed or there.
    pub fn cut_power(&mut self) {
        let mut images = vec![Image::new()];
        for (folder, old) in &self.folders {
            let new = names_in(folder);
            let undeleted = old
                .clone()
                .into_iter()
                .filter(|(name, _)| new.contains_key(name))
                .collect();
            let mut ways = Vec::new();
            for (names, way) in [old, &new, &undeleted]
                .into_iter()
                .flat_map(|names| (0..3).map(move |way| (names, way)))
            {
                let survivor = |(name, file): (&String, &Arc<File>)| {
                    let (mut synced, written) = (
                        self.contents
                            .get(&inode(file))
                            .map_or(Vec::new(), |(_, bytes)| bytes.clone()),
                        bytes_of(file),
                    );
                    synced.resize(
                        if way == 1 {
                            written.len()
                        } else {
                            synced.len()
                        },
                        0,
                    );
                    (name.clone(), if way == 2 { written } else { synced })
                };
                ways.push(names.iter().map(survivor).collect::<BTreeMap<_, _>>());
            }
            ways.sort();
            ways.dedup();
            images = images
                .iter()
                .flat_map(|image| {
                    ways.iter()
                        .map(|way| [&image[..], std::slice::from_ref(way)].concat())
                })
                .collect();
        }
        images.retain(|image| !self.images.contains(image));
        self.images.extend(images);
    }
}
