//! The memory cap: how it is written, and how it is shared out before anything is allocated.

use std::fmt;
use std::str::FromStr;

use crate::error::option_name::MEM;
use crate::error::{Error, Result, display_size, usage};
use crate::sys;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;

/// Code, libraries, stacks and small allocations: what is resident besides the job's buffers.
/// A debug build has more code.
const PROGRAM_BYTES: usize = if cfg!(debug_assertions) {
    6400 * KIB
} else {
    5 * MIB
};

/// A number of bytes, which can be parsed from text such as `512M`, `1.5G`, `1GB` or `50%`.
///
/// ```
/// use extdedup::Size;
///
/// assert_eq!("1G".parse::<Size>()?, Size::mib(1024));
/// assert_eq!("1GB".parse::<Size>()?, Size(1_000_000_000));
/// # Ok::<(), extdedup::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    /// The smallest cap that a job accepts.
    pub const MIN_CAP: Self = Self::mib(16);

    /// `count` times 2^20 bytes.
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub(crate) fn rounded_up(bytes: u64) -> Self {
        Self(bytes.next_multiple_of(MIB as u64))
    }

    /// 1 GiB, or half of what the machine or container has if that is less.
    pub fn default_cap() -> Self {
        Self(sys::machine_memory() / 2).clamp(Self::MIN_CAP, Self::mib(1024))
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let digits = text
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len());
        let (number, unit) = text.split_at(digits);
        let not_a_size = || usage("write a size such as 512M, 1.5G, 1GB or 50%");
        let Ok(value) = number.parse::<f64>() else {
            return not_a_size();
        };
        let unit = unit.trim_start().to_ascii_lowercase();
        let scale = match unit.as_bytes() {
            [] => return usage(format!("a size needs a unit: did you mean {number}M?")),
            b"%" if value > 100.0 => return usage("a share of memory cannot pass 100%"),
            b"%" => sys::machine_memory() as f64 / 100.0,
            b"b" => 1.0,
            [prefix, rest @ ..] => match (b"kmgt".iter().position(|p| p == prefix), rest) {
                (Some(power), b"" | b"i" | b"ib") => 1024f64.powi(power as i32 + 1),
                (Some(power), b"b") => 1000f64.powi(power as i32 + 1),
                _ => return not_a_size(),
            },
        };
        Ok(Self((value * scale) as u64))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&display_size(self.0))
    }
}

/// What is left of the cap while a plan hands it out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    cap: usize,
    left: usize,
}

impl Budget {
    pub fn new(cap: Size) -> Result<Self> {
        if cap < Size::MIN_CAP {
            return usage(format!(
                "{} is too small: the least is {}",
                MEM.set(&cap.to_string()),
                Size::MIN_CAP
            ));
        }
        // Address space is mapped for the whole cap, which a system refuses beyond its memory.
        let bytes = if cap <= Size::mib(256) {
            cap.0
        } else {
            cap.0.min(sys::machine_memory())
        };
        Ok(Self::unchecked(bytes as usize))
    }

    /// A budget that ignores the machine's memory, to find out what a larger cap would allow.
    pub fn unchecked(cap: usize) -> Self {
        // A large cap also allows for code that is mapped but never run.
        let program = if cap < 128 * MIB {
            PROGRAM_BYTES
        } else {
            2 * PROGRAM_BYTES
        };
        let block_lists = cap / 128;
        Self {
            cap,
            left: cap.saturating_sub(program + block_lists),
        }
    }

    pub fn cap(&self) -> usize {
        self.cap
    }

    pub fn left(&self) -> usize {
        self.left
    }

    /// Sets `bytes` aside. Going past the cap leaves nothing, which the plan then reports.
    pub fn reserve(&mut self, bytes: usize) {
        self.left = self.left.saturating_sub(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_parse_in_binary_unless_they_end_in_plain_b() {
        for text in ["1G", "1g", "1GiB", "1024M", " 1 gi ", "1048576k"] {
            assert_eq!(text.parse::<Size>().unwrap(), Size(1 << 30), "{text}");
        }
        assert_eq!("1.5G".parse::<Size>().unwrap(), Size(3 << 29));
        assert_eq!("20MB".parse::<Size>().unwrap(), Size(20_000_000));
        let half: Size = "50%".parse().unwrap();
        assert!(half.0.abs_diff(sys::machine_memory() / 2) <= 1);
    }

    #[test]
    fn invalid_sizes_are_refused() {
        for text in ["", "G", "-1G", "1X", "1.2.3M", "101%", "1e3M"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
        let error = "512".parse::<Size>().unwrap_err();
        assert!(error.to_string().contains("512M"));
    }

    #[test]
    fn a_printed_size_parses_back() {
        for size in [
            Size(0),
            Size(1000),
            Size(2048),
            Size::mib(17),
            Size::mib(4096),
        ] {
            assert_eq!(size.to_string().parse::<Size>().unwrap(), size);
        }
    }
}
