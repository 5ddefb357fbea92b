//! Options and file names to one consistent description of a job. Nothing here touches a file.

mod files;
mod refusals;

pub use self::files::Written;
use self::files::{Reader, check_name, split_keys, written};
use self::refusals::{check_options_suit, check_store_options};
use super::facts::SniffedFormats;
use super::job::Job;
use super::naming::{encoding, named_format};
use super::options::{Keep, Keyless, Occurring, Options, Order};
use crate::engine::group::{KeepPolicy, Side};
use crate::error::{Result, usage};
use crate::format::table::TableRole;
use crate::format::{Format, ReadOptions, check_writable_name};
use crate::io::input::Input;
use crate::io::output::Output;
use crate::key::{Flattening, KeyRules, Scheme, Spelling};
use crate::state::lookup::Recall;

pub struct Spec {
    pub inputs: Vec<(ReadOptions, Side)>,
    /// The file to append to comes first.
    pub sides: Vec<(ReadOptions, Side)>,
    /// The first input's.
    pub format: Format,
    /// That format was inferred from its contents.
    pub is_sniffed: bool,
    pub output: Written,
    pub dropped: Written,
    pub appends: Option<Appends>,
    pub is_sorted: bool,
    pub rules: KeyRules,
    pub policy: KeepPolicy,
    /// Records are only looked up, and none is a repeat of another.
    pub takes_every_record: bool,
    /// How a store is to hold the keys.
    pub scheme: Scheme,
    pub flattening: Flattening,
    /// The name of the field whose changes count.
    pub watched: Option<[String; 1]>,
    /// For each input, a reading whose last key field is that one.
    pub watched_readings: Vec<ReadOptions>,
    /// The lines that stand for a missing ID, in a job on IDs.
    pub null_lines: Vec<String>,
    /// Whether those are written.
    pub keeps_null_lines: bool,
    /// The cap, in bytes.
    pub mem: u64,
    pub keyless: Option<Keyless>,
    pub big_endian: bool,
    pub recall: Recall,
    /// The number of the task, if the job is only one task's share of a job on a cluster.
    pub cluster_task: Option<usize>,
}

/// What is added to the file to append to.
#[derive(Clone, Copy, PartialEq)]
pub enum Appends {
    Records,
    Ids(Format),
    Keys { several: bool },
}

impl Job<'_> {
    /// The format that the output will have, as far as the options and the names of the files say.
    pub fn output_format(&self) -> Format {
        let first = self.inputs.first().and_then(Input::path);
        self.output_for(named_format(&self.options, first).unwrap_or(Format::Lines))
            .format
    }

    fn output_for(&self, main: Format) -> Written {
        let first = self.inputs.first().and_then(Input::path);
        let named = written(main, first, self.output.path(), self.options.output_format);
        named.unwrap_or(Written {
            format: main,
            is_named: false,
        })
    }
}

fn format_of(options: &Options, input: &Input, sniffed: Option<Format>) -> Format {
    named_format(options, input.path())
        .or(sniffed)
        .unwrap_or(Format::Lines)
}

impl Spec {
    /// Refuses options that do not go together.
    pub fn of(job: &Job, sniffed: &SniffedFormats) -> Result<Self> {
        let Some(first) = job.inputs.first() else {
            return usage("a job needs an input");
        };
        let format = format_of(&job.options, first, sniffed.inputs[0]);
        check_options_suit(format, job.output_for(format).format, job)?;
        check_store_options(job)?;
        let spec = Self::unchecked(job, sniffed)?;
        spec.check_outputs(job)?;
        Ok(spec)
    }

    fn check_outputs(&self, job: &Job) -> Result<()> {
        let (first, has_keys) = (job.inputs[0].path(), !job.options.keys.is_empty());
        for (output, written) in [
            (Some(&job.output), self.output),
            (job.dropped.as_ref(), self.dropped),
        ] {
            if let Some(path) = output.and_then(Output::path) {
                check_name(written.format, first, path, has_keys)?;
            }
        }
        for path in [&job.rejects, &job.stats]
            .into_iter()
            .flatten()
            .filter_map(Output::path)
        {
            check_writable_name(path, Format::Lines)?;
        }
        if self.keeps_null_lines
            && !self.output.format.is_text()
            && !matches!(job.output, Output::Discard)
        {
            return usage(format!(
                "{} cannot hold the lines that --null names; say --keyless drop",
                self.output.format
            ));
        }
        Ok(())
    }

    /// For a job whose options have been checked already.
    pub fn unchecked(job: &Job, files: &SniffedFormats) -> Result<Self> {
        let options = &job.options;
        let first = &job.inputs[0];
        let format = format_of(options, first, files.inputs[0]);
        let output = job.output_for(format);
        let output_format = output.format;

        let keys = split_keys(&options.keys, format)?;
        let has_fields = !keys.is_empty() || format.is_table();
        let several = keys.len() > 1 || (has_fields && keys.is_empty());
        let needs_counts = options.count || options.occurring != Occurring::AtAll;
        let reader = Reader {
            options,
            format,
            keys,
            several,
            encoding: encoding(options.encoding.as_ref())?,
            other_encoding: encoding(options.other_encoding.as_ref())?,
            role: if needs_counts || options.keep != Keep::First {
                TableRole::CountedMain
            } else if matches!(options.recall, Recall::Add | Recall::Forget) {
                TableRole::Stored
            } else {
                TableRole::Main
            },
        };

        let (mut inputs, mut watched_readings) = (Vec::new(), Vec::new());
        for (input, &sniffed) in job.inputs.iter().zip(&files.inputs) {
            let other = format_of(options, input, sniffed);
            if !other.converts_to(format) {
                return usage(format!(
                    "{first} is {format} but {input} is {other}; say --format if they are of one kind"
                ));
            }
            let reading =
                |keys: &[String]| reader.reading(other, input.path(), keys, sniffed.is_some());
            inputs.push((reading(&reader.keys)?, Side::Main));
            if let Some(field) = &options.changed {
                watched_readings.push(reading(
                    &[&reader.keys[..], std::slice::from_ref(field)].concat(),
                )?);
            }
        }
        let excepts = job
            .append_to
            .as_deref()
            .map(Some)
            .into_iter()
            .chain(job.except.iter().map(|input| input.path()));
        let intersects = job
            .intersect
            .iter()
            .enumerate()
            .map(|(number, input)| (input.path(), Side::Intersect(number)));
        let sides = excepts.map(|path| (path, Side::Except)).chain(intersects);
        let sides: Vec<_> = sides
            .zip(&files.sides)
            .map(|((path, side), &sniffed)| Ok((reader.side(path, sniffed)?, side)))
            .collect::<Result<_>>()?;

        let dropped_path = job.dropped.as_ref().and_then(Output::path);
        let dropped = match written(format, first.path(), dropped_path, None) {
            Some(named) => named,
            None if format.holds_ids() => output,
            None => Written {
                format,
                is_named: false,
            },
        };
        let is_bitmap = |format| matches!(format, Format::Roaring | Format::Roaring64);
        let is_check = options.recall.takes_repeats(job.bloom.is_some());
        let is_discarded = matches!(job.output, Output::Discard);
        let sorts_by_default =
            format.holds_ids() && (!is_check || (is_bitmap(output_format) && !is_discarded));
        let is_sorted = options
            .order
            .map_or(sorts_by_default, |order| order == Order::Sorted);
        if (is_bitmap(output_format) && !is_sorted && !is_discarded)
            || (is_bitmap(dropped.format) && job.dropped.is_some())
        {
            return usage(
                "a Roaring bitmap is sorted and has no repeats, so it suits neither --order input nor --dropped; name a .txt or .u64 file",
            );
        }
        let (min_count, max_count) = match options.occurring {
            Occurring::AtAll => (1, u64::MAX),
            Occurring::Once => (1, 1),
            Occurring::Repeatedly => (2, u64::MAX),
        };
        let null_lines = if inputs
            .iter()
            .any(|(reading, _)| reading.format.holds_ids() && reading.format.is_text())
        {
            options.nulls.clone()
        } else {
            Vec::new()
        };
        // They equal nothing, and no store has them.
        let keeps_null_lines = !null_lines.is_empty()
            && options.keyless != Some(Keyless::Drop)
            && options.occurring != Occurring::Repeatedly
            && job.intersect.is_empty()
            && options.recall.passes_keyless();
        let Options {
            trim,
            url,
            ignore_case,
            raw,
            ..
        } = *options;
        let rules = KeyRules {
            trim,
            url,
            ignore_case,
            raw,
            has_fields,
        };
        let spelling = match format {
            Format::Ipv4 => Spelling::Dotted,
            Format::Bytes(_) => Spelling::Binary,
            _ if format.holds_ids() => Spelling::Decimal,
            _ => Spelling::Text,
        };
        Ok(Self {
            appends: job
                .append_to
                .as_deref()
                .map(|path| reader.appends(path, &sides[0].0, files.sides[0]))
                .transpose()?,
            mem: job.options.mem.0,
            inputs,
            sides,
            format,
            is_sniffed: files.inputs[0].is_some(),
            output,
            dropped,
            null_lines,
            keeps_null_lines,
            is_sorted,
            rules,
            takes_every_record: is_check && !is_sorted,
            scheme: Scheme::new(spelling, rules),
            flattening: Flattening {
                has_fields,
                several,
            },
            watched: options.changed.clone().map(|field| [field]),
            watched_readings,
            policy: KeepPolicy {
                has_payload: options.changed.is_some(),
                keep_last: options.keep == Keep::Last,
                min_count,
                max_count,
                intersects: job.intersect.len(),
                counts: options.count,
            },
            keyless: options.keyless,
            big_endian: options.big_endian,
            recall: options.recall,
            cluster_task: None,
        })
    }

    pub fn readings(&self) -> impl Iterator<Item = &ReadOptions> {
        self.inputs
            .iter()
            .chain(&self.sides)
            .map(|(reading, _)| reading)
    }
}
