//! What is added to the file to append to. A later run must read it back as the same keys.

use std::path::Path;

use super::inputs::ReadOptionsResolver;
use crate::error::option_name::{OTHER_ENCODING, OTHER_KEYS};
use crate::error::{Result, display_path, usage};
use crate::format::{Format, LineKey, ReadOptions, check_writable_name};
use crate::io::compression::Compression;
use crate::plan::options::Options;

#[derive(Clone, Copy, PartialEq)]
pub enum AppendMode {
    Records,
    Ids(Format),
    /// One key on each line.
    Keys,
}

impl AppendMode {
    /// For the file at `path`, which is read with `file`.
    pub(super) fn choose(
        path: &Path,
        file: &ReadOptions,
        sniffed: Option<Format>,
        inputs: &ReadOptionsResolver,
        options: &Options,
    ) -> Result<Self> {
        check_writable_name(path, file.format)?;
        if Compression::of(path).0.is_some() {
            return refuse_compressed_append(path);
        }
        let format = sniffed.unwrap_or(file.format);
        let is_transcoded = inputs
            .other_encoding
            .is_some_and(|encoding| encoding != encoding_rs::UTF_8);
        let is_key_list = matches!(file.line_key, LineKey::Listed { .. });
        let has_same_keys = if is_key_list {
            inputs.keys.is_empty()
        } else {
            file.keys == inputs.keys
        };
        if is_transcoded {
            let reason = format!(
                "it would be read in the {OTHER_ENCODING} but written in UTF-8; convert it first"
            );
            refuse(path, &reason)
        } else if matches!(
            format,
            Format::Npy | Format::Roaring | Format::Roaring64 | Format::Json
        ) {
            let reason = "its format cannot grow at the end; name a .txt list of keys";
            refuse(path, reason)
        } else if format.holds_ids() && inputs.format.holds_ids() {
            Ok(Self::Ids(format))
        } else if has_same_keys && inputs.format.converts_to(file.format) {
            Ok(Self::Records)
        } else if is_key_list && !options.zero_terminated {
            Ok(Self::Keys)
        } else if !options.other_keys.is_empty() {
            let reason =
                format!("with {OTHER_KEYS}, it would not be read as it is written; leave that out");
            refuse(path, &reason)
        } else {
            let reason = "it would not be read as it is written; \
                          name a .txt list of keys or a file like the input";
            refuse(path, reason)
        }
    }
}

pub fn refuse_compressed_append<T>(path: &Path) -> Result<T> {
    refuse(path, "it is compressed; name a plain file")
}

fn refuse<T>(path: &Path, reason: &str) -> Result<T> {
    usage(format!("cannot append to {}: {reason}", display_path(path)))
}
