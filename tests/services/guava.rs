//! The real Guava reads our filters, and writes the same bytes for the same keys.

use std::fs;
use std::process::Command;

use crate::Folder;

/// Each is `CAPACITY@ERROR_RATE`.
const SIZES: [&str; 6] = [
    "1@0.5",
    "1@0.03",
    "10@0.01",
    "1000@1e-12",
    "77777@0.011",
    "1000000@0.3",
];

fn key(funnel: &str, number: i64) -> String {
    match funnel {
        "int" => format!("{}\n", (number * 1_000_003) as i32),
        "long" => format!("{}\n", number.wrapping_mul(0x1234_5678_9ABC_DEF1)),
        _ => format!(
            "{}{number}\n",
            [
                "",
                "é",
                "张三😀",
                "a text of more than two blocks of the hash "
            ][number as usize % 4]
        ),
    }
}

#[test]
fn guava_writes_the_bytes_that_we_do_and_gives_our_answers() {
    let folder = Folder::new();
    let cases = ["utf8", "utf16", "int", "long"]
        .into_iter()
        .flat_map(|funnel| [(funnel, 0), (funnel, 1)]);
    for (funnel, strategy) in cases.clone() {
        for (list, count) in [("added", 3000), ("asked", 30_000)] {
            fs::write(
                folder.path(&format!("{funnel}.{list}")),
                String::from_iter((0..count).map(|number| key(funnel, number))),
            )
            .unwrap();
        }
        // The first byte of a file names Guava's hashing strategy.
        let ours = format!("ours-{funnel}{strategy}");
        folder
            .run(&format!(
                "bloom create {ours} --kind guava --capacity 3000 --error-rate 0.02"
            ))
            .bytes();
        fs::write(
            folder.path(&ours),
            [&[strategy], &folder.bytes(&ours)[1..]].concat(),
        )
        .unwrap();
        folder
            .run(&format!(
                "bloom add {ours} {funnel}.added --funnel {funnel}"
            ))
            .bytes();
    }
    let program = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/services/GuavaReference.java"
    );
    let mut java = Command::new("java");
    assert!(
        java.args(["-cp", "/usr/share/java/guava.jar", program])
            .args(SIZES)
            .current_dir(folder.0.path())
            .status()
            .unwrap()
            .success()
    );

    for (funnel, strategy) in cases {
        let theirs = format!("theirs-{funnel}{strategy}");
        assert!(
            folder.bytes(&theirs) == folder.bytes(&format!("ours-{funnel}{strategy}")),
            "{theirs}"
        );
        let passed = folder
            .run(&format!(
                "bloom check {theirs} {funnel}.asked --funnel {funnel}"
            ))
            .text();
        assert!(
            passed == folder.text(&format!("passed-{funnel}{strategy}"))
                && passed.lines().count() > 3300
        );
    }
    for size in SIZES {
        folder
            .run(&format!(
                "bloom create {size} --kind guava --capacity {}",
                size.replace('@', " --error-rate ")
            ))
            .bytes();
        assert!(
            folder.bytes(size) == folder.bytes(&format!("theirs-{size}")),
            "{size}"
        );
    }
}
