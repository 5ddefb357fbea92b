//! `--seen` and `seen …` on a folder.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use crate::{Folder, Live, lines, needed_cap, u32s};

/// A linear congruential generator.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}

#[test]
fn a_key_is_the_same_in_every_text_format() {
    let folder = Folder::new()
        .with("a.csv", "id,name\n1,x\n2,y\n,z\n")
        .with("b.jsonl", "{\"id\":2}\n{\"id\":\"3\"}\n{}\n");
    let first = folder.run("a.csv -k id --seen s");
    assert!(first.stderr.contains("new store"));
    assert_eq!(first.text(), "id,name\n1,x\n2,y\n,z\n");
    assert_eq!(
        folder.run("b.jsonl -k id --seen s").text(),
        "{\"id\":\"3\"}\n{}\n"
    );
    assert_eq!(
        folder.pipe("seen check s", "3\n4\n1\n3\n").text(),
        "3\n1\n3\n"
    );
    assert_eq!(
        folder.run("seen check -v s a.csv -k id").text(),
        "id,name\n,z\n"
    );
    folder.run("seen add s a.csv").bytes();
    assert_eq!(
        folder.run("seen export s").text(),
        "\tz\n1\n1\tx\n2\n2\ty\n3\n"
    );
}

#[test]
fn ids_are_the_same_at_every_width() {
    let folder = Folder::new()
        .with("a.bin", u32s([7, 5, 7]))
        .with("b.i64", [-1i64, 5, 1 << 40].map(i64::to_le_bytes).concat());
    assert_eq!(folder.run("a.bin --seen s").bytes(), u32s([5, 7]));
    folder.run("b.i64 --seen s --no-output").bytes();
    assert_eq!(
        folder.run("seen export s").text(),
        "-1\n5\n7\n1099511627776\n"
    );
    assert_eq!(folder.run("seen check s a.bin").bytes(), u32s([7, 5, 7]));
    folder
        .pipe("seen forget s", "5\n")
        .fails(1, &["holds IDs", "--format decimal"]);
    folder.pipe("seen forget s --format decimal", "5\n").bytes();
    assert!(
        folder
            .run("seen info s --json")
            .text()
            .contains("\"keys\": 3")
    );

    folder
        .pipe("--format ipv4 --seen addresses", "10.0.0.1\n")
        .bytes();
    assert_eq!(folder.run("seen export addresses").text(), "10.0.0.1\n");
}

#[test]
fn what_succeeded_can_be_added_after_a_dry_run() {
    let folder = Folder::new();
    let pages = |body| format!("url,body\nu,{body}\n");
    let options = r"--format csv -k url --changed body --mask \d+";
    let selected = |body| {
        folder
            .pipe(&format!("--seen s --dry-run {options}"), pages(body))
            .text()
            .lines()
            .count()
            - 1
    };
    assert_eq!([selected("old 1"), selected("old 1")], [1, 1]);
    assert!(folder.names().is_empty());
    folder
        .pipe(&format!("seen add s {options}"), pages("old 1"))
        .bytes();
    assert_eq!([selected("old 22"), selected("new 1")], [0, 1]);
}

#[test]
fn mistakes_are_refused_before_a_store_is_made() {
    let folder = Folder::new().with("a.jsonl", "{\"url\":\"u\",\"body\":1}\n");
    for (arguments, status, words) in [
        ("seen info s", 1, "there is none"),
        ("seen check s a.jsonl", 1, "there is none"),
        ("seen forget s a.jsonl", 1, "there is none"),
        ("a.jsonl --seen a.jsonl", 1, "a store is a folder"),
        ("absent --seen s", 1, "absent"),
        ("a.jsonl --ttl 1h", 2, "need --seen"),
        (
            "a.jsonl --seen s --dry-run --append-to b.txt",
            2,
            "--except",
        ),
        ("seen redis://:secret@127.0.0.1:1?key=k", 2, "***"),
        ("a.jsonl --seen s --ttl 5", 2, "unit"),
        ("a.jsonl --seen s --changed body", 2, "needs -k"),
        ("a.jsonl --seen s -k url --mask x", 2, "needs --changed"),
        (
            "a.jsonl --seen s -k url --changed body --mask (",
            2,
            "unclosed group",
        ),
        (
            "a.jsonl --seen redis+unix:///proc/self/cwd/none.sock?pass=secret&key=k --ttl 1h",
            2,
            "need a folder",
        ),
        (
            "a.jsonl --seen redis+unix:///proc/self/cwd/none.sock?pass=secret",
            2,
            "names no key",
        ),
    ] {
        assert!(
            !folder
                .run(arguments)
                .fails(status, &[words])
                .contains("secret")
        );
        assert_eq!(folder.names(), ["a.jsonl"]);
    }
    folder
        .run("a.jsonl --seen s -k url --changed boddy")
        .fails(1, &["\"boddy\"", "\"body\""]);
}

#[test]
fn stores_of_the_first_format_open() {
    let folder = Folder::new();
    for store in ["text", "ids"] {
        fs::create_dir(folder.path(store)).unwrap();
        for file in fs::read_dir(format!(
            "{}/tests/fixtures/seen-1/{store}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap()
        {
            let file = file.unwrap();
            fs::copy(file.path(), folder.path(store).join(file.file_name())).unwrap();
        }
        folder.run(&format!("seen verify {store}")).bytes();
    }
    let ids = || {
        (0..6000)
            .map(|id| id * id * id)
            .chain([u64::MAX])
            .filter(|&id| id != 8)
    };
    assert_eq!(folder.run("seen export ids").text(), lines(ids()));
    assert_eq!(
        folder
            .pipe("--seen ids --format decimal", lines(ids().chain([8])))
            .text(),
        "8\n"
    );

    let page = |number: usize, body| {
        format!(
            "{{\"k\":\"Page {}{number}\",\"b\":\"{body} 1\"}}\n",
            "x".repeat(number / 2999 * 300)
        )
    };
    let pages: String = (0..3010)
        .map(|number| page(number, if number % 1000 == 5 { "new" } else { "old" }))
        .collect();
    let passed = folder
        .pipe(
            r"--seen text --format jsonl -k k -i --changed b --mask \d",
            pages,
        )
        .text();
    assert_eq!(
        passed,
        [
            page(1, "old"),
            page(5, "new"),
            page(1005, "new"),
            page(2005, "new"),
            page(3005, "new")
        ]
        .concat()
    );
}

#[test]
fn a_store_stays_under_the_minimum_cap() {
    let folder = Folder::new();
    let written_within_cap = |arguments: &str| {
        folder
            .run(&format!("{arguments} -S 16M -j 64 --stats stats.json"))
            .bytes();
        assert!(
            folder.stat("peak_rss_bytes") <= 16 << 20,
            "{arguments}: {}",
            folder.stat("peak_rss_bytes")
        );
        folder.stat("written")
    };
    for seed in 0..4 {
        for (name, options) in [("a.jsonl", "-k url"), ("a.u64", "")] {
            folder
                .run(&format!(
                    "generate --count 150k --distinct 1e12 --seed {seed} -o {name}"
                ))
                .bytes();
            assert_eq!(
                written_within_cap(&format!("{name} {options} --seen {name}.seen")),
                150_000
            );
        }
    }
    assert_eq!(
        written_within_cap("seen check a.jsonl.seen a.jsonl -k url"),
        150_000
    );

    let long = |number| format!("{}{number:04}\n", "long".repeat(16_383));
    let write_long_keys = |first: usize| {
        fs::write(
            folder.path("long.txt"),
            (first..first + 150).map(long).collect::<String>(),
        )
        .unwrap()
    };
    for (first, new) in [(0, 150), (100, 100), (200, 100), (300, 100), (400, 100)] {
        write_long_keys(first);
        assert_eq!(written_within_cap("long.txt --seen long.seen"), new);
    }
    let message = folder
        .pipe("--seen long.seen -S 16M", format!("a\nb{}", long(0)))
        .fails(1, &["input):2", "65537 bytes"]);
    folder
        .pipe(
            &format!("--seen long.seen -S {}", needed_cap(&message)),
            format!("b{}", long(0)),
        )
        .bytes();
}

#[test]
fn a_key_stored_under_a_large_cap_leaves_the_store_usable_under_a_small_one() {
    let mut random = Random(1);
    let mut letter = || char::from(b'a' + random.below(16) as u8);
    let incompressible: String = (0..3_000_000).map(|_| letter()).collect();
    let long = format!("5{incompressible}\n7{}\n", "7".repeat(3_000_000));
    let folder = Folder::new().with("long.txt", &long);
    folder
        .pipe("seen add s -S 1G", lines(0..9000) + &long)
        .bytes();
    folder.run("seen add s long.txt -S 1G").bytes();
    for round in 1..12 {
        let new = folder
            .pipe(
                "--seen s -S 16M --stats stats.json",
                lines(0..round * 3000 + 9000),
            )
            .text();
        assert_eq!(new, lines(round * 3000 + 6000..round * 3000 + 9000));
        assert!(folder.stat("peak_rss_bytes") <= 16 << 20);
    }
    assert!(
        folder
            .run("seen info s --json -S 16M")
            .text()
            .contains("\"keys\": 42002")
    );
    folder.run("seen verify s -S 16M").bytes();
    let message = folder
        .run("seen export s -S 16M")
        .fails(1, &["3000001 bytes"]);
    assert!(
        folder
            .run(&format!("seen export s -S {}", needed_cap(&message)))
            .text()
            .contains(&incompressible)
    );

    folder.run("seen forget s long.txt -S 1G").bytes();
    assert_eq!(
        folder.run("seen export s -S 16M").text().lines().count(),
        42_000
    );
    assert_eq!(
        folder.run("seen prune s --older-than 1d -S 16M").text(),
        "0 keys forgotten\n"
    );
    assert!(size_of_store(&folder) < 500_000);
}

fn size_of_store(folder: &Folder) -> u64 {
    fs::read_dir(folder.path("s"))
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum()
}

#[test]
fn pruning_forgets_old_keys_and_frees_their_space() {
    let folder = Folder::new();
    folder
        .run("seen prune s --older-than 1s")
        .fails(1, &["there is none"]);
    folder.pipe("seen add s", lines(0..50_000)).bytes();
    folder.pipe("seen add s", "few\n").bytes();
    assert_eq!(
        folder.run("seen prune s --older-than 1d").text(),
        "0 keys forgotten\n"
    );
    let full_size = size_of_store(&folder);
    let began = Instant::now();
    std::thread::sleep(Duration::from_secs(2));
    folder.pipe("seen add s", "7\nrecent\n").bytes();
    let age = began.elapsed().as_millis() - 1000;
    assert_eq!(
        folder
            .run(&format!("seen prune s --older-than {age}ms"))
            .text(),
        "50,000 keys forgotten\n"
    );
    assert_eq!(folder.run("seen export s").text(), "7\nrecent\n");
    assert!(size_of_store(&folder) < full_size / 20);
}

#[test]
fn a_live_pipe_is_answered_and_remembered_as_it_comes() {
    let folder = Folder::new().with("blocked.txt", "x\n");
    let [mut one, mut other] = ["--seen s", "--seen s --except blocked.txt"]
        .map(|arguments| Live::new(&folder, arguments));
    assert_eq!(one.send("a\nhalf"), "a\n");
    assert_eq!(other.send("a\nx\nb\n"), "b\n");
    assert_eq!(one.send("\nb\n"), "half\n");
    assert_eq!(other.send("x\nb\nhalf\nc\n"), "c\n");
    assert_eq!(one.send("d\n"), "d\n");
    drop([one, other]);

    let mut dry = Live::new(&folder, "--seen s --dry-run");
    assert_eq!(dry.send("a\nb\nhalf\ne\n"), "e\n");
    assert_eq!(dry.send("e\nf\n"), "f\n");

    let mut table = Live::new(&folder, "--seen rows --format csv -k id");
    assert_eq!(
        [table.send("id;name\n1;a\n"), table.send("")],
        ["id;name\n", "1;a\n"]
    );

    let mut changes = Live::new(&folder, "--seen pages -k 1 --changed 2");
    for line in ["u old\n", "u new\n", "u old\n"] {
        assert_eq!(changes.send(line), line);
        // The repeat is dropped, so the line after it is the next to come out.
        let sentinel = format!("sentinel {}", &line[2..]);
        assert_eq!(changes.send(&format!("{line}{sentinel}")), sentinel);
    }
}

#[test]
fn the_keys_of_a_stalled_run_are_seen_until_it_dies() {
    let folder = Folder::new().with("many.txt", lines(0..400_000));
    let mut stalled = Live::new(&folder, "many.txt --seen s");
    assert_eq!(stalled.send(""), "0\n");
    assert_eq!(folder.pipe("--seen s", "399999\nother\n").text(), "other\n");
    drop(stalled);
    assert_eq!(folder.run("many.txt --seen s").text(), lines(0..400_000));
}

/// `EXTDEDUP_KILLS` sets the number of kills; use 1000 for a thorough run.
#[test]
fn no_kill_among_eight_writers_loses_a_record() {
    let wanted_kills = std::env::var("EXTDEDUP_KILLS").map_or(80, |kills| kills.parse().unwrap());
    let folder = Folder::new();
    let mut random = Random(1);
    let mut written = BTreeSet::new();
    let mut kills = 0;
    let mut round_start = 0;
    let mut max_delay_micros = 20_000;
    while kills < wanted_kills {
        let mut writers = Vec::new();
        for writer in 0..8 {
            let first = round_start + random.below(6000);
            let count = [30, 1500, 6000, 12_000][writer % 4];
            fs::write(
                folder.path(&format!("{writer}.txt")),
                lines(first..first + count),
            )
            .unwrap();
            let arguments = format!("{writer}.txt --seen s -S 16M -o {writer}.out");
            writers.push(folder.command(&arguments).spawn().unwrap());
        }
        let kills_before = kills;
        while !writers.is_empty() {
            std::thread::sleep(Duration::from_micros(random.below(max_delay_micros)));
            let mut writer = writers.swap_remove(random.below(writers.len() as u64) as usize);
            writer.kill().unwrap();
            let ended = writer.wait_with_output().unwrap();
            assert!(
                ended.status.code().is_none_or(|code| code == 0),
                "{ended:?}"
            );
            kills += usize::from(ended.status.code().is_none());
        }
        // Aim to kill half of the writers, so that kills hit every step on a machine of any speed.
        max_delay_micros = if kills - kills_before > 4 {
            max_delay_micros * 5 / 4
        } else {
            max_delay_micros * 4 / 5
        };
        for writer in 0..8 {
            let name = format!("{writer}.out");
            if folder.path(&name).exists() {
                written.extend(folder.text(&name).lines().map(String::from));
                fs::remove_file(folder.path(&name)).unwrap();
            }
        }
        round_start += 9000;
    }
    folder.run("seen verify s").bytes();
    let key_count = round_start + 9000;
    let still_new = folder.pipe("--seen s", lines(0..key_count)).text();
    written.extend(still_new.lines().map(String::from));
    assert_eq!(written.len() as u64, key_count);
    assert!(fs::read_dir(folder.path("s")).unwrap().count() < 25);
}

#[test]
fn tabs_in_a_key_of_several_fields_count_towards_its_limit() {
    let row = format!("a,b\nx{}x,1\n", "\t".repeat(100_000));
    let folder = Folder::new().with("t.csv", &row);
    let job = "t.csv -t , -k a -k b --seen s --mem";
    let refusal = folder.run(&format!("{job} 32M")).fails(1, &["t.csv:2"]);
    let job = format!("{job} {}", crate::common::needed_cap(&refusal));
    assert_eq!(folder.run(&job).text(), row);
    assert_eq!(folder.run(&job).text(), "a,b\n");
}
