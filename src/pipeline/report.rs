//! What a job did.

use std::time::Instant;

use crate::error::Message;
use crate::sys;

/// The counts and costs of a finished job. `read` is `written + dropped + rejected`; headers,
/// titles, blank rows and the records of side files are in none of them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Records in the inputs.
    pub read: u64,
    /// Records written, or that would have been if the output is discarded.
    pub written: u64,
    /// Valid records that were not written.
    pub dropped: u64,
    /// Malformed records that were set aside.
    pub rejected: u64,
    /// Records without a key, whether written or dropped.
    pub keyless: u64,
    /// The most memory that the whole process has had resident so far.
    pub peak_rss_bytes: u64,
    /// Bytes written to temporary files in all.
    pub spill_bytes: u64,
    /// The most that the temporary files held at once.
    pub peak_temp_bytes: u64,
    /// The time the job took.
    pub seconds: f64,
    /// How it was done, in words.
    pub strategy: String,
    /// What was inferred about the inputs, and advice, in words.
    pub notes: Vec<Message>,
}

impl Report {
    /// Sets the peak memory and the time of a job that began at `began`, as they are now.
    pub(crate) fn measure(&mut self, began: Instant) {
        self.peak_rss_bytes = sys::peak_resident_bytes();
        self.seconds = began.elapsed().as_secs_f64();
    }

    /// The JSON object that is written to [`Job::stats`](crate::Job::stats).
    pub fn to_json(&self) -> String {
        let object = serde_json::json!({
            "read": self.read,
            "written": self.written,
            "dropped": self.dropped,
            "rejected": self.rejected,
            "keyless": self.keyless,
            "peak_rss_bytes": self.peak_rss_bytes,
            "spill_bytes": self.spill_bytes,
            "peak_temp_bytes": self.peak_temp_bytes,
            "seconds": self.seconds,
            "strategy": self.strategy,
        });
        format!("{object:#}\n")
    }
}
