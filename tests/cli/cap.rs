//! Peak memory of the real process, and the same output under every cap and instruction set.
//!
//! `.ci/run` also runs these tests against the release build, which it names in `EXTDEDUP_COMMAND`.

use crate::{Folder, Outcome, needed_cap};

const CAP: u64 = 16 << 20;

/// Checks that a job spills and stays under the minimum cap, and that it gives the same output with
/// the default cap and no vector instructions.
#[track_caller]
fn check_min_cap(folder: &Folder, arguments: &str, input: &[u8]) {
    let spilled = folder
        .pipe(
            &format!("{arguments} -S 16M -j 64 --stats stats.json"),
            input,
        )
        .bytes();
    let peak = folder.stat("peak_rss_bytes");
    assert!((1 << 20..=CAP).contains(&peak), "{arguments}: {peak}");
    assert!(folder.stat("spill_bytes") > 0, "{arguments}");

    let mut in_memory = folder.command(&format!("{arguments} --stats stats.json"));
    in_memory
        .env("EXTDEDUP_SIMD", "portable")
        .env("TMPDIR", "/absent");
    assert!(
        Outcome::of(&mut in_memory, input).bytes() == spilled,
        "{arguments}"
    );
    assert_eq!(folder.stat("spill_bytes"), 0, "{arguments}");
}

#[test]
fn ids_stay_under_the_cap() {
    let folder = Folder::new();
    for (name, shape) in [
        ("a.u32", "uniform"),
        ("a.i64", "zipf"),
        ("a.u64", "timed"),
        ("b.u32", "clustered"),
    ] {
        folder
            .run(&format!("generate --count 5M --shape {shape} -o {name}"))
            .bytes();
        check_min_cap(&folder, name, b"");
    }
    check_min_cap(&folder, "--format u64", &folder.bytes("a.u64"));
    check_min_cap(&folder, "a.u32 --except b.u32", b"");
    folder.run("a.u32 -o a.txt").bytes();
    check_min_cap(&folder, "--format decimal a.txt", b"");
}

#[test]
fn records_stay_under_the_cap() {
    let folder = Folder::new();
    for name in ["a.txt", "a.csv", "a.jsonl"] {
        folder
            .run(&format!("generate --count 400k -o {name}"))
            .bytes();
    }
    for arguments in [
        "a.txt",
        "a.txt --order sorted -c",
        "a.csv -k url --url -i --keep last",
        "a.jsonl -k url --intersect a.txt",
        "a.jsonl --order sorted",
    ] {
        check_min_cap(&folder, arguments, b"");
    }
    check_min_cap(&folder, "-d", &folder.bytes("a.txt"));
}

#[test]
fn the_longest_records_stay_under_the_cap() {
    let filler = "É".repeat((CAP as usize / 16 - 20) / 2);
    let records = |line: &dyn Fn(usize) -> String| {
        (0..30)
            .map(|index| line(index * 7 % 20) + "short\n")
            .collect::<String>()
    };
    let lines = records(&|number| format!("{filler}{number}\n"));
    let rows = "a,b\n".to_owned() + &records(&|number| format!("\"{filler}\n{number}\",1\n"));
    let values =
        records(&|number| format!("{{\"a\":\"{filler}{number}\"}}\n")).replace("short", "{}");
    let folder = Folder::new();
    for (arguments, input) in [
        ("", &lines),
        ("--order sorted", &lines),
        ("--format csv -k a -i --order sorted", &rows),
        ("--format jsonl -k a -i -c", &values),
    ] {
        check_min_cap(&folder, arguments, input.as_bytes());
    }
}

#[test]
fn a_longer_record_is_refused_with_its_line_and_a_cap_that_then_works() {
    let folder = Folder::new().with("long.txt", format!("a\nb\n{}\nc\n", "x".repeat(3_000_000)));
    let message = folder
        .run("-S 16M long.txt --rejects bad -o out")
        .fails(1, &["long.txt:3"]);
    assert_eq!(folder.names(), ["long.txt"]);
    assert!(
        folder
            .run(&format!("-S {} long.txt", needed_cap(&message)))
            .bytes()
            == folder.bytes("long.txt")
    );
}

#[test]
fn repeats_are_merged_before_they_would_spill() {
    let lines: String = (0..3_000_000)
        .map(|index| format!("line {}\n", index % 1000))
        .collect();
    let folder = Folder::new().with("a.txt", lines);
    assert!(
        folder
            .run("-S 24M -c a.txt --stats stats.json")
            .text()
            .starts_with("   3000 line 0\n")
    );
    assert_eq!(folder.stat("spill_bytes"), 0);
}

#[test]
fn the_demo_checks_itself_and_cleans_up() {
    let folder = Folder::new();
    folder
        .run("demo --count 3M --mem 16M")
        .fails(0, &["$ extdedup --mem 16M", "3,000,000 read", "Checked"]);
    assert!(folder.names().is_empty());
}

#[test]
fn a_longest_record_can_repeat_under_a_cap_with_huge_pages() {
    let line = "x".repeat(4_000_000) + "\n";
    assert!(Folder::new().pipe("-S 64M -d", line.repeat(2)).text() == line);
}

#[test]
fn a_side_file_finds_room_in_a_buffer_pool_that_the_input_has_filled() {
    let hash = |index: u64| index.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    // Of every five IDs, `wide_count` have 64 bits and the others 25.
    let ids = |wide_count: u64| {
        (1..=7_000_000)
            .flat_map(|index| {
                let shift = if index % 5 < wide_count { 0 } else { 39 };
                (hash(index) >> shift).to_le_bytes()
            })
            .collect::<Vec<_>>()
    };
    let folder = Folder::new()
        .with("main.u64", ids(4))
        .with("side.u64", ids(0));
    folder
        .run("-S 32M -j 1 main.u64 --except side.u64 --no-output --stats stats.json")
        .bytes();
    assert!(folder.stat("peak_rss_bytes") <= 2 * CAP);
    assert_eq!(folder.stat("written"), 5_600_000);
}

#[test]
fn options_combine_under_the_minimum_cap() {
    let folder = Folder::new()
        .with("a.jsonl", "{\"id\":\"A\"}\n")
        .with("a.csv", "id,b\nA,1\n")
        .with("b.txt", "b\n");
    for input in ["a.jsonl", "a.csv"] {
        let options = "-S 16M -k id -i --url --except b.txt --order sorted -c";
        folder
            .run(&format!(
                "{input} {options} --append-to {input}.txt -o {input}.gz"
            ))
            .bytes();
        assert_eq!(folder.text(&format!("{input}.txt")), "a\n");
    }
}

#[test]
fn ids_that_fit_need_no_temporary_folder() {
    let folder = Folder::new();
    folder.run("generate --count 3M -o ids.u32").bytes();
    for job in ["--order input", "-d"] {
        folder
            .run(&format!(
                "ids.u32 {job} -S 256M -T missing --no-output --stats stats.json"
            ))
            .bytes();
        assert_eq!(folder.stat("spill_bytes"), 0);
    }
}

#[test]
fn compressing_on_several_threads_stays_under_the_cap() {
    let folder = Folder::new();
    folder.run("generate --count 400k -o a.txt").bytes();
    for (name, mebibytes) in [("o.gz", 16), ("o.gz", 24), ("o.zst", 16)] {
        folder
            .run(&format!(
                "a.txt -j 64 -S {mebibytes}M -o {name} --stats stats.json"
            ))
            .bytes();
        assert!(folder.stat("peak_rss_bytes") <= mebibytes << 20, "{name}");
    }
}

#[test]
fn the_address_space_stays_within_twice_the_cap() {
    let folder = crate::manual::example_folder()
        .with("long.txt", format!("{}\n", "É".repeat(4 << 20)).repeat(3));
    folder.run("generate --count 200k -o a.jsonl").bytes();
    folder.run("generate --count 2M -o a.u64").bytes();
    for mib in [256, 1024] {
        for job in [
            "a.u64",
            "a.jsonl -k url -i --url",
            "a.jsonl --order sorted -c",
            "a.jsonl -k url --seen s --force",
            "long.txt -i",
        ] {
            let script = format!(
                "ulimit -v {}; extdedup {job} -S {mib}M -j 64 -o out; echo done",
                (2 * mib + 256) * 1024
            );
            assert_eq!(crate::manual::shell(&folder, &script), b"done\n");
        }
    }
}

#[test]
fn masks_count_towards_the_cap() {
    let folder = Folder::new().with("a.jsonl", "{\"u\":1,\"b\":\"x ad7\"}\n");
    let run = |masks: &str, cap| {
        folder.run(&format!(
            "a.jsonl -k u --seen s --dry-run --changed b -S {cap} --stats stats.json {masks}"
        ))
    };
    let many: String = (0..100)
        .map(|number| format!(" --mask ad{number}"))
        .collect();
    assert_eq!(run(&many, "32M").text().lines().count(), 1);
    assert!(folder.stat("peak_rss_bytes") <= 32 << 20);
    run(&format!("--mask {}", r"\w".repeat(30_000)), "16M").fails(1, &["--mask", "needs --mem"]);
}

#[test]
fn too_many_files_are_refused_with_a_cap_that_takes_them() {
    let folder = Folder::new().with("a", "1\n");
    let names = "a ".repeat(20_000);
    let message = folder
        .run(&format!("{names} -qS16M"))
        .fails(1, &["so many files"]);
    let cap = needed_cap(&message);
    assert_eq!(
        folder
            .run(&format!("{names} --mem={cap} --stats stats.json"))
            .text(),
        "1\n"
    );
    assert!(folder.stat("peak_rss_bytes") <= cap.parse::<extdedup::Size>().unwrap().0);
}
