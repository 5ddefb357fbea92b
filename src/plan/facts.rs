//! What a look at a job's files has shown. The plan is made from this, not from the files.

use std::path::PathBuf;

use crate::format::Format;

/// The format that each file's contents suggest, where its name gives none.
pub struct SniffedFormats {
    pub inputs: Vec<Option<Format>>,
    /// The file to append to, then those to except, then those to intersect.
    pub sides: Vec<Option<Format>>,
}

#[derive(Default)]
pub struct FileFacts {
    /// The length of all files as they are stored, unless one is a pipe.
    pub stored_bytes: Option<u64>,
    /// The same, if all are plain files, which need no decoding.
    pub plain_bytes: Option<u64>,
    /// The inputs that are plain files of the first one's format, and their lengths.
    pub plain_inputs: Vec<(PathBuf, u64)>,
    pub has_piped_input: bool,
    /// A pipe that has not been looked at may turn out to be compressed.
    pub has_unseen_pipe: bool,
    /// The memory for what has been read from pipes already.
    pub buffered_bytes: usize,
    /// How many of the two sources, of inputs and of side files, pass bytes through their thread.
    pub streams: usize,
    /// The most memory that decoding one file takes, and the name of that file.
    pub decoder_bytes: usize,
    pub largest_decoder: Option<String>,
    /// The output is a regular file, which only appears when the job has succeeded.
    pub is_output_staged: bool,
    /// The length of the Bloom filter, if it is a file.
    pub filter_bytes: Option<u64>,
}
