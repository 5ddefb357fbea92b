//! A naive model of jobs on records: it makes random inputs, and says what the outputs must be.

use std::collections::{BTreeMap, BTreeSet};

use crate::testing::Random;
use crate::{Format, Keep, Keyless, Occurring, Options, Order};

/// The options of a job, and which files it has.
#[derive(Clone, Debug)]
pub struct RecordModel {
    pub format: Format,
    /// Which of a record's two fields are its key. With none, the whole record is.
    pub key_fields: &'static [usize],
    pub ignore_case: bool,
    pub trim: bool,
    pub keyless: Keyless,
    pub order: Order,
    pub keep: Keep,
    pub occurring: Occurring,
    pub count: bool,
    pub inputs: usize,
    pub excepts: usize,
    pub intersects: usize,
    pub has_append_to: bool,
    /// The first file to except is added to a store instead.
    pub has_store: bool,
    pub has_dropped: bool,
    pub has_rejects: bool,
}

#[derive(Clone, Debug)]
pub struct ModelRecord {
    /// As it is written, without its line end.
    pub text: String,
    pub end: &'static str,
    /// `None` if the record is keyless or malformed.
    pub key: Option<Vec<String>>,
    pub is_malformed: bool,
}

fn csv_field(field: &str, random: &mut Random) -> String {
    let needs_quotes =
        field.contains([',', '\n']) || field.starts_with('"') || field.trim().is_empty();
    if needs_quotes || random.below(4) == 0 {
        format!("\"{}\"", field.replace('"', "\"\""))
    } else {
        field.into()
    }
}

impl RecordModel {
    /// The options that a store's keys depend on.
    pub fn key_options(&self) -> Options {
        let names = if self.format == Format::Lines {
            ["1", "2"]
        } else {
            ["a", "b"]
        };
        Options {
            keys: self
                .key_fields
                .iter()
                .map(|&index| names[index].into())
                .collect(),
            delimiter: (self.format == Format::Lines).then_some(b'|'),
            format: Some(self.format),
            order: Some(self.order),
            keyless: Some(self.keyless),
            ignore_case: self.ignore_case,
            trim: self.trim,
            ..Options::default()
        }
    }

    fn field(&self, random: &mut Random, distinct: usize) -> String {
        let awkward: &[&str] = match self.format {
            Format::Lines | Format::Tsv => &["\"", "\0", "\u{1}", ","],
            _ => &["\"", "\u{1}", ",", "\n", "\\", "}]", "\r\n"],
        };
        let number = random.below(distinct);
        let start = match number % 23 {
            0 => return random.pick(&["", " "]).into(),
            1 => "a shared prefix ".repeat(75),
            2 | 3 => awkward[number / 23 % awkward.len()].into(),
            4 => random.pick(&["Maße", "MASSE"]).into(),
            _ => random.pick(&["k", "k", "K", " k"]).into(),
        };
        format!("{start}{number}")
    }

    /// A file's records, often very few, whose first fields hold one of `distinct` numbers.
    pub fn records(
        &self,
        random: &mut Random,
        distinct: usize,
        may_be_malformed: bool,
    ) -> Vec<ModelRecord> {
        let limit = random.pick(&[3, 1500]);
        (0..random.below(limit))
            .map(|_| self.record(random, distinct, may_be_malformed))
            .collect()
    }

    fn record(&self, random: &mut Random, distinct: usize, may_be_malformed: bool) -> ModelRecord {
        let end = if matches!(self.format, Format::Json | Format::Bytes(_)) {
            ""
        } else {
            random.pick(&["\n", "\n", "\r\n"])
        };
        if may_be_malformed && random.below(30) == 0 {
            return ModelRecord {
                text: format!("1x{}", random.below(100)),
                end,
                key: None,
                is_malformed: true,
            };
        }
        let fields = [
            self.field(random, distinct),
            self.field(random, 3).replace("a shared prefix ", "p"),
        ];
        let number = random.below(distinct);
        let (text, whole_key) = match self.format {
            Format::Lines => (fields.join("|"), vec![fields.join("|")]),
            Format::Csv => {
                let quoted = fields.each_ref().map(|field| csv_field(field, random));
                (quoted.join(","), fields.to_vec())
            }
            Format::Tsv => {
                let columns = [&fields[..], &["x".into()]].concat();
                (columns.join("\t"), columns)
            }
            Format::Decimal => {
                let padding = random.pick(&["", "", "0", " "]);
                (format!("{padding}{number}"), vec![format!("{number:020}")])
            }
            Format::Bytes(_) => (format!("{number:6}"), vec![format!("{number:6}")]),
            _ => {
                let [a, b] = fields
                    .each_ref()
                    .map(|field| serde_json::to_string(field).unwrap());
                let canonical = format!(r#"{{"a":{a},"b":{b},"c":[]}}"#);
                let reordered = format!(r#"{{ "c": [ ], "\u0062": {b}, "a": {a} }}"#);
                (
                    random.pick(&[&canonical, &reordered]).clone(),
                    vec![canonical],
                )
            }
        };
        ModelRecord {
            text,
            end,
            key: self.key(&fields, &whole_key),
            is_malformed: false,
        }
    }

    fn key(&self, fields: &[String], whole_key: &[String]) -> Option<Vec<String>> {
        let normalise = |field: &String| {
            let field = if self.trim { field.trim() } else { field };
            if self.ignore_case {
                caseless::default_case_fold_str(field)
            } else {
                field.into()
            }
        };
        if self.key_fields.is_empty() {
            return Some(whole_key.iter().map(normalise).collect());
        }
        let key = Vec::from_iter(
            self.key_fields
                .iter()
                .map(|&index| normalise(&fields[index])),
        );
        key.iter().any(|field| !field.is_empty()).then_some(key)
    }

    pub fn header(&self, has_count: bool) -> &'static str {
        match (self.format, has_count) {
            (Format::Csv, false) => "a,b\n",
            (Format::Csv, true) => "a,b,count\n",
            (Format::Tsv, false) => "a\tb\tc\n",
            (Format::Tsv, true) => "a\tb\tc\tcount\n",
            _ => "",
        }
    }

    /// An input file of `records`, with blank lines where the format skips them.
    pub fn input_bytes(&self, records: &[ModelRecord], random: &mut Random) -> Vec<u8> {
        if self.format == Format::Json {
            let elements = records.iter().map(|record| format!("\n  {} ", record.text));
            return format!(" [{}]\n", Vec::from_iter(elements).join(",")).into();
        }
        let skips_blank_lines = self.format.is_text() && self.format != Format::Lines;
        let mut text = String::from(self.header(false));
        for record in records {
            if skips_blank_lines && random.below(20) == 0 {
                text.push('\n');
            }
            text += &record.text;
            text += record.end;
        }
        text.into()
    }

    /// The output that holds `records`, each with its count if it has one.
    pub fn output_bytes<'a>(
        &self,
        header: &str,
        records: impl IntoIterator<Item = (&'a ModelRecord, Option<usize>)>,
    ) -> Vec<u8> {
        let records = records.into_iter();
        let rendered = Vec::from_iter(records.map(|(record, count)| self.render(record, count)));
        match self.format {
            Format::Json if rendered.is_empty() => "[]\n".into(),
            Format::Json => format!("[\n{}\n]\n", rendered.join(",\n")).into(),
            _ => format!("{header}{}", rendered.concat()).into(),
        }
    }

    fn render(&self, record: &ModelRecord, count: Option<usize>) -> String {
        let ModelRecord { text, end, .. } = record;
        let id = || text.trim().parse::<u64>().unwrap();
        match (self.format, count) {
            (Format::Decimal, None) => format!("{}\n", id()),
            (Format::Decimal, Some(count)) => format!("{count:7} {}\n", id()),
            (_, None) => format!("{text}{end}"),
            (Format::Lines, Some(count)) => format!("{count:7} {text}{end}"),
            (Format::Csv, Some(count)) => format!("{text},{count}{end}"),
            (Format::Tsv, Some(count)) => format!("{text}\t{count}{end}"),
            (_, Some(count)) => format!(r#"{{"count":{count},"record":{text}}}{end}"#),
        }
    }

    /// The index and the count of each record to write. `sides` starts with the files to intersect.
    pub fn select(
        &self,
        records: &[&ModelRecord],
        sides: &[Vec<ModelRecord>],
    ) -> BTreeMap<usize, usize> {
        // A keyless record is a group of its own, under its index.
        let mut groups = BTreeMap::<Result<&Vec<String>, usize>, Vec<usize>>::new();
        for (index, record) in records.iter().enumerate() {
            if record.key.is_some() || self.keyless == Keyless::Keep {
                let group = record.key.as_ref().ok_or(index);
                groups.entry(group).or_default().push(index);
            }
        }
        let side_keys: Vec<BTreeSet<_>> = sides
            .iter()
            .map(|side| side.iter().flat_map(|record| &record.key).collect())
            .collect();
        let (intersected, excepted) = side_keys.split_at(self.intersects);

        let mut selected = BTreeMap::new();
        for (key, indexes) in groups {
            let count = indexes.len();
            let count_fits = match self.occurring {
                Occurring::AtAll => true,
                Occurring::Once => count == 1,
                Occurring::Repeatedly => count > 1,
            };
            let has_key = |side: &BTreeSet<_>| key.is_ok_and(|key| side.contains(key));
            if count_fits && intersected.iter().all(has_key) && !excepted.iter().any(has_key) {
                let index = match self.keep {
                    Keep::First => indexes[0],
                    Keep::Last => indexes[count - 1],
                };
                selected.insert(index, count);
            }
        }
        selected
    }
}
