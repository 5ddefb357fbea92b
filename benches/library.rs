//! Times the library's sets. `library WORK FILE…` prints `seconds N` for the part that is measured.

use std::time::Instant;

use extdedup::{BloomFilter, Result, SeenSet};

const KEYS: u64 = 50_000_000;

fn timed(work: impl FnOnce() -> Result<usize>) -> Result<()> {
    let began = Instant::now();
    let count = work()?;
    eprintln!("seconds {}", began.elapsed().as_secs_f64());
    println!("{count}");
    Ok(())
}

fn count(answers: Vec<bool>) -> usize {
    answers.into_iter().filter(|&answer| answer).count()
}

fn random_keys() -> Vec<u64> {
    (0..KEYS)
        .map(|key| rapidhash::v3::rapidhash_v3(&key.to_le_bytes()))
        .collect()
}

/// Known and unknown keys in no order.
fn half_known(keys: &[u64]) -> impl Iterator<Item = u64> {
    keys.iter().map(|key| key & !1)
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["add-each", store, keys] => {
            let (set, keys) = (
                SeenSet::open(store)?,
                std::fs::read_to_string(keys).expect("the keys can be read"),
            );
            timed(|| {
                let added = keys.lines().map(|key| set.add(key).map(usize::from)).sum();
                set.flush().and(added)
            })
        }
        ["add-many", store, keys] => {
            let (set, keys) = (
                SeenSet::open(store)?,
                std::fs::read_to_string(keys).expect("the keys can be read"),
            );
            let keys = Vec::from_iter(keys.lines());
            timed(|| {
                let added = set.add_many(keys)?;
                set.flush().map(|()| count(added))
            })
        }
        ["bloom", op, filter] => {
            let (filter, keys) = (
                BloomFilter::create(filter, KEYS, Default::default())?,
                random_keys(),
            );
            let add = || filter.add_many(&keys).map(count);
            if *op == "add" {
                timed(add)
            } else {
                add().and_then(|_| timed(|| filter.contains_many(half_known(&keys)).map(count)))
            }
        }
        ["fastbloom", op] => {
            let hasher = rapidhash::fast::RandomState::new();
            let (mut filter, keys) = (
                fastbloom::BloomFilter::with_false_pos(0.01)
                    .hasher(hasher)
                    .expected_items(KEYS as usize),
                random_keys(),
            );
            let mut add = || Ok(keys.iter().filter(|key| !filter.insert(key)).count());
            if *op == "add" {
                timed(add)
            } else {
                add().and_then(|_| {
                    timed(|| Ok(half_known(&keys).filter(|key| filter.contains(key)).count()))
                })
            }
        }
        _ => panic!("no such work"),
    }
}
