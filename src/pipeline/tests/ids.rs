//! Sets of IDs against `BTreeSet`.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::{Random, Squeeze, file, squeezes};
use crate::testing::seeded;
use crate::{Format, Job, Occurring, Order, Output};

const FORMATS: [Format; 6] = [
    Format::U32,
    Format::I32,
    Format::U64,
    Format::I64,
    Format::Decimal,
    Format::Ipv4,
];

/// IDs in a few stretches, each of its own shape, wrapped into what `format` can hold.
fn ids(random: &mut Random, format: Format, anchors: [u64; 2], most: usize) -> Vec<i128> {
    let values = format.int_type().unwrap().values();
    let (mut ids, span) = (Vec::new(), values.end() - values.start() + 1);
    for _ in 0..random.below(4) {
        let (base, bits, shape) = (
            random.pick(&anchors),
            random.pick(&[0, 3, 9, 13, 16, 30, 64]),
            random.below(4),
        );
        for index in 0..random.below(most) as u64 {
            let noise = random.next().unbounded_shr(64 - bits);
            let offset = match shape {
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

fn encoded(ids: impl IntoIterator<Item = i128>, format: Format, big_endian: bool) -> Vec<u8> {
    let width = format.int_type().unwrap().width;
    let encode = |id: i128| match format {
        Format::Decimal => format!("{id}\n").into_bytes(),
        Format::Ipv4 => format!("{}\n", std::net::Ipv4Addr::from(id as u32)).into_bytes(),
        _ if big_endian => id.to_be_bytes()[16 - width..].into(),
        _ => id.to_le_bytes()[..width].into(),
    };
    ids.into_iter().flat_map(encode).collect()
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn sets_agree_with_a_tree(
        squeeze in squeezes(),
        seed: u64,
        format in prop::sample::select(&FORMATS[..]),
        big_endian: bool,
        anchor in prop_oneof![Just(0), Just(u64::MAX), any::<u64>()],
        (excepts, intersects) in prop_oneof![Just((0, 0)), (0..3usize, 0..3usize)],
    ) {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Random(seed));
        let (anchors, big_endian) = ([anchor, random.pick(&[anchor, seed])], big_endian && format.is_raw_int());
        let lists: Vec<_> = (0..2 + excepts + intersects).map(|_| ids(&mut random, format, anchors, 12_000)).collect();
        let files: Vec<_> = lists.iter().map(|ids| encoded(ids.iter().copied(), format, big_endian)).collect();
        let mut inputs = files.iter().enumerate().map(|(index, bytes)| squeeze.input(folder.path(), &index.to_string(), bytes));
        let mut output = Vec::new();
        let mut job = Job::new(inputs.by_ref().take(2), Output::writer(&mut output));
        job.except = inputs.by_ref().take(excepts).collect();
        job.intersect = inputs.collect();
        (job.options.format, job.options.big_endian) = (Some(format), big_endian);
        if seed.is_multiple_of(2) && let Some(known) = job.except.pop() {
            let mut earlier = Job::new([known], Output::Discard);
            job.seen = Some(folder.path().join("store"));
            (earlier.options, earlier.seen) = (job.options.clone(), job.seen.clone());
            squeeze.run(earlier).unwrap();
        }
        let report = squeeze.run(job).unwrap();

        let sets: Vec<BTreeSet<i128>> = lists.iter().map(|ids| ids.iter().copied().collect()).collect();
        let (excepted, intersected) = sets[2..].split_at(excepts);
        let is_kept = |id: &i128| !excepted.iter().any(|set| set.contains(id)) && intersected.iter().all(|set| set.contains(id));
        let expected: Vec<_> = sets[0].union(&sets[1]).copied().filter(is_kept).collect();
        prop_assert_eq!((report.read, report.written), ((lists[0].len() + lists[1].len()) as u64, expected.len() as u64));
        prop_assert!(output == encoded(expected, format, big_endian));
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn counts_agree_with_a_tree(
        squeeze in squeezes(),
        seed: u64,
        format in prop::sample::select(&FORMATS[..]),
        (occurring, min_count, most) in prop::sample::select(&[(Occurring::AtAll, 1, u64::MAX), (Occurring::Once, 1, 1), (Occurring::Repeatedly, 2, u64::MAX)][..]),
        order in prop::sample::select(&[Order::Sorted, Order::Sorted, Order::Input][..]),
    ) {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Random(seed));
        let ids = ids(&mut random, format, [0, seed], 40_000);
        let (bytes, mut output) = (encoded(ids.iter().copied(), format, false), Vec::new());
        let mut job = Job::new([squeeze.input(folder.path(), "ids", &bytes)], Output::writer(&mut output));
        let is_counted = matches!(format, Format::Decimal | Format::Ipv4);
        (job.options.format, job.options.order) = (Some(format), Some(order));
        (job.options.occurring, job.options.count) = (occurring, is_counted);
        let report = squeeze.run(job).unwrap();

        let mut counts = BTreeMap::<i128, (u64, usize)>::new();
        ids.iter().enumerate().for_each(|(at, &id)| counts.entry(id).or_insert((0, at)).0 += 1);
        let mut kept: Vec<_> = counts.into_iter().filter(|(_, (count, _))| (min_count..=most).contains(count)).collect();
        kept.sort_by_key(|&(_, (_, first))| (order == Order::Input).then_some(first));
        let line = |&(id, (count, _)): &(i128, (u64, usize))| {
            let count = if is_counted { format!("{count:7} ") } else { String::new() };
            [count.into_bytes(), encoded([id], format, false)].concat()
        };
        prop_assert_eq!(report.written, kept.len() as u64);
        prop_assert!(output == kept.iter().flat_map(line).collect::<Vec<_>>());
    }

    #[test]
    fn ids_convert_or_are_refused(
        squeeze in squeezes(),
        seed: u64,
        [from, to] in prop::array::uniform2(prop::sample::select(&FORMATS[..])),
        order in prop::sample::select(&[Order::Sorted, Order::Input][..]),
    ) {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Random(seed));
        let zero = from.int_type().unwrap().bias();
        let ids = ids(&mut random, from, [zero; 2], 2000);
        let (bytes, mut output) = (encoded(ids.iter().copied(), from, false), Vec::new());
        let mut job = Job::new([squeeze.input(folder.path(), "ids", &bytes)], Output::writer(&mut output));
        (job.options.format, job.options.output_format, job.options.order) = (Some(from), Some(to), Some(order));
        let outcome = squeeze.run(job);

        if let Some(misfit) = ids.iter().find(|id| !to.values().unwrap().contains(id)) {
            let message = outcome.unwrap_err().to_string();
            prop_assert!(["does not fit", "is no IPv4"].iter().any(|why| message.contains(&format!(": {misfit} {why}"))), "{}", message);
            return Ok(());
        }
        let mut seen = BTreeSet::new();
        let firsts: Vec<_> = ids.iter().copied().filter(|&id| seen.insert(id)).collect();
        outcome.unwrap();
        let expected = if order == Order::Input { firsts } else { Vec::from_iter(seen) };
        prop_assert!(output == encoded(expected, to, false));
    }

    #[test]
    fn the_roaring_crate_reads_what_we_write_and_we_what_it_writes(squeeze in squeezes(), seed: u64, is_wide: bool) {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Random(seed));
        let (raw, name) = if is_wide { (Format::U64, "roaring64") } else { (Format::U32, "roaring") };
        let ids: BTreeSet<_> = ids(&mut random, raw, [0, seed], 9000).into_iter().collect();
        let mut theirs = Vec::new();
        let wide: roaring::RoaringTreemap = ids.iter().map(|&id| id as u64).collect();
        let mut narrow: roaring::RoaringBitmap = ids.iter().map(|&id| id as u32).collect();
        narrow.optimize();
        if is_wide { wide.serialize_into(&mut theirs) } else { narrow.serialize_into(&mut theirs) }.unwrap();

        let mut ours = Vec::new();
        squeeze.run(Job::new([file(folder.path(), &format!("ids.{name}"), &theirs)], Output::writer(&mut ours))).unwrap();
        if is_wide {
            prop_assert!(roaring::RoaringTreemap::deserialize_from(&ours[..]).unwrap() == wide);
        } else {
            prop_assert!(roaring::RoaringBitmap::deserialize_from(&ours[..]).unwrap() == narrow);
            prop_assert_eq!(ours.len(), theirs.len());
        }
        let cut = file(folder.path(), &format!("cut.{name}"), &theirs[..random.below(theirs.len())]);
        prop_assert!(squeeze.run(Job::new([cut], Output::Discard)).unwrap_err().to_string().contains("cut short"));
    }
}

#[test]
fn temporary_space_is_bounded_by_the_slices_however_long_the_input() {
    let squeeze = Squeeze {
        threads: 2,
        fan_out: 16,
        chunk: 2000,
        queue_blocks: 0,
        is_piped: true,
    };
    let mut random = Random(1);
    let bytes = encoded(
        (0..400_000).map(|_| random.below(16 << 12) as i128),
        Format::U32,
        false,
    );
    let mut job = Job::new([squeeze.input("".as_ref(), "", &bytes)], Output::Discard);
    job.options.format = Some(Format::U32);
    let report = squeeze.run(job).unwrap();
    // Each partition has a block of slice, up to two of keys, and a spare slot for each.
    assert!(
        report.peak_temp_bytes <= 16 * 5 * super::BLOCK as u64,
        "{report:?}"
    );
    assert!(report.spill_bytes > 10 * report.peak_temp_bytes);
}
