//! `--bloom` and `bloom …` on a file.

use std::fs;
use std::io::{Read, Write};
use std::time::Duration;

use crate::common::manual::shell;
use crate::{Folder, Live, lines, u32s};

#[test]
fn every_format_and_key_option_works_with_a_filter() {
    let folder = Folder::new()
        .with("a.csv", "id,mail\n1,A@x.org\n2,\n3,b@x.org\n4,a@X.org\n")
        .with("a.bin", u32s([7, 5, 7]));
    folder
        .run("bloom create f --capacity 1k --error-rate 1e-6")
        .bytes();
    let first = folder.run("a.csv -k mail -i --bloom f --progress always");
    assert!(first.stderr.contains("about 0 new records"));
    assert_eq!(first.text(), "id,mail\n1,A@x.org\n2,\n3,b@x.org\n");
    assert_eq!(
        folder.run("bloom check f a.csv -k mail -i -v").text(),
        "id,mail\n2,\n"
    );
    assert_eq!(
        folder
            .pipe("bloom check f -i", "B@x.org\nc\nb@x.org\n")
            .text(),
        "B@x.org\nb@x.org\n"
    );
    folder
        .pipe("bloom add f", "c\n")
        .fails(1, &["made with -i"]);

    folder.run("bloom create ids --capacity 1k").bytes();
    assert_eq!(
        folder.run("a.bin --bloom ids --dry-run").bytes(),
        u32s([5, 7])
    );
    assert_eq!(
        folder
            .run("a.bin --bloom ids -c --output-format decimal")
            .text(),
        "      1 5\n      2 7\n"
    );
    folder
        .pipe("bloom add ids --format ipv4", "10.0.0.1\n")
        .bytes();
    assert_eq!(
        folder
            .pipe("bloom check ids", "7\n8\n10.0.0.1\n167772161\n")
            .text(),
        "7\n10.0.0.1\n"
    );
    assert_eq!(folder.run("bloom check ids a.bin").bytes(), u32s([7, 5, 7]));
}

#[test]
fn mistakes_are_refused_before_anything_changes() {
    let folder = Folder::new().with("a.txt", "a\n");
    folder.run("bloom create f --capacity 100").bytes();
    folder
        .run("bloom create g --capacity 100 --kind guava")
        .bytes();
    let before = [folder.bytes("f"), folder.bytes("g")];
    for (arguments, status, words) in [
        ("bloom create h --capacity 0", 2, "1 or more"),
        ("bloom create h --capacity 1e18", 2, "no filter can hold"),
        ("bloom create h --capacity 1e13", 1, "free"),
        ("bloom create h --capacity 1e11 --kind guava", 2, "16 GiB"),
        (
            "bloom create h --capacity 9 --error-rate 1",
            2,
            "0.01 for 1%",
        ),
        (
            "bloom create h --capacity 9 --error-rate NaN",
            2,
            "0.01 for 1%",
        ),
        ("bloom create f --capacity 9", 1, "exists"),
        ("bloom add h a.txt", 1, "bloom create"),
        ("bloom add a.txt a.txt", 1, "no filter"),
        ("bloom add g a.txt", 2, "--funnel"),
        ("bloom add g a.txt --funnel int", 1, "a.txt:1"),
        ("bloom add f a.txt --funnel int", 2, "Guava"),
        ("bloom remove f a.txt", 1, "counting"),
        ("bloom merge -o h f g", 1, "differs"),
        ("bloom check f a.txt -o f", 2, "the filter"),
        ("a.txt --bloom f --seen s", 2, "not both"),
        ("a.txt --bloom f --ttl 1h", 2, "--seen"),
    ] {
        folder.run(arguments).fails(status, &[words]);
        assert!(
            folder.names() == ["a.txt", "f", "g"]
                && [folder.bytes("f"), folder.bytes("g")] == before,
            "{arguments}"
        );
    }
}

#[test]
fn keys_are_remembered_only_once_written_and_removed_only_if_all_can_be() {
    let folder = Folder::new();
    folder
        .run("bloom create f --capacity 1M --kind counting")
        .bytes();
    folder
        .pipe("--bloom f -o /dev/full", "1\n")
        .fails(1, &["space"]);
    let mut live = Live::new(&folder, "--bloom f");
    assert_eq!(
        [live.send("1\n"), live.send("1\n2\n"), live.send("2\n3\n")],
        ["1\n", "2\n", "3\n"]
    );
    drop(live);

    let folder = folder.with("bad.txt", lines(1..100_000) + "x\n");
    folder
        .run("bloom remove f bad.txt --format decimal")
        .fails(1, &["bad.txt:100000"]);
    folder.pipe("bloom add f", "1\n").bytes();
    folder.pipe("bloom remove f", "1\n2\n").bytes();
    assert_eq!(folder.pipe("bloom check f", "1\n2\n").text(), "1\n");
}

#[test]
fn a_filter_larger_than_the_cap_gives_the_same_as_one_that_fits() {
    let folder = Folder::new().with("a.txt", lines(0..150_000)).with(
        "b.csv",
        "k\n".to_owned() + &lines(100_000..250_000) + "\"\"\n",
    );
    for (geometry, funnel) in [
        ("--capacity 100M", ""),
        ("--capacity 5M --kind counting", ""),
        ("--capacity 30M --kind guava", "--funnel long"),
    ] {
        let run = |mem: &str| {
            folder.run(&format!("bloom create f {geometry}")).bytes();
            let outputs = [
                "bloom add f a.txt",
                "bloom check f b.csv -k k",
                "b.csv -k k --bloom f --order sorted",
                "bloom check -v f b.csv -k k",
            ]
            .map(|arguments| {
                let output = folder
                    .run(&format!(
                        "{arguments} {funnel} -S {mem} -j 64 --stats stats.json"
                    ))
                    .text();
                assert!(
                    mem != "16M" || folder.stat("peak_rss_bytes") <= 16 << 20,
                    "{geometry}: {arguments}"
                );
                output
            });
            let filter = folder.bytes("f");
            fs::remove_file(folder.path("f")).unwrap();
            (outputs, filter)
        };
        let small_cap = run("16M");
        assert_eq!(
            small_cap.0.each_ref().map(|output| output.lines().count()),
            [0, 50_001, 100_002, 2]
        );
        assert!(small_cap == run("1G"));
    }
}

#[test]
fn a_filter_can_outgrow_the_cap_while_it_is_filled() {
    let folder = Folder::new();
    folder
        .run("generate --count 5M --distinct 1e15 -o a.u64")
        .bytes();
    folder.run("bloom create f --capacity 1k").bytes();
    for (arguments, written) in [("add f", 5_000_000), ("check f -v", 0)] {
        folder
            .run(&format!(
                "bloom {arguments} a.u64 -S 16M --stats stats.json"
            ))
            .bytes();
        assert!(folder.stat("peak_rss_bytes") <= 16 << 20 && folder.stat("written") == written);
    }
    let info: serde_json::Value = folder.run("bloom info f --json").text().parse().unwrap();
    assert!(
        info["error_rate"].as_f64().unwrap() < 0.01
            && info["estimated_keys"].as_u64().unwrap().abs_diff(5_000_000) < 50_000,
        "{info}"
    );
}

#[test]
fn growing_in_slices_keeps_the_error_rate_and_an_overfull_add_changes_nothing() {
    let folder = Folder::new().with("keys.txt", lines(0..1_500_000));
    let info = |name: &str| {
        folder
            .run(&format!("bloom info {name} --json"))
            .text()
            .parse::<serde_json::Value>()
            .unwrap()
    };
    folder
        .run("bloom create f --capacity 1k --error-rate 1e-4")
        .bytes();
    folder.run("keys.txt --bloom f -S 16M --no-output").bytes();
    assert!(
        info("f")["error_rate"].as_f64().unwrap() < 1e-4,
        "{}",
        info("f")
    );

    folder
        .run("bloom create c --capacity 1M --error-rate 1e-6 --kind counting")
        .bytes();
    folder
        .run("bloom add c keys.txt -S 16M")
        .fails(1, &["too full"]);
    assert_eq!(info("c")["estimated_keys"], 0);
}

#[test]
fn no_kill_forgets_a_finished_add() {
    let folder = Folder::new();
    folder.run("bloom create f --capacity 1k").bytes();
    for round in 0..30 {
        fs::write(
            folder.path("killed.txt"),
            lines((round + 1) << 32..((round + 1) << 32) + 100_000),
        )
        .unwrap();
        let killed = Live::new(&folder, "bloom add f killed.txt");
        folder
            .pipe("bloom add f", lines(round * 1000..(round + 1) * 1000))
            .bytes();
        std::thread::sleep(Duration::from_micros(round * 7919 % 8000));
        drop(killed);
    }
    assert_eq!(folder.pipe("bloom check f -v", lines(0..30_000)).text(), "");
    assert!(
        folder
            .pipe("bloom check f", lines(30_000..130_000))
            .text()
            .lines()
            .count()
            < 1100
    );
}

#[test]
fn filters_of_the_first_format_open() {
    let folder = Folder::new();
    for (kind, keys) in [("blocked", 3000), ("counting", 100)] {
        fs::copy(
            format!(
                "{}/tests/fixtures/bloom-1/{kind}",
                env!("CARGO_MANIFEST_DIR")
            ),
            folder.path(kind),
        )
        .unwrap();
        let both: String = (0..keys / 2)
            .map(|key| format!("{key}\n key {key}\n"))
            .collect();
        assert_eq!(
            folder
                .pipe(&format!("bloom check {kind} --trim"), &both)
                .text(),
            both
        );
        assert!(
            folder
                .pipe(&format!("bloom check {kind} --trim"), lines(5000..15_000))
                .text()
                .lines()
                .count()
                < 20
        );
    }
}

#[test]
fn sorted_ids_give_the_same_whether_or_not_the_filter_fits_beside_their_set() {
    for format in ["i64", "ipv4"] {
        let folder = Folder::new();
        for seed in 0..2 {
            folder
                .run(&format!(
                    "generate --count 100k --seed {seed} --format {format} -o {seed}"
                ))
                .bytes();
        }
        let [small_cap, large_cap] = ["16M", "1G"].map(|mem| {
            folder
                .run(&format!("bloom create f{mem} --capacity 1M"))
                .bytes();
            let outputs = ["0 --dry-run", "0", "0 1", "1"].map(|job| {
                folder
                    .run(&format!("{job} --format {format} --bloom f{mem} -S {mem}"))
                    .bytes()
            });
            (outputs, folder.bytes(&format!("f{mem}")))
        });
        let [dry, first, second, again] = &large_cap.0;
        assert!(small_cap == large_cap && dry == first && again.is_empty());
        assert!(first.len() > 100_000 && second.len() > 100_000);
    }
}

#[test]
fn a_run_stops_with_an_error_when_its_filter_is_changed_under_it() {
    let folder = Folder::new();
    for (name, capacity) in [("original", "100k"), ("same", "100k"), ("larger", "900k")] {
        folder
            .run(&format!("bloom create {name} --capacity {capacity}"))
            .bytes();
    }
    folder.pipe("bloom add original", lines(1..1000)).bytes();
    for change in [
        "cp same f",
        "cp larger f",
        "dd if=same of=f conv=notrunc",
        "truncate -s 0 f",
        "truncate -s 5000 f",
        "cp same new; mv new f",
        "mv f old; cp same f",
        "rm f",
    ] {
        for (arguments, first) in [("bloom check f", "1\n"), ("--bloom f", "0\n")] {
            shell(&folder, "cp original f");
            let mut live = Live::new(&folder, arguments);
            assert_eq!(live.send(first), first);
            shell(&folder, change);
            // The command may have failed already, while it was remembering the first key.
            let _ = live
                .0
                .stdin
                .take()
                .unwrap()
                .write_all(lines(2..1000).as_bytes());
            let mut message = String::new();
            live.0
                .stderr
                .take()
                .unwrap()
                .read_to_string(&mut message)
                .unwrap();
            assert_eq!(
                live.0.wait().unwrap().code(),
                Some(1),
                "{arguments}; {change}: {message}"
            );
            assert!(message.contains("since it was opened"), "{message}");
        }
    }
}
