//! What must hold for any bytes at all. A coverage-guided fuzzer can call these as they are.

use std::fs;
use std::path::Path;

use extdedup::{
    BloomFilter, BloomOptions, Error, Format, Funnel, Input, Job, Keep, Order, Output, SeenOptions,
    SeenSet, Size,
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

/// The first byte chooses the format, the second the options, and the rest is the input. Keeping
/// the last record parses it twice, in two ways, and must count the same as keeping the first.
pub fn input(bytes: &[u8]) {
    let [format, flags, input @ ..] = bytes else {
        return;
    };
    let (format, has) = (FORMATS[*format as usize % FORMATS.len()], |bit: u8| {
        *flags >> bit & 1 == 1
    });
    let run = |keep| {
        let mut job = Job::new([Input::reader(input)], Output::writer(std::io::sink()));
        job.rejects = has(0).then_some(Output::Discard);
        let options = &mut job.options;
        (options.format, options.keep, options.mem) = (Some(format), keep, Size::MIN_CAP);
        options.threads = 1.try_into().ok();
        if !format.holds_ids() {
            let keys = if format == Format::Lines {
                ["2", "1"]
            } else {
                ["a", "b.0"]
            };
            options.keys = keys[..usize::from(flags >> 1 & 3) % 3]
                .iter()
                .map(|&key| key.into())
                .collect();
            (options.ignore_case, options.trim, options.url) = (has(3), has(4), has(5));
            (options.order, options.count) = (has(6).then_some(Order::Sorted), has(7));
        }
        job.run()
            .map(|report| (report.read, report.written, report.rejected, report.keyless))
    };
    match (run(Keep::First), run(Keep::Last)) {
        (Ok(first), Ok(last)) => assert_eq!(first, last),
        (Err(Error::Input { .. } | Error::Io { .. } | Error::Usage(_)), Err(_)) => {}
        differing => panic!("{differing:?}"),
    }
}

/// Opens a store, and returns its keys unless it is refused.
pub fn store(folder: &Path) -> Option<Vec<u8>> {
    let mut options = SeenOptions::default();
    (options.mem, options.read_only) = (Size::MIN_CAP, true);
    let (store, mut keys) = (SeenSet::open_with(folder, options).ok()?, Vec::new());
    let exported = store.export(Output::writer(&mut keys), b'\n');
    let _ = (
        store.info(),
        store.contains("page 7"),
        store.contains(343u64),
    );
    // Damage to what only a look-up reads leaves the export whole.
    assert!(store.verify().is_err() || exported.is_ok());
    exported.ok().map(|()| keys)
}

/// A filter that opens must find what is then added to it.
pub fn filter(path: &Path, bytes: &[u8]) {
    fs::write(path, bytes).unwrap();
    for funnel in [None, Some(Funnel::Utf8)] {
        let mut options = BloomOptions::default();
        (options.mem, options.funnel) = (Size::MIN_CAP, funnel);
        let Ok(filter) = BloomFilter::open_with(path, options) else {
            continue;
        };
        let _ = filter.info();
        if filter.add("key").is_ok() {
            assert!(filter.contains("key").unwrap());
        }
    }
}
