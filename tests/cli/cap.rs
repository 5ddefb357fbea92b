//! Peak memory of the real process, and the same bytes under every cap and instruction set.

use crate::{Folder, Outcome, needed_cap};

const CAP: u64 = 16 << 20;

/// Runs under the least cap, and checks the output against a roomy run on the portable path.
#[track_caller]
fn holds(folder: &Folder, arguments: &str, input: &[u8]) {
    let squeezed =
        folder.pipe(&format!("{arguments} -S 16M -j 64 --stats stats.json"), input).bytes();
    let peak = folder.stat("peak_rss_bytes");
    assert!((1 << 20..=CAP).contains(&peak), "{arguments}: {peak}");
    assert!(folder.stat("spill_bytes") > 0, "{arguments}");

    let mut roomy = folder.command(&format!("{arguments} --stats stats.json"));
    assert!(
        Outcome::of(roomy.env("EXTDEDUP_SIMD", "portable").env("TMPDIR", "/absent"), input).bytes()
            == squeezed,
        "{arguments}"
    );
    assert_eq!(folder.stat("spill_bytes"), 0, "{arguments}");
}

#[test]
fn ids_stay_under_the_cap() {
    let folder = Folder::new();
    for (name, shape) in
        [("a.u32", "uniform"), ("a.i64", "zipf"), ("a.u64", "timed"), ("b.u32", "clustered")]
    {
        folder.run(&format!("generate --count 5M --shape {shape} -o {name}")).bytes();
        holds(&folder, name, b"");
    }
    holds(&folder, "--format u64", &folder.bytes("a.u64"));
    holds(&folder, "a.u32 --except b.u32", b"");
    folder.run("a.u32 -o a.txt").bytes();
    holds(&folder, "--format decimal a.txt", b"");
}

#[test]
fn records_stay_under_the_cap() {
    let folder = Folder::new();
    for name in ["a.txt", "a.csv", "a.jsonl"] {
        folder.run(&format!("generate --count 400k -o {name}")).bytes();
    }
    for arguments in [
        "a.txt",
        "a.txt --order sorted -c",
        "a.csv -k url --url -i --keep last",
        "a.jsonl -k url --intersect a.txt",
        "a.jsonl --order sorted",
    ] {
        holds(&folder, arguments, b"");
    }
    holds(&folder, "-d", &folder.bytes("a.txt"));
}

#[test]
fn the_longest_records_stay_under_the_cap() {
    let filler = "É".repeat((CAP as usize / 16 - 20) / 2);
    let records = |line: &dyn Fn(usize) -> String| {
        (0..30).map(|index| line(index * 7 % 20) + "short\n").collect::<String>()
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
        holds(&folder, arguments, input.as_bytes());
    }
}

#[test]
fn a_longer_record_is_refused_with_its_line_and_a_cap_that_then_works() {
    let folder = Folder::new().with("long.txt", format!("a\nb\n{}\nc\n", "x".repeat(3_000_000)));
    let message = folder.run("-S 16M long.txt --rejects bad -o out").fails(1, &["long.txt:3"]);
    assert_eq!(folder.names(), ["long.txt"]);
    assert!(
        folder.run(&format!("-S {} long.txt", needed_cap(&message))).bytes()
            == folder.bytes("long.txt")
    );
}

#[test]
fn repeats_are_merged_before_they_would_spill() {
    let lines: String = (0..3_000_000).map(|index| format!("line {}\n", index % 1000)).collect();
    let folder = Folder::new().with("a.txt", lines);
    assert!(
        folder.run("-S 24M -c a.txt --stats stats.json").text().starts_with("   3000 line 0\n")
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
