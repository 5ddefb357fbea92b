//! What must hold for any bytes at all. A coverage-guided fuzzer can call these as they are.
//!
//! Each target also returns whether its input was accepted, so that the caller can notice a parser
//! that refuses everything.

use std::fs;
use std::path::Path;

use extdedup::{
    BloomFilter, BloomOptions, Error, Format, Funnel, Input, Job, Keep, Key, Options, Order,
    Output, Report, SeenOptions, SeenSet, Size,
};

pub const FORMATS: [Format; 10] = [
    Format::Lines,
    Format::Csv,
    Format::Tsv,
    Format::Jsonl,
    Format::Json,
    Format::Decimal,
    Format::Ipv4,
    Format::Npy,
    Format::Roaring,
    Format::Roaring64,
];

/// Bits 1 to 7 of `flags` choose the key and the order.
fn options(format: Format, flags: u8) -> Options {
    let has_bit = |bit: u8| flags >> bit & 1 == 1;
    let mut options = Options::default();
    options.format = Some(format);
    options.mem = Size::MIN_CAP;
    options.threads = 1.try_into().ok();
    if !format.holds_ids() {
        let keys = if format == Format::Lines {
            ["2", "1"]
        } else {
            ["a", "b.0"]
        };
        let key_count = usize::from(flags >> 1 & 3) % 3;
        options.keys = keys[..key_count].iter().map(|&key| key.into()).collect();
        options.ignore_case = has_bit(3);
        options.trim = has_bit(4);
        options.url = has_bit(5);
        options.order = has_bit(6).then_some(Order::Sorted);
        options.count = has_bit(7);
    }
    options
}

/// Runs a job, and returns its report unless the input is refused.
///
/// The first byte chooses the format, the second the options, and the rest is the input. Keeping
/// the last record parses the input twice, in two ways, and must count as keeping the first does.
pub fn input(bytes: &[u8]) -> Option<Report> {
    let [format, flags, input @ ..] = bytes else {
        return None;
    };
    let format = FORMATS[*format as usize % FORMATS.len()];
    let run = |keep| {
        let mut job = Job::new([Input::reader(input)], Output::writer(std::io::sink()));
        job.rejects = (flags & 1 == 1).then_some(Output::Discard);
        job.options = options(format, *flags);
        job.options.keep = keep;
        job.run()
    };
    let counts = |report: &Report| [report.read, report.written, report.rejected, report.keyless];
    match (run(Keep::First), run(Keep::Last)) {
        (Ok(first), Ok(last)) => {
            assert_eq!(counts(&first), counts(&last));
            assert_eq!(first.read, first.written + first.dropped + first.rejected);
            assert_eq!(first.written == 0, first.read == first.rejected);
            Some(first)
        }
        (Err(Error::Input { .. } | Error::Io { .. } | Error::Usage(_)), Err(_)) => None,
        differing => panic!("{differing:?}"),
    }
}

/// Each answer is `None` if the store gave an error instead.
#[derive(Default)]
pub struct StoreAnswers {
    pub keys: Option<Vec<u8>>,
    pub has_key: Option<bool>,
}

/// Opens a store, exports its keys, and looks up `key`.
pub fn store(folder: &Path, key: Key) -> StoreAnswers {
    let mut options = SeenOptions::default();
    options.mem = Size::MIN_CAP;
    options.read_only = true;
    let Ok(store) = SeenSet::open_with(folder, options) else {
        return StoreAnswers::default();
    };
    let mut keys = Vec::new();
    let is_exported = store.export(Output::writer(&mut keys), b'\n').is_ok();
    // It may fail, but must not panic.
    let _ = store.info();
    // `verify` reads everything that an export does, and also what only a look-up reads.
    assert!(store.verify().is_err() || is_exported);
    StoreAnswers {
        keys: is_exported.then_some(keys),
        has_key: store.contains(key).ok(),
    }
}

/// A filter must find a key that it has taken. Returns whether it took one.
pub fn filter(path: &Path, bytes: &[u8]) -> bool {
    fs::write(path, bytes).unwrap();
    let mut is_accepted = false;
    for funnel in [None, Some(Funnel::Utf8)] {
        let mut options = BloomOptions::default();
        options.mem = Size::MIN_CAP;
        options.funnel = funnel;
        let Ok(filter) = BloomFilter::open_with(path, options) else {
            continue;
        };
        let _ = filter.info();
        if filter.add("key").is_ok() {
            assert!(filter.contains("key").unwrap());
            is_accepted = true;
        }
    }
    is_accepted
}
