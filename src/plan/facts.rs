//! What a look at a job's files has shown. The plan is made from this, not from the files.

use std::path::PathBuf;

use crate::format::Format;

/// The format that each file's contents suggest, where its name gives none.
pub struct SniffedFormats {
    pub inputs: Vec<Option<Format>>,
    /// The file to append to, then the files to except, then the files to intersect.
    pub side_files: Vec<Option<Format>>,
}

#[derive(Default)]
pub struct FileFacts {
    /// The length of all files as they are stored, unless one is a pipe.
    pub stored_bytes: Option<u64>,
    /// The same length, if all are *plain* files: neither compressed nor Roaring bitmaps.
    pub plain_bytes: Option<u64>,
    /// The inputs that are plain files in the first input's format, and their lengths.
    pub plain_inputs: Vec<(PathBuf, u64)>,
    pub has_piped_input: bool,
    /// A pipe whose first bytes have not been read may turn out to be compressed.
    pub has_unprobed_pipe: bool,
    /// The memory for what has been read from pipes already.
    pub buffered_bytes: usize,
    /// The inputs share a reader thread, as do the side files. This many of the two need buffers.
    pub buffered_readers: usize,
    /// The most memory that decompressing any one file takes.
    pub decoder_bytes: usize,
    /// The name of that file.
    pub largest_decoder: Option<String>,
    /// The output is a regular file, which only appears when the job has succeeded.
    pub is_output_staged: bool,
    /// The length of the Bloom filter, if it is a file.
    pub filter_bytes: Option<u64>,
}
