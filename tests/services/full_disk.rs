//! A real file system that fills up at each stage of a job. It is mounted in a namespace of the
//! test's own, which needs Linux.

use std::collections::BTreeSet;

use crate::Folder;
use crate::common::manual::{furnished, shell};

/// Runs `job` in a file system with so much room beyond the old output and what `before` makes.
/// Returns its message, and leaves a copy of that file system in `after`.
fn run_with_room(folder: &Folder, before: &str, job: &str, kibibytes: u64) -> String {
    let script = format!(
        "mount -t tmpfs none dir; cd dir; echo old >out; {before}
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

fn rooms() -> impl Iterator<Item = u64> {
    std::iter::successors(Some(0), |room| Some(room * 5 / 4 + 1500)).take(25)
}

#[test]
fn the_old_output_stays_and_nothing_is_left() {
    let folder = furnished();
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
        let (expected, mut causes) = (folder.run(job).bytes(), BTreeSet::new());
        for room in rooms() {
            let message = run_with_room(&folder, "", &format!("../{job} -o out"), room);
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
    let folder = furnished();
    shell(&folder, "extdedup generate --count 150k -o a.txt");
    for (kind, before) in [
        ("seen", "extdedup seen add -q known ../today.txt"),
        (
            "bloom",
            "extdedup bloom create known --capacity 1000 --error-rate 1e-9",
        ),
    ] {
        let outcomes = rooms().map(|room| {
            let message = run_with_room(
                &folder,
                before,
                &format!("../a.txt --{kind} known --force -o out"),
                room,
            );
            assert!(
                message.is_empty() || message.contains("No space") || message.contains("free"),
                "{message}"
            );
            let rest = folder.run(&format!("a.txt --{kind} after/known")).text();
            let found = folder
                .pipe("a.txt --except after/out --except -", rest)
                .text();
            assert_eq!(found, "", "{kind} with {room} KiB");
            message
        });
        assert!(outcomes.take_while(|message| !message.is_empty()).count() > 3);
    }
}
