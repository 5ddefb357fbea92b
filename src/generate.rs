//! Reproducible test data.

use std::io::Write;

use crate::error::{Result, usage};
use crate::exec::{self, Phase, Progress};
use crate::format::{Domain, Format, IdWriter, IntType, check_writable_name};
use crate::io::compression::Compression;
use crate::io::output::{OrderedOutput, OrderedWriter, Output, SpoolOptions};
use crate::key::mix;
use crate::memory::MIB;
use crate::sys::{self, Scratch};

const RECORDS_PER_TASK: u64 = 1 << 13;

/// How generated values are spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Distribution {
    /// Evenly over the format's whole range.
    Uniform,
    /// A few values very often and many seldom: the nth is about 1/n as common as the first.
    Zipf,
    /// Small integers from 0, in random order.
    Dense,
    /// Rising, with repeats side by side.
    Sorted,
    /// One value.
    Constant,
    /// In 64 narrow ranges far apart.
    Clustered,
    /// A rising clock in the high bits, with retries of recent values and a few extreme ones.
    Timed,
}

/// Test data. Each record depends only on the settings and its index, so it is the same anywhere.
///
/// ```
/// use extdedup::{Format, Generator, Output};
///
/// let mut urls = Vec::new();
/// let mut generator = Generator::new(3);
/// generator.format = Some(Format::Lines);
/// generator.write(Output::writer(&mut urls))?;
/// assert!(urls.starts_with(b"https://"));
/// # Ok::<(), extdedup::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Generator {
    /// How many records.
    pub count: u64,
    /// Lines are URLs, and tables and JSON Lines have an `id`, a `url` and a row number.
    /// Default: what the output's extension names, or else `u32`.
    pub format: Option<Format>,
    /// Default: uniform.
    pub shape: Distribution,
    /// The maximum number of different values. Default: `count`, of which a uniform draw hits 63%.
    pub distinct: Option<u64>,
    /// Another seed gives other data.
    pub seed: u64,
    /// Clone this beforehand to watch the writing or cancel it.
    pub progress: Progress,
}

impl Generator {
    /// A generator of `count` uniformly distributed records.
    pub fn new(count: u64) -> Self {
        Self {
            count,
            format: None,
            shape: Distribution::Uniform,
            distinct: None,
            seed: 0,
            progress: Progress::default(),
        }
    }

    /// The value of record `index`, as an unsigned integer of `bits` bits.
    pub fn value(&self, index: u64, bits: u32) -> u64 {
        let distinct = self.distinct.unwrap_or(self.count).max(1);
        let max_value = u64::MAX >> (64 - bits);
        let random = mix(mix(self.seed) ^ index.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let scale =
            |value: u64, to: u64, from: u128| (u128::from(value) * u128::from(to) / from) as u64;

        // A rank is a number below `distinct`, and each distribution maps ranks to values.
        let random_rank = ((u128::from(random) * u128::from(distinct)) >> 64) as u64;
        let rising_rank = |index: u64| scale(index, distinct, self.count.max(1).into());
        let hash = |rank: u64| {
            let salted = rank.wrapping_add(mix(!self.seed));
            if bits == 32 {
                mix32(salted as u32).into()
            } else {
                mix(salted)
            }
        };
        match self.shape {
            Distribution::Uniform => hash(random_rank),
            Distribution::Zipf => hash(log_uniform(random, distinct)),
            Distribution::Dense => random_rank & max_value,
            Distribution::Constant => hash(0),
            Distribution::Sorted => {
                // Half of the ranks step back by one, which makes repeats.
                let rank = rising_rank(index);
                let rank = rank.saturating_sub(hash(rank) & 1);
                scale(rank, max_value / 2, distinct.into())
            }
            Distribution::Clustered => {
                (hash(random_rank % 64) / 2 + random_rank / 64 * 2) & max_value
            }
            Distribution::Timed => {
                let retry_distance = if random % 8 < 3 {
                    (random >> 8) % 100_000
                } else {
                    0
                };
                let rank = rising_rank(index.saturating_sub(retry_distance));
                let clock = (max_value / 11)
                    .wrapping_add(rank << (bits / 2 - 14) | mix(rank) >> (78 - bits / 2));
                let is_outlier = mix(rank).is_multiple_of(1_000_000);
                if is_outlier {
                    hash(rank)
                } else {
                    clock & max_value
                }
            }
        }
    }

    /// Writes the records.
    pub fn write(&self, output: Output) -> Result<()> {
        let format = self.format.unwrap_or_else(|| default_format(&output));
        let is_unsupported = matches!(
            format,
            Format::Roaring | Format::Roaring64 | Format::Json | Format::Bytes(_)
        );
        if is_unsupported || self.distinct == Some(0) {
            return usage(
                "generate writes raw integers, decimal, ipv4, npy, lines, csv, tsv or jsonl, \
                 with at least one distinct value",
            );
        }
        if let Some(path) = output.path() {
            check_writable_name(path, format)?;
        }
        // Decimal IDs have 32 bits, so that tools that read numbers as floats keep them exact.
        let bits = if format == Format::Decimal {
            32
        } else {
            8 * format.int_type().map_or(8, |int| int.width as u32)
        };
        let ids = IdWriter::new(
            format,
            IntType::U64,
            false,
            &Domain::new(IntType::U64.values(), format),
        );
        let spooling = SpoolOptions {
            folder: sys::default_temp_dir(),
            in_memory: MIB,
        };
        let sink = ids.begin(output.open(64 * MIB, 1)?, b"", &spooling)?;
        sink.write(match format {
            Format::Csv => b"id,url,row\n",
            Format::Tsv => b"id\turl\trow\n",
            _ => b"",
        })?;
        self.progress.begin(Phase::Write, Some(self.count));
        let output = OrderedOutput::new(&sink);
        let tasks = self.count.div_ceil(RECORDS_PER_TASK) as usize;
        let threads = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(4);
        exec::run(threads, &self.progress, |worker| {
            let mut buffer = Scratch::new(MIB)?;
            let mut values = Vec::new();
            let mut out = output.writer(worker, &mut buffer);
            while let Some(task) = worker.next_of(tasks)? {
                let first = task as u64 * RECORDS_PER_TASK;
                let end = self.count.min(first + RECORDS_PER_TASK);
                values.clear();
                values.extend((first..end).map(|index| self.value(index, bits)));
                let bytes = if format.holds_ids() {
                    ids.encode(&values, &mut out)?
                } else {
                    write_records(format, &values, first, &mut out)?
                };
                out.end_task()?;
                self.progress.advance(values.len() as u64, bytes);
            }
            Ok(())
        })?;
        sink.close()?.commit()
    }
}

fn default_format(output: &Output) -> Format {
    let Some(path) = output.path() else {
        return Format::U32;
    };
    let (_, extension) = Compression::of(path);
    match Format::of_extension(&extension) {
        Some(format) => format,
        None if extension == "txt" => Format::Lines,
        None => Format::U32,
    }
}

/// Writes a text record for each value, and returns the number of bytes.
fn write_records(
    format: Format,
    values: &[u64],
    first_row: u64,
    out: &mut OrderedWriter,
) -> Result<u64> {
    const SECTIONS: [&str; 8] = [
        "news",
        "shop",
        "blog/posts",
        "forum/thread",
        "wiki",
        "video",
        "users",
        "docs/latest",
    ];
    let mut bytes = 0;
    for (&value, row) in values.iter().zip(first_row..) {
        let id = value >> 1;
        let random = mix(value);
        let host = log_uniform(random, 20_000);
        let section = SECTIONS[random as usize % SECTIONS.len()];
        let page = random % 1000;
        let url =
            format_args!("https://www.site{host}.example/{section}/{value:x}?page={page}&ref=feed");

        let buffer = out.room(256)?;
        let start = buffer.len();
        // Writing to a vector cannot fail.
        let _ = match format {
            Format::Csv => writeln!(buffer, "{id},{url},{row}"),
            Format::Tsv => writeln!(buffer, "{id}\t{url}\t{row}"),
            Format::Jsonl => writeln!(buffer, r#"{{"id":{id},"url":"{url}","row":{row}}}"#),
            _ => writeln!(buffer, "{url}"),
        };
        bytes += (buffer.len() - start) as u64;
    }
    Ok(bytes)
}

/// A number below `limit`, with each binary length as likely as any other. Uses no floats, so
/// that the result is the same on every machine.
fn log_uniform(random: u64, limit: u64) -> u64 {
    let length = (random >> 40) % u64::from(limit.ilog2() + 1);
    let lowest = (1 << length) - 1;
    lowest + mix(random) % (1u64 << length).min(limit - lowest)
}

/// The finishing step of MurmurHash3. Like [`mix`], it is a bijection.
fn mix32(mut value: u32) -> u32 {
    value = (value ^ (value >> 16)).wrapping_mul(0x85EB_CA6B);
    value = (value ^ (value >> 13)).wrapping_mul(0xC2B2_AE35);
    value ^ (value >> 16)
}
