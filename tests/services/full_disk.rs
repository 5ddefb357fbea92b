//! A real file system that fills up at each stage of a job. It is mounted in a private mount
//! namespace, which needs Linux.

use std::collections::BTreeSet;

use crate::Folder;
use crate::common::manual::{example_folder, shell};

/// Runs `job` in a file system that has the old output, the files that `setup` makes, and
/// `kibibytes` free. Returns the job's error message, and copies the file system to `after`.
fn run_with_free_space(folder: &Folder, setup: &str, job: &str, kibibytes: u64) -> String {
    let script = format!(
        "mount -t tmpfs none dir; cd dir; echo old >out; {setup}
        used=$(df -k --output=used . | sed 1d)
        mount -o remount,size=$((used + {kibibytes}))k .
        extdedup -q -S 24M -T . {job} 2>&1 || [ $? = 1 ]
        [ $(du -sk . | cut -f1) = $(df -k --output=used . | sed 1d) ]
        rm -rf ../after; cp -r . ../after"
    );
    std::fs::write(folder.path("script"), script).unwrap();
    String::from_utf8(shell(
        folder,
        "unshare --map-root-user --mount bash -e script",
    ))
    .unwrap()
}

fn growing_sizes() -> impl Iterator<Item = u64> {
    std::iter::successors(Some(0), |free_kib| Some(free_kib * 5 / 4 + 1500)).take(25)
}

#[test]
fn the_old_output_stays_and_nothing_is_left() {
    let folder = example_folder();
    shell(
        &folder,
        "for name in a.txt a.csv; do extdedup generate --count 300k -o $name; done",
    );
    shell(&folder, "extdedup generate --count 3M -o a.u64");
    for job in [
        "a.u64",
        "a.u64 --output-format roaring64",
        "a.txt",
        "a.csv -k url -c --order sorted",
    ] {
        let expected = folder.run(job).bytes();
        // Both a spill and the output must have run out of space.
        let mut causes = BTreeSet::new();
        for free_kib in growing_sizes() {
            let message = run_with_free_space(&folder, "", &format!("../{job} -o out"), free_kib);
            assert_eq!(shell(&folder, "ls -A after"), b"out\n");
            if message.is_empty() {
                break;
            }
            assert!(message.contains("No space left"), "{message}");
            assert_eq!(folder.text("after/out"), "old\n");
            causes.insert(message.contains("cannot spill"));
        }
        assert!(
            folder.bytes("after/out") == expected && causes.len() == 2,
            "{job}: {causes:?}"
        );
    }
}

#[test]
fn a_store_or_a_filter_remembers_no_key_that_is_not_in_the_output() {
    let folder = example_folder();
    shell(&folder, "extdedup generate --count 150k -o a.txt");
    for (kind, setup) in [
        ("seen", "extdedup seen add -q known ../today.txt"),
        (
            "bloom",
            "extdedup bloom create known --capacity 1000 --error-rate 1e-9",
        ),
    ] {
        let outcomes = growing_sizes().map(|free_kib| {
            let message = run_with_free_space(
                &folder,
                setup,
                &format!("../a.txt --{kind} known --force -o out"),
                free_kib,
            );
            assert!(
                message.is_empty() || message.contains("No space") || message.contains("free"),
                "{message}"
            );
            let still_new = folder.run(&format!("a.txt --{kind} after/known")).text();
            let lost = folder
                .pipe("a.txt --except after/out --except -", still_new)
                .text();
            assert_eq!(lost, "", "{kind} with {free_kib} KiB");
            message
        });
        assert!(outcomes.take_while(|message| !message.is_empty()).count() > 3);
    }
}
