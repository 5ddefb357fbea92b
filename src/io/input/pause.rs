//! Decides when a live source pauses, so that the job can finish the records it has so far.

use std::time::{Duration, Instant};

/// Times one round: the stretch of a live input between two pauses.
pub struct PauseTimer {
    max_round: Duration,
    first_record_at: Option<Instant>,
    is_paused: bool,
}

impl PauseTimer {
    pub fn new(max_round: Duration) -> Self {
        Self {
            max_round,
            first_record_at: None,
            is_paused: false,
        }
    }

    /// A round cannot end before it has records.
    pub fn has_records(&self) -> bool {
        self.first_record_at.is_some()
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// Pauses if the chunk is empty (the pipe is idle) or the round has lasted long enough. Also
    /// pauses at the end of an input, because opening the next input may block.
    pub fn after_chunk(&mut self, len: usize, ends_input: bool) {
        if len > 0 {
            self.first_record_at.get_or_insert_with(Instant::now);
        }
        if let Some(start) = self.first_record_at {
            self.is_paused = len == 0 || ends_input || start.elapsed() > self.max_round;
        }
    }

    pub fn resume(&mut self) {
        *self = Self::new(self.max_round);
    }
}
