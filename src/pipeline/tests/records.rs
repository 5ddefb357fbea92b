//! Random combinations of every option, on every record format, against the naive model.

use std::collections::BTreeSet;
use std::fs;

use proptest::prelude::*;
use proptest::sample::select;

use super::record_model::{ModelRecord, RecordModel};
use super::tiny_plan::{TinyPlan, file, tiny_plans};
use crate::testing::{Random, seeded};
use crate::{Format, Input, Job, Keep, Keyless, Occurring, Order, Output, Recall, SpecialChar};

const FORMATS: [Format; 7] = [
    Format::Lines,
    Format::Csv,
    Format::Tsv,
    Format::Jsonl,
    Format::Json,
    Format::Decimal,
    Format::Bytes(6),
];

fn seldom() -> impl Strategy<Value = bool> {
    prop::bool::weighted(0.3)
}

prop_compose! {
    fn models()(
        format in select(&FORMATS[..]),
        key_fields in select(vec![&[][..], &[0], &[1, 0]]),
        ignore_case in seldom(),
        trim in seldom(),
        keyless in select(vec![Keyless::Keep, Keyless::Drop]),
        order in select(vec![Order::Input, Order::Sorted]),
        keep in select(vec![Keep::First, Keep::First, Keep::Last]),
        occurring in prop_oneof![
            2 => Just(Occurring::AtAll),
            1 => Just(Occurring::Once),
            1 => Just(Occurring::Repeatedly),
        ],
        count in seldom(),
        excepts in select(vec![0, 0, 1, 2]),
        intersects in select(vec![0, 0, 0, 1, 2]),
        has_append_to in seldom(),
        has_store in any::<bool>(),
        has_dropped in seldom(),
        has_rejects in seldom(),
    ) -> RecordModel {
        let has_fields = format.is_text() && !format.holds_ids();
        let is_json = matches!(format, Format::Json | Format::Jsonl);
        let compares_whole_json = is_json && key_fields.is_empty();
        RecordModel {
            format,
            key_fields: if has_fields { key_fields } else { &[] },
            ignore_case: ignore_case && has_fields,
            trim: trim && has_fields && !compares_whole_json,
            keyless,
            order,
            keep,
            occurring,
            count: count && format.is_text(),
            inputs: 2,
            excepts,
            intersects,
            has_append_to: has_append_to && format != Format::Json,
            has_store: has_store && excepts > 0,
            has_dropped,
            has_rejects: has_rejects && (is_json || format == Format::Decimal),
        }
    }
}

fn distinct_counts() -> impl Strategy<Value = usize> {
    select(vec![2, 60, 600, 100_000])
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn every_combination_of_options_agrees_with_the_model(
        plan in tiny_plans(),
        model in models(),
        seed: u64,
        distinct in distinct_counts(),
    ) {
        check(plan, &model, seed, distinct);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    /// Keeping the last record needs a second pass, which finds each by its input and its row.
    #[test]
    fn a_second_pass_over_many_inputs_agrees_with_the_model(
        plan in tiny_plans(),
        model in models(),
        inputs in 3..10usize,
        seed: u64,
        distinct in distinct_counts(),
    ) {
        check(plan, &RecordModel { inputs, keep: Keep::Last, ..model }, seed, distinct);
    }
}

fn check(plan: TinyPlan, model: &RecordModel, seed: u64, distinct: usize) {
    let temp = tempfile::tempdir().unwrap();
    let folder = temp.path();
    let random = &mut Random(seed);
    let mains: Vec<_> = (0..model.inputs)
        .map(|_| model.records(random, distinct, model.has_rejects))
        .collect();
    // The files to intersect, then those to except, then the one to append to.
    let side_count = model.intersects + model.excepts + usize::from(model.has_append_to);
    let sides: Vec<_> = (0..side_count)
        .map(|_| model.records(random, distinct, false))
        .collect();
    let contents: Vec<_> = mains
        .iter()
        .chain(&sides)
        .map(|records| model.input_bytes(records, random))
        .collect();

    let old_list = &contents[contents.len() - 1][..];

    let mut key_options = model.key_options();
    // The model never quotes TSV. But how much of a live pipe shows that depends on timing, and
    // rows are quoted when they are appended to a file that does not show it.
    let hides_quoting = plan.is_piped || (model.has_append_to && !old_list.contains(&b'"'));
    if model.format == Format::Tsv && hides_quoting {
        key_options.quote = SpecialChar::None;
    }
    let run_on_store = |input: Input<'_>, recall| {
        let mut job = Job::new([input], Output::Discard);
        job.seen = Some(folder.join("store"));
        job.options = key_options.clone();
        job.options.recall = recall;
        plan.run(job).unwrap()
    };

    let mut output = Vec::new();
    let mut dropped = Vec::new();
    let mut rejected = Vec::new();
    let mut inputs = plan.inputs(folder, &contents);
    let mut job = Job::new(
        inputs.by_ref().take(model.inputs),
        Output::writer(&mut output),
    );
    job.intersect = inputs.by_ref().take(model.intersects).collect();
    job.except = inputs.take(model.excepts).collect();
    job.dropped = model.has_dropped.then(|| Output::writer(&mut dropped));
    job.rejects = model.has_rejects.then(|| Output::writer(&mut rejected));
    job.options = key_options.clone();
    job.options.keep = model.keep;
    job.options.occurring = model.occurring;
    job.options.count = model.count;
    let list_path = folder.join("list");

    if model.has_append_to {
        fs::write(&list_path, old_list).unwrap();
        job.append_to = Some(list_path.clone());
    }
    if model.has_store {
        run_on_store(job.except.remove(0), Recall::Add);
        job.seen = Some(folder.join("store"));
    }
    let report = plan.run(job).unwrap();

    let (malformed, records): (Vec<_>, Vec<_>) = mains
        .iter()
        .flatten()
        .partition(|record| record.is_malformed);
    let selected = model.select(&records, &sides);
    let kept = || selected.keys().map(|&index| records[index]);

    let counts = selected.values().map(|&count| model.count.then_some(count));
    let mut expected = Vec::from_iter(kept().zip(counts));
    if model.order == Order::Sorted {
        expected.sort_by_key(|(record, _)| &record.key);
    }
    assert!(output == model.output_bytes(model.header(model.count), expected));

    let keyless = records.iter().filter(|record| record.key.is_none());
    assert_eq!(report.read as usize, records.len() + malformed.len());
    assert_eq!(report.written as usize, selected.len());
    assert_eq!(report.dropped as usize, records.len() - selected.len());
    assert_eq!(report.rejected as usize, malformed.len());
    assert_eq!(report.keyless as usize, keyless.count());

    let as_line = |record: &ModelRecord| match record.end {
        "" => format!("{}\n", record.text),
        end => format!("{}{end}", record.text),
    };
    assert!(rejected == String::from_iter(malformed.into_iter().map(as_line)).as_bytes());

    if model.has_dropped {
        let others = (0..records.len()).filter(|index| !selected.contains_key(index));
        let others = others.map(|index| (records[index], None));
        assert!(dropped == model.output_bytes(model.header(false), others));
    }
    if model.has_append_to {
        let keyed = kept().filter(|record| record.key.is_some());
        let added = model.output_bytes("", keyed.map(|record| (record, None)));
        assert!(fs::read(list_path).unwrap() == [old_list, &added].concat());
    }
    if model.has_store {
        let stored: BTreeSet<_> = sides[model.intersects]
            .iter()
            .chain(kept())
            .flat_map(|record| &record.key)
            .collect();
        let mut queries = [&sides[side_count - 1][..], &mains[1]].concat();
        queries.retain(|record| !record.is_malformed);
        let mut known = Vec::from_iter(queries.iter().flat_map(|record| &record.key));
        known.retain(|key| stored.contains(key));
        if model.order == Order::Sorted {
            known.sort();
            known.dedup();
        }
        let input = file(folder, "queries", &model.input_bytes(&queries, random));
        assert_eq!(
            run_on_store(input, Recall::Known).written as usize,
            known.len()
        );
    }
}
