//! Sets of IDs against `BTreeSet`.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::select;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::tiny_plan::{BLOCK_LEN, TinyPlan, file, tiny_plans};
use crate::testing::{Random, seeded};
use crate::{Format, Job, Occurring, Order, Output};

const FORMATS: [Format; 6] = [
    Format::U32,
    Format::I32,
    Format::U64,
    Format::I64,
    Format::Decimal,
    Format::Ipv4,
];

/// A few runs of IDs, each with its own distribution around one of `bases`. They wrap around the
/// range of `format`.
fn random_ids(random: &mut Random, format: Format, bases: [u64; 2], max_len: usize) -> Vec<i128> {
    let values = format.int_type().unwrap().values();
    let span = values.end() - values.start() + 1;
    let mut ids = Vec::new();
    for _ in 0..random.below(4) {
        let base = random.pick(&bases);
        let bits = random.pick(&[0, 3, 9, 13, 16, 30, 64]);
        let distribution = random.below(4);
        for index in 0..random.below(max_len) as u64 {
            let noise = random.next().unbounded_shr(64 - bits);
            let offset = match distribution {
                0 => noise,
                1 => (index / 2) << (bits / 2),
                2 => noise >> random.below(64),
                _ => random.pick(&[noise, noise, noise.wrapping_neg(), 0]),
            };
            ids.push(values.start() + i128::from(base.wrapping_add(offset)) % span);
        }
    }
    ids
}

fn encoded(ids: &[i128], format: Format, big_endian: bool) -> Vec<u8> {
    let width = format.int_type().unwrap().width;
    let encode = |&id: &i128| match format {
        Format::Decimal => format!("{id}\n").into_bytes(),
        Format::Ipv4 => format!("{}\n", std::net::Ipv4Addr::from(id as u32)).into_bytes(),
        _ if big_endian => id.to_be_bytes()[16 - width..].into(),
        _ => id.to_le_bytes()[..width].into(),
    };
    ids.iter().flat_map(encode).collect()
}

/// The distinct IDs, in the order of their first occurrences or sorted.
fn distinct(ids: &[i128], order: Order) -> Vec<i128> {
    let mut seen = BTreeSet::new();
    let firsts = Vec::from_iter(ids.iter().copied().filter(|&id| seen.insert(id)));
    match order {
        Order::Input => firsts,
        Order::Sorted => Vec::from_iter(seen),
    }
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn sets_agree_with_a_tree(
        plan in tiny_plans(),
        seed: u64,
        format in select(&FORMATS[..]),
        big_endian: bool,
        base in prop_oneof![Just(0), Just(u64::MAX), any::<u64>()],
        (excepts, intersects) in prop_oneof![Just((0, 0)), (0..3usize, 0..3usize)],
    ) {
        let folder = tempfile::tempdir().unwrap();
        let mut random = Random(seed);
        let bases = [base, random.pick(&[base, seed])];
        let big_endian = big_endian && format.is_raw_int();
        // Two inputs, then the files to except, then those to intersect.
        let lists: Vec<_> = (0..2 + excepts + intersects)
            .map(|_| random_ids(&mut random, format, bases, 12_000))
            .collect();
        let contents = Vec::from_iter(lists.iter().map(|ids| encoded(ids, format, big_endian)));

        let mut output = Vec::new();
        let mut inputs = plan.inputs(folder.path(), &contents);
        let mut job = Job::new(inputs.by_ref().take(2), Output::writer(&mut output));
        job.except = inputs.by_ref().take(excepts).collect();
        job.intersect = inputs.collect();
        job.options.format = Some(format);
        job.options.big_endian = big_endian;
        // In half of the cases, a store takes the place of a file to except.
        if seed.is_multiple_of(2) && let Some(known) = job.except.pop() {
            job.seen = Some(folder.path().join("store"));
            let mut earlier = Job::new([known], Output::Discard);
            earlier.options = job.options.clone();
            earlier.seen = job.seen.clone();
            plan.run(earlier).unwrap();
        }
        let report = plan.run(job).unwrap();

        let read = lists[..2].concat();
        let sides = Vec::from_iter(lists[2..].iter().map(BTreeSet::from_iter));
        let (excepted, intersected) = sides.split_at(excepts);
        let mut expected = distinct(&read, Order::Sorted);
        expected.retain(|id| !excepted.iter().any(|set| set.contains(id)));
        expected.retain(|id| intersected.iter().all(|set| set.contains(id)));
        prop_assert_eq!(report.read, read.len() as u64);
        prop_assert_eq!(report.written, expected.len() as u64);
        prop_assert!(output == encoded(&expected, format, big_endian));
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn counts_agree_with_a_tree(
        plan in tiny_plans(),
        seed: u64,
        format in select(&FORMATS[..]),
        (occurring, kept_counts) in select(vec![
            (Occurring::AtAll, 1..=u64::MAX),
            (Occurring::Once, 1..=1),
            (Occurring::Repeatedly, 2..=u64::MAX),
        ]),
        order in select(vec![Order::Sorted, Order::Sorted, Order::Input]),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let ids = random_ids(&mut Random(seed), format, [0, seed], 40_000);
        let bytes = encoded(&ids, format, false);
        let input = plan.input(folder.path(), "ids", &bytes);
        let writes_counts = matches!(format, Format::Decimal | Format::Ipv4);
        let mut output = Vec::new();
        let mut job = Job::new([input], Output::writer(&mut output));
        job.options.format = Some(format);
        job.options.order = Some(order);
        job.options.occurring = occurring;
        job.options.count = writes_counts;
        let report = plan.run(job).unwrap();

        let mut counts = BTreeMap::<i128, u64>::new();
        for &id in &ids {
            *counts.entry(id).or_default() += 1;
        }
        let mut kept = distinct(&ids, order);
        kept.retain(|id| kept_counts.contains(&counts[id]));
        let mut expected = Vec::new();
        for &id in &kept {
            if writes_counts {
                expected.extend(format!("{:7} ", counts[&id]).bytes());
            }
            expected.extend(encoded(&[id], format, false));
        }
        prop_assert_eq!(report.written, kept.len() as u64);
        prop_assert!(output == expected);
    }

    #[test]
    fn ids_convert_or_are_refused(
        plan in tiny_plans(),
        seed: u64,
        from in select(&FORMATS[..]),
        to in select(&FORMATS[..]),
        order in select(vec![Order::Sorted, Order::Input]),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let zero = from.int_type().unwrap().bias();
        let ids = random_ids(&mut Random(seed), from, [zero; 2], 2000);
        let bytes = encoded(&ids, from, false);
        let input = plan.input(folder.path(), "ids", &bytes);
        let mut output = Vec::new();
        let mut job = Job::new([input], Output::writer(&mut output));
        job.options.format = Some(from);
        job.options.output_format = Some(to);
        job.options.order = Some(order);
        let outcome = plan.run(job);

        if let Some(out_of_range) = ids.iter().find(|id| !to.values().unwrap().contains(id)) {
            let message = outcome.unwrap_err().to_string();
            let says = |problem| message.contains(&format!(": {out_of_range} {problem}"));
            prop_assert!(says("does not fit") || says("is no IPv4"), "{}", message);
        } else {
            outcome.unwrap();
            prop_assert!(output == encoded(&distinct(&ids, order), to, false));
        }
    }

    #[test]
    fn bitmaps_go_to_and_from_the_roaring_crate(plan in tiny_plans(), seed: u64, is_wide: bool) {
        let folder = tempfile::tempdir().unwrap();
        let mut random = Random(seed);
        let raw_format = if is_wide { Format::U64 } else { Format::U32 };
        let name = if is_wide { "ids.roaring64" } else { "ids.roaring" };
        let ids = random_ids(&mut random, raw_format, [0, seed], 9000);
        let ids = distinct(&ids, Order::Sorted);
        let wide: RoaringTreemap = ids.iter().map(|&id| id as u64).collect();
        let mut narrow: RoaringBitmap = ids.iter().map(|&id| id as u32).collect();
        narrow.optimize();
        let mut theirs = Vec::new();
        if is_wide {
            wide.serialize_into(&mut theirs).unwrap();
        } else {
            narrow.serialize_into(&mut theirs).unwrap();
        }

        let mut ours = Vec::new();
        let input = file(folder.path(), name, &theirs);
        plan.run(Job::new([input], Output::writer(&mut ours))).unwrap();
        if is_wide {
            prop_assert!(RoaringTreemap::deserialize_from(&ours[..]).unwrap() == wide);
        } else {
            prop_assert!(RoaringBitmap::deserialize_from(&ours[..]).unwrap() == narrow);
            prop_assert_eq!(ours.len(), theirs.len());
        }

        let truncated = file(folder.path(), name, &theirs[..random.below(theirs.len())]);
        let error = plan.run(Job::new([truncated], Output::Discard)).unwrap_err();
        prop_assert!(error.to_string().contains("cut short"));
    }
}

#[test]
fn temporary_space_is_bounded_by_the_slices_however_long_the_input() {
    let plan = TinyPlan {
        threads: 2,
        fan_out: 16,
        chunk_len: 2000,
        queue_blocks: 0,
        is_piped: true,
    };
    let mut random = Random(1);
    let ids = Vec::from_iter((0..400_000).map(|_| random.below(16 << 12) as i128));
    let bytes = encoded(&ids, Format::U32, false);
    let mut job = Job::new([plan.input("".as_ref(), "", &bytes)], Output::Discard);
    job.options.format = Some(Format::U32);
    let report = plan.run(job).unwrap();
    // A partition has one block for its bitmap slice, up to two of keys, and a spare of each kind.
    assert!(
        report.peak_temp_bytes <= 16 * 5 * BLOCK_LEN as u64,
        "{report:?}"
    );
    assert!(report.spill_bytes > 10 * report.peak_temp_bytes);
}
