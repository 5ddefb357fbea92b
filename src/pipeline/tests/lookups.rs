//! Jobs with a store or a filter: changed fields, and where a refused key is said to be.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;

use super::tiny_plan::{TinyPlan, file, tiny_plans};
use crate::testing::{Random, seeded};
use crate::{
    BloomFilter, BloomKind, BloomOptions, Error, Format, Funnel, Job, Keep, Order, Output, Recall,
    Size,
};

/// A CSV row. Its serial number shows which of the rows with one URL was written.
struct PageRow {
    url: usize,
    body: usize,
    serial: usize,
}

fn pages_csv<'a>(rows: impl IntoIterator<Item = &'a PageRow>) -> Vec<u8> {
    let mut text = String::from("url,body,serial\n");
    for PageRow { url, body, serial } in rows {
        text += &format!("page-{url:05},text {body},{serial}\n");
    }
    text.into()
}

/// Checks three runs on one store, each with URLs repeated in two inputs. Returns the spill size.
fn check_changed(plan: TinyPlan, keep: Keep, order: Order, urls: usize, seed: u64) -> u64 {
    let temp = tempfile::tempdir().unwrap();
    let folder = temp.path();
    let mut random = Random(seed);
    let mut stored_bodies = BTreeMap::new();
    let mut spill_bytes = 0;
    for run in 0..3 {
        let rows = Vec::from_iter((0..1500).map(|serial| PageRow {
            url: random.below(urls),
            body: random.below(3),
            serial,
        }));
        let (first, second) = rows.split_at(random.below(rows.len()));
        let contents = [pages_csv(first), pages_csv(second)];
        // With a file as the output, a pipe is not taken in rounds that depend on timing.
        let output = folder.join(format!("output-{run}"));
        let mut job = Job::new(plan.inputs(folder, &contents), &output);
        job.seen = Some(folder.join("store"));
        job.options.format = Some(Format::Csv);
        job.options.keys = vec!["url".into()];
        job.options.changed = Some("body".into());
        job.options.keep = keep;
        job.options.order = Some(order);
        spill_bytes += plan.run(job).unwrap().spill_bytes;

        // A run compares one row for each URL with the store.
        let mut candidates = BTreeMap::new();
        for row in &rows {
            if keep == Keep::Last || !candidates.contains_key(&row.url) {
                candidates.insert(row.url, row);
            }
        }
        let mut expected = Vec::from_iter(candidates.into_values());
        expected.retain(|row| stored_bodies.insert(row.url, row.body) != Some(row.body));
        if order == Order::Input {
            expected.sort_by_key(|row| row.serial);
        }
        assert!(
            fs::read(output).unwrap() == pages_csv(expected),
            "run {run}"
        );
    }
    spill_bytes
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn changed_fields_agree_with_a_map(
        plan in tiny_plans(),
        keep in select(vec![Keep::First, Keep::Last]),
        order in select(vec![Order::Input, Order::Sorted]),
        urls in select(vec![3, 400, 5000]),
        seed: u64,
    ) {
        check_changed(plan, keep, order, urls, seed);
    }
}

#[test]
fn the_kept_row_decides_what_has_changed_whether_or_not_the_job_spills() {
    for keep in [Keep::First, Keep::Last] {
        for queue_blocks in [0, 10_000] {
            let plan = TinyPlan {
                threads: 2,
                fan_out: 4,
                chunk_len: 2000,
                queue_blocks,
                is_piped: false,
            };
            let spill_bytes = check_changed(plan, keep, Order::Input, 700, 1);
            assert_eq!(spill_bytes > 0, queue_blocks == 0);
        }
    }
}

/// A job on three tables, of which the second has `key` on line 40,002. Every other row takes two
/// lines, so that neither a row's number nor a count over all inputs gives that line.
fn job_with_key(folder: &Path, key: &str, keep: Keep, order: Order) -> Job<'static> {
    let rows = String::from_iter((0..20_000).map(|id| format!("{id},\"two\nlines\"\n")));
    let inputs = [
        ("first.csv", format!("id,note\n{rows}")),
        ("second.csv", format!("id,note\n{rows}{key},x\n{rows}")),
        ("third.csv", format!("id,note\n{rows}")),
    ];
    let inputs = inputs.map(|(name, text)| file(folder, name, text.as_bytes()));
    let mut job = Job::new(inputs, Output::Discard);
    job.options.mem = Size::mib(20);
    job.options.keys = vec!["id".into()];
    job.options.keep = keep;
    job.options.order = Some(order);
    job
}

/// Each takes another path to the look-up.
const LOOKUP_MODES: [(Recall, Keep, Order); 5] = [
    (Recall::New, Keep::First, Order::Input),
    (Recall::New, Keep::Last, Order::Input),
    (Recall::New, Keep::First, Order::Sorted),
    (Recall::Known, Keep::First, Order::Input),
    (Recall::Add, Keep::First, Order::Input),
];

#[test]
fn a_key_too_long_for_a_store_is_reported_with_its_file_and_line() {
    let temp = tempfile::tempdir().unwrap();
    for mode @ (recall, keep, order) in LOOKUP_MODES {
        let run = |key: &str| {
            let mut job = job_with_key(temp.path(), key, keep, order);
            job.seen = Some(temp.path().join("store"));
            job.options.recall = recall;
            job.run()
        };
        run("short").unwrap();
        let error = run(&"long".repeat(25_000)).unwrap_err();
        assert!(matches!(error, Error::Memory { .. }), "{mode:?}: {error}");
        assert!(
            error.to_string().contains("second.csv:40002"),
            "{mode:?}: {error}"
        );
    }
}

#[test]
fn a_key_that_a_funnel_refuses_in_a_sliced_filter_is_reported_with_its_file_and_line() {
    let temp = tempfile::tempdir().unwrap();
    let filter = temp.path().join("filter");
    let options = BloomOptions {
        kind: BloomKind::Guava,
        ..BloomOptions::default()
    };
    BloomFilter::create(&filter, 20_000_000, options).unwrap();
    for mode @ (recall, keep, order) in LOOKUP_MODES {
        let run = |key: &str| {
            let mut job = job_with_key(temp.path(), key, keep, order);
            job.bloom = Some(filter.clone());
            job.options.funnel = Some(Funnel::Long);
            job.options.recall = recall;
            job.run()
        };
        let strategy = run("-7").unwrap().strategy;
        assert!(strategy.contains("in slices"), "{mode:?}: {strategy}");
        let error = run("seven").unwrap_err();
        assert!(matches!(error, Error::Input { .. }), "{mode:?}: {error}");
        assert!(
            error.to_string().contains("second.csv:40002"),
            "{mode:?}: {error}"
        );
    }
}
