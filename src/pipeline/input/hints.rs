//! Notices while reading that another format would have suited the input.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::batch::Batch;
use crate::format::{Dialect, Format, JsonLayout, wrapper_hint};

pub struct FormatHints {
    /// Every line so far has been a number.
    is_all_digits: AtomicBool,
    /// The input may be one JSON object that wraps the records, and no missing key field would
    /// reveal that.
    may_be_wrapped: bool,
    wrapper_hint: OnceLock<String>,
}

impl FormatHints {
    /// `leading` is the dialect of the first input with records.
    pub fn new(format: Format, leading: &Dialect) -> Self {
        let reads_whole_values = match leading {
            Dialect::Json(json) => json.layout != JsonLayout::Array && json.paths.is_empty(),
            _ => false,
        };
        Self {
            is_all_digits: (format == Format::Lines).into(),
            may_be_wrapped: format == Format::Json && reads_whole_values,
            wrapper_hint: OnceLock::new(),
        }
    }

    /// `bytes` is the chunk from which the batch was decoded.
    pub fn observe(&self, batch: &Batch, bytes: &[u8]) {
        let is_allowed = |byte: &u8| byte.is_ascii_digit() || b"\r\n".contains(byte);
        // Unlike `all`, a fold is vectorised.
        if self.is_all_digits() && !bytes.iter().fold(true, |all, byte| all & is_allowed(byte)) {
            self.is_all_digits.store(false, Relaxed);
        }
        if self.may_be_wrapped
            && batch.position == 0
            && let Some(hint) = batch.records.iter().flatten().next().and_then(wrapper_hint)
        {
            self.wrapper_hint.get_or_init(|| hint);
        }
    }

    pub fn is_all_digits(&self) -> bool {
        self.is_all_digits.load(Relaxed)
    }

    /// Advice for the case that the first record is the only one, if it seems to wrap the records.
    pub fn wrapper_hint(&self) -> Option<&str> {
        self.wrapper_hint.get().map(String::as_str)
    }
}
