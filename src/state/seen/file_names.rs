//! The names of a folder's segment and owner files: an ID in 16 hex digits, and an extension.

use std::path::{Path, PathBuf};
use std::{fs, io};

pub const SEGMENT_EXTENSION: &str = "segment";
pub const OWNER_EXTENSION: &str = "owner";

pub fn path_of(folder: &Path, id: u64, extension: &str) -> PathBuf {
    folder.join(format!("{id:016x}.{extension}"))
}

/// The ID in `name`, if that is the name of one of the store's files with this extension.
pub fn id_in(name: &str, extension: &str) -> Option<u64> {
    let (digits, _) = name
        .split_once('.')
        .filter(|&(digits, rest)| digits.len() == 16 && rest == extension)?;
    u64::from_str_radix(digits, 16).ok()
}

pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into()))
        .collect()
}
