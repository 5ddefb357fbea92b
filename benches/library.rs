//! Times the library's sets. `library WORK FILE…` prints `seconds N` for the part that is measured.

use std::time::Instant;

use extdedup::{Result, SeenSet};

fn timed(work: impl FnOnce() -> Result<usize>) -> Result<()> {
    let began = Instant::now();
    let count = work()?;
    eprintln!("seconds {}", began.elapsed().as_secs_f64());
    println!("{count}");
    Ok(())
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
                set.flush().map(|()| added.into_iter().filter(|&is_new| is_new).count())
            })
        }
        _ => panic!("no such work"),
    }
}
