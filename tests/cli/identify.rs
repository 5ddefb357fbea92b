//! An input's format follows from its contents, and an output's from its name.

use std::io::{BufRead, BufReader};

use crate::{Folder, Live, lines, u32s};

#[test]
fn compression_is_known_by_its_first_bytes() {
    for extension in ["bgz", "zstd", "xz", "bz2"] {
        let folder = Folder::new().with("first.csv", "id,n\n1,a\n");
        folder
            .pipe(&format!("-S 16M -o a.{extension}"), "id,n\n1,b\n2,c\n")
            .bytes();
        let compressed = folder.bytes(&format!("a.{extension}"));
        let folder = folder.with("a.csv", &compressed);
        assert_eq!(
            folder.pipe("-k id -S 24M", &compressed).text(),
            "id,n\n1,b\n2,c\n"
        );
        assert_eq!(
            folder.pipe("first.csv - -k id", &compressed).text(),
            "id,n\n1,a\n2,c\n"
        );
        folder
            .run("first.csv -k id --append-to a.csv")
            .fails(2, &["compressed"]);
        folder.run("a.csv -o a.csv").bytes();
        assert_eq!(folder.text("a.csv"), "id,n\n1,b\n2,c\n");
        folder
            .with("a.bin", compressed)
            .run("a.bin")
            .fails(1, &["a.bin", "to its name"]);
    }
    let folder = Folder::new().with("plain.txt.gz", "BZh\nBZh\n");
    folder.run("plain.txt.gz -o b.gz").bytes();
    let padded = [folder.bytes("b.gz"), vec![0; 70_000]].concat();
    assert_eq!(folder.pipe("", padded.repeat(2)).text(), "BZh\n");
}

#[test]
fn errors_name_the_real_cause() {
    let tar = [&[b'a'; 257][..], b"ustar\x0000"].concat();
    let workbook = [&b"PK\x03\x04"[..], &[0; 26], b"[Content_Types].xml"].concat();
    let folder = Folder::new()
        .with("a.parquet", b"PAR1\x15\x04")
        .with("a.xlsx", workbook)
        .with("a", &tar)
        .with("b.jsonl", "{\n");
    folder.run("a --raw -o a.gz").bytes();
    for (input, words) in [
        (".", "folder"),
        ("absent", "No such file"),
        ("a.parquet", "Parquet"),
        ("a.xlsx", "office"),
        ("a.gz", "tar -x"),
    ] {
        folder.run(&format!("{input} -k text")).fails(1, &[words]);
    }
    assert!(
        !folder
            .pipe("-k a --except b.jsonl", "{\"a\":1}")
            .fails(1, &["b.jsonl:1"])
            .contains("--rejects")
    );
    assert!(
        !folder
            .pipe("-k a -o x.u64", "a\n1\n")
            .fails(2, &["x.u64", ".csv"])
            .contains("decimal")
    );
}

#[test]
fn an_extension_that_contradicts_the_output_format_is_refused() {
    let folder = Folder::new()
        .with("a.csv", "id\n1\n")
        .with("a.bin", u32s([2, 1]))
        .with("a.txt", "a\n");
    for arguments in [
        "a.csv -o x.parquet",
        "a.csv -o x.tar.gz",
        "a.csv -o x.json",
        "a.csv --dropped x.xlsx",
        "a.csv --append-to x.zip",
        "a.bin -o x.jsonl",
        "a.bin --output-format u32 -o x.csv",
        "a.txt -o x.npy",
        "generate --count 1 -o x.parquet",
    ] {
        folder.run(arguments).fails(2, &["x.", "would be"]);
    }
    assert_eq!(folder.names().len(), 3);
    for (arguments, text) in [
        ("a.txt -o x.json", "a\n"),
        ("a.bin -o x.tsv", "1\n2\n"),
        ("a.csv -o x.dat", "id\n1\n"),
    ] {
        folder.run(arguments).bytes();
        assert_eq!(folder.text(arguments.rsplit(' ').next().unwrap()), text);
    }
}

#[test]
fn json_layouts_convert_into_each_other() {
    let folder = Folder::new()
        .with(
            "pretty.json",
            "{\n  \"id\": 1\n}{\"id\": 1}\n{\n  \"id\": [\n    \"}\"\n  ]\n}",
        )
        .with("lines.jsonl", "{\"id\":1}\r\n{\"id\":3}");
    assert_eq!(
        folder.run("pretty.json").text(),
        "{\n  \"id\": 1\n}\n{\n  \"id\": [\n    \"}\"\n  ]\n}\n"
    );
    assert_eq!(
        folder.run("lines.jsonl pretty.json").text(),
        "{\"id\":1}\r\n{\"id\":3}\n{\"id\": [\"}\"]}\n"
    );
    folder.run("lines.jsonl -o array.json").bytes();
    assert_eq!(folder.text("array.json"), "[\n{\"id\":1},\n{\"id\":3}\n]\n");
    folder
        .pipe("-k id -c -o out.jsonl", folder.bytes("pretty.json"))
        .bytes();
    assert!(
        folder
            .text("out.jsonl")
            .starts_with("{\"count\":2,\"record\":{\"id\": 1}}\n")
    );
    let last_member = "{\"a\":{\"b\":1},\"a\":{}}\n{\"a\":{\"b\":1}}\n";
    assert_eq!(folder.pipe("-k a.b", last_member).text(), last_member);
}

#[test]
fn a_wrapper_is_written_around_its_records() {
    let wrapped = |ids: &mut dyn Iterator<Item = u32>| {
        let records = Vec::from_iter(ids.map(|id| format!("{{\"id\":{id}}}"))).join(",\n");
        format!("{{\"n\":[1],\"hits\":{{\"all\": [\n{records}\n],\"more\":[{{}}]}}}}\n")
    };
    let folder = Folder::new().with("a.json", wrapped(&mut (0..60_000).map(|id| id / 2)));
    for options in ["", "-k id"] {
        folder
            .run(&format!("a.json {options} -o b.json"))
            .fails(1, &["--records hits.all"]);
        let options = format!("{options} --records hits.all -S 16M");
        assert!(folder.pipe(&options, folder.bytes("a.json")).text() == wrapped(&mut (0..30_000)));
        assert_eq!(
            folder
                .run(&format!(
                    "a.json {options} --except a.json --output-format jsonl"
                ))
                .text(),
            ""
        );
    }
    folder.run("a.json --records hits").fails(1, &["no array"]);
    folder
        .pipe("--records a", "{\"a\":[1],")
        .fails(1, &["cut short"]);
}

#[test]
fn lines_may_end_in_a_lone_cr() {
    let folder = Folder::new()
        .with("mac", "a\rb\ra\rc")
        .with("unix", "b\nd\r\n");
    assert_eq!(folder.run("mac unix").text(), "a\rb\rc\rd\r");
    assert_eq!(folder.run("unix mac").text(), "b\nd\r\na\r\nc\n");
    folder
        .pipe("", "a\r".repeat(20_000) + "b\n")
        .fails(1, &[":20001", "--raw"]);
}

#[test]
fn the_encoding_applies_only_to_the_inputs() {
    let folder = Folder::new()
        .with("a.txt", b"Ren\xE9\nBo\n")
        .with("list.txt", "René\n");
    assert_eq!(
        folder
            .run("a.txt --encoding latin1 --append-to list.txt")
            .text(),
        "Bo\n"
    );
    folder
        .run("a.txt --encoding latin1 --except a.txt")
        .fails(1, &["a.txt:1", "--other-encoding"]);
    assert_eq!(
        folder
            .run("list.txt --except a.txt --other-encoding latin1")
            .text(),
        ""
    );
}

#[test]
fn negative_ids_sort_first_on_every_path() {
    let value =
        |index: i64| (index.wrapping_mul(0x9E37_79B9_7F4A_7C15u64 as i64) >> (index % 60)) / 3;
    let late = (0..150_000).map(|index| {
        if index < 100_000 {
            value(index).abs()
        } else {
            value(index)
        }
    });
    let extremes = (0..60_000).flat_map(|index| [i64::MAX - index, i64::MIN + index]);
    for mut ids in [Vec::from_iter(late), Vec::from_iter(extremes)] {
        let text = |ids: &[i64]| String::from_iter(ids.iter().map(|id| format!("{id}\n")));
        let folder = Folder::new().with("a", text(&ids));
        folder
            .run("bloom create f --capacity 1M --error-rate 1e-9")
            .bytes();
        ids.sort_unstable();
        ids.dedup();
        for options in [
            "",
            "-S 16M",
            "--dropped gone",
            "--seen s",
            "--bloom f",
            "--dropped gone --seen t",
        ] {
            assert!(
                folder.run(&format!("--format decimal a {options}")).text() == text(&ids),
                "{options}"
            );
        }
        let counted = folder.run("--format decimal a -c").text();
        assert!(
            counted
                .lines()
                .map(|line| line[8..].parse::<i64>().unwrap())
                .eq(ids.iter().copied())
        );
        folder.run("--format decimal a -o a.npy").bytes();
        assert!(folder.run("a.npy --output-format decimal").text() == text(&ids));
        assert!(folder.run("seen export s").text() == text(&ids));
    }
    Folder::new()
        .pipe("--format decimal", format!("-1\n{}\n", 1u64 << 63))
        .fails(1, &[":2", "do not mix"]);
}

#[test]
fn a_null_among_ids_is_keyless_and_never_a_title() {
    let run = |options: &str| {
        Folder::new().pipe(
            &format!("--format decimal {options}"),
            "NULL\n5\nNULL\n3\n5\n",
        )
    };
    run("").fails(1, &[":1", "--null"]);
    assert_eq!(run("--null NULL").text(), "NULL\nNULL\n3\n5\n");
    assert_eq!(
        run("--null NULL --seen s --dropped gone").text(),
        "NULL\nNULL\n3\n5\n"
    );
    assert_eq!(
        run("--null NULL --order input -c").text(),
        "      1 NULL\n      2 5\n      1 NULL\n      1 3\n"
    );
    assert_eq!(
        run("--null NULL --keyless drop --output-format u32").bytes(),
        u32s([3, 5])
    );
    run("--null NULL --output-format u32").fails(2, &["--keyless drop"]);
}

#[test]
fn options_may_come_before_a_command_but_no_glob_after_except() {
    let folder = Folder::new()
        .with("a", "1\n")
        .with("b", "2\n")
        .with("demo", "3\n");
    folder
        .run("a --except b demo")
        .fails(2, &["demo", "--except"]);
    assert_eq!(folder.run("--except b a").text(), "1\n");
    assert_eq!(folder.run("-q demo").text(), "3\n");
    folder.run("-qS 16M seen add s a").bytes();
    assert_eq!(folder.run("-q seen verify s").text(), "");
}

#[cfg(target_os = "linux")]
#[test]
fn files_of_the_kernel_are_read_to_their_end() {
    for path in ["/sys/devices/system/cpu/online", "/proc/version"] {
        assert_eq!(
            Folder::new().run(path).bytes(),
            std::fs::read(path).unwrap()
        );
    }
}

#[test]
fn a_live_pipe_that_must_end_first_says_so() {
    let folder = Folder::new();
    let mut live = Live::new(&folder, "-c");
    live.write(&lines(0..3));
    let notice = BufReader::new(live.0.stderr.take().unwrap()).lines().next();
    assert!(notice.unwrap().unwrap().contains("when the input ends"));
}

#[test]
fn a_second_member_with_the_name_of_the_records_is_refused() {
    let run = |text| {
        Folder::new()
            .with("a.json", text)
            .run("a.json --records a.b")
    };
    run(r#"{"a":{"b":[1],"b":[2]}}"#).fails(1, &["second member"]);
    run(r#"{"a":{"b":[1]},"a":0}"#).fails(1, &["second member"]);
    assert_eq!(
        run(r#"{"a":{"b":[1,1],"a":0},"b":0}"#)
            .text()
            .replace('\n', ""),
        r#"{"a":{"b":[1],"a":0},"b":0}"#
    );
}

#[test]
fn a_table_in_one_json_object_is_refused() {
    for table in [
        r#"{"id":{"0":1,"1":1},"name":{"0":"a","1":"a"}}"#,
        r#"{"id":{"0":1,"1":1}}"#,
        r#"{"0":{"id":1},"1":{"id":1}}"#,
        r#"{"columns":["id"],"index":[0,1],"data":[[1],[1]]}"#,
    ] {
        Folder::new()
            .with("a.json", table)
            .run("a.json")
            .fails(1, &["orient=\"records\""]);
    }
    let record = "{\"user\":{\"id\":1},\"place\":{\"city\":\"Oslo\"}}\n";
    assert_eq!(
        Folder::new().with("a.json", record).run("a.json").text(),
        record
    );
}
