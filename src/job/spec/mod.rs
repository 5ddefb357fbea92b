//! Options and file names to one consistent description of a job. Nothing here touches a file.

mod files;
mod refusals;

use self::files::{Reader, encoding, format_of, id_format_beside, split_keys};
use self::refusals::{check_options_suit, check_store_options};
use super::Job;
use super::cluster::Task;
use super::options::{Keep, Occurring, Options, Order};
use crate::error::{Result, usage};
use crate::format::{Format, Reading};
use crate::key::{Flattening, Rules, Scheme, Spelling};
use crate::records::{Selection, Side};
use crate::sink::Output;

pub struct Spec {
    pub inputs: Vec<(Reading, Side)>,
    /// The file to append to comes first.
    pub sides: Vec<(Reading, Side)>,
    /// The first input's.
    pub format: Format,
    pub output_format: Format,
    pub dropped_format: Format,
    pub appends: Option<Appends>,
    pub is_sorted: bool,
    pub rules: Rules,
    pub selection: Selection,
    /// The job is a sorted set of IDs, with no need of counts or positions.
    pub is_id_set: bool,
    /// The job is sorted IDs, and needs their counts and nothing else.
    pub counts_ids: bool,
    /// Records are only looked up, and none is a repeat of another.
    pub takes_every_record: bool,
    /// How a store is to hold the keys.
    pub scheme: Scheme,
    pub flattening: Flattening,
    /// The name of the field whose changes count.
    pub watched: Option<[String; 1]>,
    /// For each input, a reading whose last key field is that one.
    pub watched_readings: Vec<Reading>,
}

/// What is added to the file to append to.
#[derive(Clone, Copy, PartialEq)]
pub enum Appends {
    Records,
    Ids(Format),
    Keys { several: bool },
}

impl Job<'_> {
    /// The format that the output will have.
    pub fn output_format(&self) -> Format {
        let main = format_of(&self.options, self.inputs.first().and_then(|input| input.path()));
        let named = || id_format_beside(main, self.output.path()).filter(|_| main.holds_ids());
        self.options.output_format.or_else(named).unwrap_or(main)
    }
}

impl Spec {
    pub fn of(job: &Job) -> Result<Self> {
        Self::of_share(job, None)
    }

    /// The options of a task have been checked as those of the whole job.
    pub fn of_share(job: &Job, task: Option<&Task>) -> Result<Self> {
        if task.is_none()
            && let Some(first) = job.inputs.first()
        {
            check_options_suit(format_of(&job.options, first.path()), job)?;
            check_store_options(job)?;
        }
        let mut spec = Self::unchecked(job)?;
        task.iter().for_each(|task| task.adapt(&mut spec));
        Ok(spec)
    }

    fn unchecked(job: &Job) -> Result<Self> {
        let options = &job.options;
        let Some(first) = job.inputs.first() else { return usage("a job needs an input") };
        let (format, output_format) = (format_of(options, first.path()), job.output_format());

        let keys = split_keys(&options.keys, format)?;
        let has_fields = !keys.is_empty() || matches!(format, Format::Csv | Format::Tsv);
        let several = keys.len() > 1 || (has_fields && keys.is_empty());
        let reader = Reader { options, format, keys, several, encoding: encoding(options)? };

        let (mut inputs, mut watched_readings) = (Vec::new(), Vec::new());
        for input in &job.inputs {
            let other = format_of(options, input.path());
            let is_json = |format| matches!(format, Format::Json | Format::Jsonl);
            if other != format
                && !(other.holds_ids() && format.holds_ids())
                && !(is_json(other) && is_json(format))
            {
                return usage(format!(
                    "{first} is {format} but {input} is {other}; say --format if they are of one kind"
                ));
            }
            inputs.push((reader.reading(other, input.path(), &reader.keys)?, Side::Main));
            if let Some(field) = &options.changed {
                let fields = [&reader.keys[..], std::slice::from_ref(field)].concat();
                watched_readings.push(reader.reading(other, input.path(), &fields)?);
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
        let sides: Vec<_> =
            sides.map(|(path, side)| Ok((reader.side(path)?, side))).collect::<Result<_>>()?;

        let dropped_path = job.dropped.as_ref().and_then(|dropped| dropped.path());
        let dropped_format = id_format_beside(format, dropped_path)
            .filter(|_| format.holds_ids())
            .unwrap_or(output_format);
        let is_bitmap = |format| matches!(format, Format::Roaring | Format::Roaring64);
        let is_check = options.recall.takes_repeats(job.bloom.is_some());
        let is_discarded = matches!(job.output, Output::Discard);
        let sorts_by_default =
            format.holds_ids() && (!is_check || (is_bitmap(output_format) && !is_discarded));
        let is_sorted = options.order.map_or(sorts_by_default, |order| order == Order::Sorted);
        if (is_bitmap(output_format) && !is_sorted && !is_discarded)
            || (is_bitmap(dropped_format) && job.dropped.is_some())
        {
            return usage(
                "a Roaring bitmap is sorted and has no repeats, so it suits neither --order input nor --dropped; name a .txt or .u64 file",
            );
        }
        let (fewest, most) = match options.occurring {
            Occurring::AtAll => (1, u64::MAX),
            Occurring::Once => (1, 1),
            Occurring::Repeatedly => (2, u64::MAX),
        };
        let needs_counts = options.count || options.occurring != Occurring::AtAll;
        let needs_records = job.dropped.is_some() || job.append_to.is_some();
        let sorts_ids = format.holds_ids() && is_sorted && !needs_records;
        let counts_ids = sorts_ids && needs_counts && sides.is_empty() && !job.has_history();
        let Options { trim, url, ignore_case, raw, .. } = *options;
        let rules = Rules { trim, url, ignore_case, raw, has_fields };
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
                .map(|path| reader.appends(path, &sides[0].0))
                .transpose()?,
            inputs,
            sides,
            format,
            output_format,
            dropped_format,
            is_sorted,
            rules,
            takes_every_record: is_check && !is_sorted,
            scheme: Scheme::new(spelling, rules),
            flattening: Flattening { has_fields, several },
            watched: options.changed.clone().map(|field| [field]),
            watched_readings,
            selection: Selection {
                keep_last: options.keep == Keep::Last,
                fewest,
                most,
                intersects: job.intersect.len(),
                counts: options.count,
            },
            is_id_set: sorts_ids && !needs_counts,
            counts_ids,
        })
    }

    pub fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.inputs.iter().chain(&self.sides).map(|(reading, _)| reading)
    }
}
