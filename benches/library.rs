//! Times `SeenSet` and `BloomFilter`. `library WORKLOAD FILE…` prints `seconds N` and a count.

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
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["add-each", store, file] => {
            let set = SeenSet::open(store)?;
            let text = std::fs::read_to_string(file).expect("the keys can be read");
            timed(|| {
                let mut added = 0;
                for key in text.lines() {
                    added += usize::from(set.add(key)?);
                }
                set.flush()?;
                Ok(added)
            })
        }
        ["add-many", store, file] => {
            let set = SeenSet::open(store)?;
            let text = std::fs::read_to_string(file).expect("the keys can be read");
            let keys = Vec::from_iter(text.lines());
            timed(|| {
                let added = set.add_many(keys)?;
                set.flush()?;
                Ok(count(added))
            })
        }
        ["bloom", operation, path] => {
            let filter = BloomFilter::create(path, KEYS, Default::default())?;
            let keys = random_keys();
            let add = || filter.add_many(&keys).map(count);
            if operation == "add" {
                return timed(add);
            }
            add()?;
            timed(|| filter.contains_many(half_known(&keys)).map(count))
        }
        ["fastbloom", operation] => {
            let mut filter = fastbloom::BloomFilter::with_false_pos(0.01)
                .hasher(rapidhash::fast::RandomState::new())
                .expected_items(KEYS as usize);
            let keys = random_keys();
            let mut add = || Ok(keys.iter().filter(|key| !filter.insert(key)).count());
            if operation == "add" {
                return timed(add);
            }
            add()?;
            timed(|| Ok(half_known(&keys).filter(|key| filter.contains(key)).count()))
        }
        _ => panic!("no such workload"),
    }
}
