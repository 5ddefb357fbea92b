//! Random combinations of every option, on every record format, against a naive reference.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use proptest::prelude::*;
use proptest::sample::select;

use super::{Random, file, squeezes};
use crate::testing::seeded;
use crate::{
    Format, Input, Job, Keep, Keyless, Occurring, Options, Order, Output, Recall, SpecialChar,
};

const FORMATS: [Format; 7] = [
    Format::Lines,
    Format::Csv,
    Format::Tsv,
    Format::Jsonl,
    Format::Json,
    Format::Decimal,
    Format::Bytes(6),
];

#[derive(Clone, Debug)]
struct Choices {
    format: Format,
    /// Which of a record's two fields are its key.
    key: &'static [usize],
    ignore_case: bool,
    trim: bool,
    keyless: Keyless,
    order: Order,
    keep: Keep,
    occurring: Occurring,
    count: bool,
    excepts: usize,
    intersects: usize,
    appends: bool,
    /// The first file to except is added to a store instead.
    has_store: bool,
    drops: bool,
    rejects: bool,
}

fn choices() -> impl Strategy<Value = Choices> {
    let seldom = || prop::bool::weighted(0.3);
    let keys = (
        select(vec![&[][..], &[0], &[1, 0]]),
        seldom(),
        seldom(),
        select(&[Keyless::Keep, Keyless::Drop][..]),
    );
    let occurring = select(
        &[
            Occurring::AtAll,
            Occurring::AtAll,
            Occurring::Once,
            Occurring::Repeatedly,
        ][..],
    );
    let selection = (
        select(&[Order::Input, Order::Sorted][..]),
        select(&[Keep::First, Keep::First, Keep::Last][..]),
        occurring,
        seldom(),
    );
    let files = (
        select(&[0, 0, 1, 2][..]),
        select(&[0, 0, 0, 1, 2][..]),
        seldom(),
        seldom(),
        seldom(),
        any::<bool>(),
    );
    (select(&FORMATS[..]), keys, selection, files).prop_map(|(format, keys, selection, files)| {
        let ((key, ignore_case, trim, keyless), (order, keep, occurring, count)) =
            (keys, selection);
        let (excepts, intersects, appends, drops, rejects, has_store) = files;
        let (has_text, is_json) = (
            format.is_text() && !format.holds_ids(),
            matches!(format, Format::Json | Format::Jsonl),
        );
        let is_plain_json = is_json && key.is_empty();
        Choices {
            format,
            key: if has_text { key } else { &[] },
            ignore_case: ignore_case && has_text,
            trim: trim && has_text && !is_plain_json,
            keyless,
            order,
            keep,
            occurring,
            count: count && format.is_text(),
            excepts,
            intersects,
            appends: appends && format != Format::Json,
            has_store: has_store && excepts > 0,
            drops,
            rejects: rejects && (is_json || format == Format::Decimal),
        }
    })
}

/// A record as it is written, without its line end, and its key unless it is keyless or malformed.
#[derive(Clone, Debug)]
struct Record {
    text: String,
    end: &'static str,
    key: Option<Vec<String>>,
    is_malformed: bool,
}

impl Choices {
    fn key_options(&self) -> Options {
        let names = if self.format == Format::Lines {
            ["1", "2"]
        } else {
            ["a", "b"]
        };
        Options {
            keys: self.key.iter().map(|&index| names[index].into()).collect(),
            delimiter: (self.format == Format::Lines).then_some(b'|'),
            format: Some(self.format),
            order: Some(self.order),
            keyless: Some(self.keyless),
            ignore_case: self.ignore_case,
            trim: self.trim,
            ..Options::default()
        }
    }

    fn field(&self, random: &mut Random, variety: usize) -> String {
        let awkward: &[&str] = match self.format {
            Format::Lines | Format::Tsv => &["\"", "\0", "\u{1}", ","],
            _ => &["\"", "\u{1}", ",", "\n", "\\", "}]", "\r\n"],
        };
        let number = random.below(variety);
        let start = match number % 23 {
            0 => return random.pick(&["", " "]).into(),
            1 => "a shared prefix ".repeat(75),
            2 | 3 => awkward[number / 23 % awkward.len()].into(),
            4 => random.pick(&["Maße", "MASSE"]).into(),
            _ => random.pick(&["k", "k", "K", " k"]).into(),
        };
        format!("{start}{number}")
    }

    fn record(&self, random: &mut Random, variety: usize, may_be_malformed: bool) -> Record {
        let end = if matches!(self.format, Format::Json | Format::Bytes(_)) {
            ""
        } else {
            random.pick(&["\n", "\n", "\r\n"])
        };
        if may_be_malformed && random.below(30) == 0 {
            return Record {
                text: format!("1x{}", random.below(100)),
                end,
                key: None,
                is_malformed: true,
            };
        }
        let fields = [
            self.field(random, variety),
            self.field(random, 3).replace("a shared prefix ", "p"),
        ];
        let (number, json) = (random.below(variety), |field: &String| {
            serde_json::to_string(field).unwrap()
        });
        let mut quote = |field: &String| match field.contains([',', '\n'])
            || field.starts_with('"')
            || field.trim().is_empty()
            || random.below(4) == 0
        {
            true => format!("\"{}\"", field.replace('"', "\"\"")),
            false => field.clone(),
        };
        let (text, whole) = match self.format {
            Format::Lines => (fields.join("|"), vec![fields.join("|")]),
            Format::Csv => (
                format!("{},{}", quote(&fields[0]), quote(&fields[1])),
                fields.to_vec(),
            ),
            Format::Tsv => (
                format!("{}\tx", fields.join("\t")),
                [&fields[..], &["x".into()]].concat(),
            ),
            Format::Decimal => (
                format!("{}{number}", random.pick(&["", "", "0", " "])),
                vec![format!("{number:020}")],
            ),
            Format::Bytes(_) => (format!("{number:6}"), vec![format!("{number:6}")]),
            _ => {
                let [a, b] = fields.each_ref().map(json);
                let compact = format!(r#"{{"a":{a},"b":{b},"c":[]}}"#);
                (
                    if random.below(2) == 0 {
                        compact.clone()
                    } else {
                        format!(r#"{{ "c": [ ], "\u0062": {b}, "a": {a} }}"#)
                    },
                    vec![compact],
                )
            }
        };
        let chosen = if self.key.is_empty() {
            whole
        } else {
            self.key
                .iter()
                .map(|&index| fields[index].clone())
                .collect()
        };
        let trimmed = chosen
            .iter()
            .map(|field| if self.trim { field.trim() } else { field });
        let key: Vec<_> = trimmed
            .map(|field| {
                if self.ignore_case {
                    caseless::default_case_fold_str(field)
                } else {
                    field.into()
                }
            })
            .collect();
        let is_keyless = !self.key.is_empty() && key.iter().all(String::is_empty);
        Record {
            text,
            end,
            key: (!is_keyless).then_some(key),
            is_malformed: false,
        }
    }

    fn header(&self, counted: bool) -> String {
        let (columns, delimiter) = match self.format {
            Format::Csv => ("a,b", ','),
            Format::Tsv => ("a\tb\tc", '\t'),
            _ => return String::new(),
        };
        if counted {
            format!("{columns}{delimiter}count\n")
        } else {
            format!("{columns}\n")
        }
    }

    /// A file of `records`, with blank lines where the format skips them.
    fn saved(&self, records: &[Record], random: &mut Random) -> Vec<u8> {
        if self.format == Format::Json {
            return format!(
                " [{}]\n",
                records
                    .iter()
                    .map(|record| format!("\n  {} ", record.text))
                    .collect::<Vec<_>>()
                    .join(",")
            )
            .into();
        }
        let skips_blanks = self.format.is_text() && self.format != Format::Lines;
        let line = |record: &Record| {
            format!(
                "{}{}{}",
                if skips_blanks && random.below(20) == 0 {
                    "\n"
                } else {
                    ""
                },
                record.text,
                record.end
            )
        };
        (self.header(false) + &records.iter().map(line).collect::<String>()).into()
    }

    fn written<'a>(
        &self,
        records: impl IntoIterator<Item = (&'a Record, Option<usize>)>,
        header: String,
    ) -> String {
        let render = |(Record { text, end, .. }, count): (&Record, Option<usize>)| match (
            self.format,
            count,
        ) {
            (Format::Decimal, _) => format!(
                "{}{}\n",
                count.map_or(String::new(), |count| format!("{count:7} ")),
                text.trim().parse::<u64>().unwrap()
            ),
            (_, None) => format!("{text}{end}"),
            (Format::Lines, Some(count)) => format!("{count:7} {text}{end}"),
            (Format::Csv, Some(count)) => format!("{text},{count}{end}"),
            (Format::Tsv, Some(count)) => format!("{text}\t{count}{end}"),
            (_, Some(count)) => format!(r#"{{"count":{count},"record":{text}}}{end}"#),
        };
        let rendered: Vec<_> = records.into_iter().map(render).collect();
        match self.format {
            Format::Json if rendered.is_empty() => "[]\n".into(),
            Format::Json => format!("[\n{}\n]\n", rendered.join(",\n")),
            _ => header + &rendered.concat(),
        }
    }

    /// The index and count of each record to write, in input order.
    fn reference(&self, records: &[&Record], sides: &[Vec<Record>]) -> BTreeMap<usize, usize> {
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (index, record) in records
            .iter()
            .enumerate()
            .filter(|(_, record)| record.key.is_some() || self.keyless == Keyless::Keep)
        {
            groups
                .entry(record.key.as_ref().ok_or(index))
                .or_default()
                .push(index);
        }
        let sides: Vec<BTreeSet<_>> = sides
            .iter()
            .map(|side| {
                side.iter()
                    .filter_map(|record| record.key.as_ref())
                    .collect()
            })
            .collect();
        let (intersected, excepted) = sides.split_at(self.intersects);
        groups.retain(|key, indexes| {
            let is_in = |side: &BTreeSet<_>| key.is_ok_and(|key| side.contains(key));
            let occurs_so = self.occurring == Occurring::AtAll
                || (self.occurring == Occurring::Once) == (indexes.len() == 1);
            occurs_so && intersected.iter().all(is_in) && !excepted.iter().any(is_in)
        });
        groups
            .values()
            .map(|indexes| {
                (
                    indexes[if self.keep == Keep::First {
                        0
                    } else {
                        indexes.len() - 1
                    }],
                    indexes.len(),
                )
            })
            .collect()
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn every_combination_of_options_agrees_with_the_reference(squeeze in squeezes(), choices in choices(), seed: u64, variety in select(&[2, 60, 600, 100_000][..])) {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Random(seed));
        let list = |random: &mut Random, is_main: bool| -> Vec<_> {
            let most = random.pick(&[3, 1500]);
            (0..random.below(most)).map(|_| choices.record(random, variety, is_main && choices.rejects)).collect()
        };
        let mains = [list(&mut random, true), list(&mut random, true)];
        let sides: Vec<_> = (0..choices.intersects + choices.excepts + usize::from(choices.appends)).map(|_| list(&mut random, false)).collect();
        let files: Vec<_> = mains.iter().chain(&sides).map(|records| choices.saved(records, &mut random)).collect();
        let mut inputs = files.iter().enumerate().map(|(index, bytes)| squeeze.input(folder.path(), &index.to_string(), bytes));

        let [mut output, mut dropped, mut rejected] = [const { Vec::new() }; 3];
        let mut job = Job::new(inputs.by_ref().take(2), Output::writer(&mut output));
        job.intersect = inputs.by_ref().take(choices.intersects).collect();
        job.except = inputs.take(choices.excepts).collect();
        let append_to = choices.appends.then(|| file(folder.path(), "all", &files[files.len() - 1]).path().unwrap().to_owned());
        job.append_to = append_to.clone();
        job.dropped = choices.drops.then(|| Output::writer(&mut dropped));
        job.rejects = choices.rejects.then(|| Output::writer(&mut rejected));
        // How much of a live pipe shows its quoting depends on timing.
        let is_unquoted = squeeze.is_piped && choices.format == Format::Tsv;
        let quote = if is_unquoted { SpecialChar::None } else { SpecialChar::Inferred };
        let key_options = || Options { quote, ..choices.key_options() };
        job.options = key_options();
        let remembered = |input: Input<'_>, recall| {
            let mut job = Job::new([input], Output::Discard);
            (job.options, job.seen) = (key_options(), Some(folder.path().join("store")));
            job.options.recall = recall;
            squeeze.run(job).unwrap().written as usize
        };
        if choices.has_store {
            job.except.remove(0);
            remembered(squeeze.input(folder.path(), "known", &files[2 + choices.intersects]), Recall::Add);
            job.seen = Some(folder.path().join("store"));
        }
        let options = &mut job.options;
        (options.keep, options.occurring, options.count) = (choices.keep, choices.occurring, choices.count);
        let report = squeeze.run(job).unwrap();

        let (malformed, records): (Vec<_>, Vec<_>) = mains.iter().flatten().partition(|record| record.is_malformed);
        let kept = choices.reference(&records, &sides);
        let mut in_order: Vec<_> = kept.iter().map(|(&index, &count)| (records[index], choices.count.then_some(count))).collect();
        if choices.order == Order::Sorted {
            in_order.sort_by_key(|(record, _)| &record.key);
        }
        prop_assert!(output == choices.written(in_order, choices.header(choices.count)).as_bytes());
        let counts = [records.len() + malformed.len(), kept.len(), records.len() - kept.len(), malformed.len(), records.iter().filter(|record| record.key.is_none()).count()];
        prop_assert_eq!([report.read, report.written, report.dropped, report.rejected, report.keyless], counts.map(|count| count as u64));

        if choices.has_store {
            let stored: BTreeSet<_> = sides[choices.intersects].iter().chain(kept.keys().map(|&index| records[index])).filter_map(|record| record.key.as_ref()).collect();
            let is_stored = |record: &&Record| record.key.as_ref().is_some_and(|key| stored.contains(key));
            let last = sides.len() - 1;
            let mut known: Vec<_> = sides[last].iter().chain(&mains[1]).filter(is_stored).cloned().collect();
            let asked: Vec<_> = sides[last].iter().chain(&mains[1]).filter(|record| !record.is_malformed).cloned().collect();
            if choices.order == Order::Sorted {
                known.sort_by_key(|record| record.key.clone());
                known.dedup_by_key(|record| record.key.clone());
            }
            prop_assert_eq!(remembered(file(folder.path(), "asked", &choices.saved(&asked, &mut random)), Recall::Known), known.len());
        }

        let those = |are_kept| records.iter().enumerate().filter(|(index, _)| kept.contains_key(index) == are_kept).map(|(_, &record)| (record, None)).collect::<Vec<_>>();
        prop_assert!(!choices.drops || dropped == choices.written(those(false), choices.header(false)).as_bytes());
        let as_line = |record: &&Record| format!("{}{}", record.text, if record.end.is_empty() { "\n" } else { record.end });
        prop_assert!(rejected == malformed.iter().map(as_line).collect::<String>().as_bytes());
        if let Some(path) = append_to {
            let added = choices.written(those(true).into_iter().filter(|(record, _)| record.key.is_some()), String::new());
            prop_assert!(fs::read(path).unwrap() == [&files[files.len() - 1], added.as_bytes()].concat());
        }
    }
}
