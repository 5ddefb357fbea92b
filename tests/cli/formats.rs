//! Files as people save them, and guesses that must not become wrong answers.

use crate::{Folder, u32s};

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_bin_file_that_is_clearly_not_u32_is_refused() {
    let wide = |id: fn(u64) -> u64| {
        (0..400)
            .flat_map(|index| id(index).to_le_bytes())
            .collect::<Vec<_>>()
    };
    let numbers: String = (5000..6000).map(|number| format!("{number}\r\n")).collect();
    let not_u32 = [
        (numbers.clone().into(), "text"),
        (utf16(&format!("\u{FEFF}{numbers}0")), "text"),
        (wide(|index| index * 37), "64-bit"),
        (
            wide(|index| (index * 7919).wrapping_sub(1_000_000)),
            "64-bit",
        ),
        (
            wide(|index| 1_600_000_000_000_000_000 + index * 977_777_777_777),
            "64-bit",
        ),
    ];
    for (bytes, word) in not_u32 {
        let folder = Folder::new().with("a.bin", bytes);
        folder.run("a.bin").fails(1, &["a.bin", word, "--format"]);
        folder.run("a.bin --format u32").bytes();
    }
    for valid in [
        u32s(0..1000),
        u32s([0; 1000]),
        u32s([0x4141_4141; 1000]),
        u32s([7, 9].repeat(500)),
    ] {
        Folder::new().with("a.bin", valid).run("a.bin").bytes();
    }
}

#[test]
fn line_ends_boms_and_encodings_are_no_part_of_a_line() {
    let folder = Folder::new()
        .with("bom", "\u{FEFF}ü\r\nb")
        .with("wide", utf16("\u{FEFF}b\r\nü\n€"));
    assert_eq!(folder.run("bom wide").text(), "ü\r\nb\n€\n");
    assert_eq!(
        folder
            .pipe("--encoding windows-1252 bom -", b"\xFC\n\x80\n")
            .text(),
        "ü\r\nb\n€\n"
    );
    assert_eq!(
        folder.pipe("--raw", "\u{FEFF}a\na\r\na\n").text(),
        "\u{FEFF}a\na\r\na\n"
    );
    assert_eq!(folder.pipe("-z", "a\r\0a\0a\r").text(), "a\r\0a\0");
    folder
        .pipe("--encoding gbk", b"ok\n\xFF\n")
        .fails(1, &[":2", "GBK"]);
    folder
        .pipe("", utf16("no BOM\n"))
        .fails(1, &["NUL", "--format", "--encoding"]);
    folder.pipe("--format jsonl", "1\r2\r").fails(1, &["CR"]);
}

#[test]
fn decimal_ids_are_parsed_leniently_but_never_wrongly() {
    let folder = Folder::new();
    let loose = "# export\n\n编号\n'7'\n +07\t\n\"3.0\"\r\n12345678901\n";
    assert_eq!(
        folder.pipe("--format decimal", loose).text(),
        "# export\n编号\n3\n7\n12345678901\n"
    );
    assert_eq!(
        folder.pipe("--format decimal -t ;", "4;2; 4;\n;1").text(),
        "1\n2\n4\n"
    );
    for (id, cause) in [
        ("2.5E+17", "spreadsheet"),
        ("1,234", "with -t"),
        ("-9223372036854775809", "--format lines"),
        ("9007199254740992.0", "float"),
        ("1.000", "not an ID"),
        ("18446744073709551616", "2^64"),
        ("seven", "--rejects"),
    ] {
        folder
            .pipe("--format decimal", format!("1\n{id}\n"))
            .fails(1, &[":2: ", id, cause]);
    }
    folder
        .pipe("--format decimal", "title\n".repeat(11) + "1\n")
        .fails(1, &[":11: "]);
    folder
        .pipe("--format ipv4", "10.0.0.1\n010.0.0.1\n")
        .fails(1, &[":2: ", "octal"]);
    folder
        .pipe("--no-output --progress always", "12\n".repeat(100_000))
        .fails(0, &["--format decimal"]);
}

#[test]
fn arrays_keep_their_type_and_a_truncated_one_is_refused() {
    let array = |descr: &str, shape: &str, body: &[u8]| {
        let header = format!(
            "{:117}\n",
            format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}")
        );
        [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), body].concat()
    };
    let input = array(
        ">i4",
        "(2, 2)",
        &[5, -1, 5, 0].map(i32::to_be_bytes).concat(),
    );
    let expected = array("<i4", "(3,)", &[-1, 0, 5].map(i32::to_le_bytes).concat());
    let folder = Folder::new().with("a.npy", &input);
    folder.run("a.npy -o b.npy").bytes();
    assert_eq!(
        [
            folder.bytes("b.npy"),
            folder.pipe("--format npy", &input).bytes()
        ],
        [expected.clone(), expected]
    );
    folder
        .pipe("--format npy", &input[..input.len() - 4])
        .fails(1, &["cut short"]);
    folder
        .pipe("--format npy", array("<f8", "(0,)", b""))
        .fails(1, &["<f8"]);
}

#[test]
fn tables_are_read_as_spreadsheets_write_them() {
    for (arguments, input, expected) in [
        (
            "-k name",
            "Price;Name\n1,5;Eva\n2,5;Eva\n",
            "Price;Name\n1,5;Eva\n",
        ),
        (
            "-k 1 --order sorted",
            "Sales, May,,\n,,\nid,a,b\n2,x,y\n,,\n1,x,y\n2,z,z\n",
            "Sales, May,,\n1,x,y\n2,x,y\n",
        ),
        (
            "-k 2 --order sorted",
            "sep=|\nz|y\n1|b\n2|a\n",
            "sep=|\nz|y\n2|a\n1|b\n",
        ),
        ("", "price\n1,50\n2,50\n1,50\n", "price\n1,50\n2,50\n"),
        ("", "a,b,c\n1,2\n3,4\n1,2\n", "a,b,c\n1,2\n3,4\n"),
        (
            "-k size",
            "item,size\nnail,5\" long\nbolt,6\nscrew,5\" long\n",
            "item,size\nnail,5\" long\nbolt,6\n",
        ),
        (
            "-c -k a",
            "a,b,c\r\n1\r\n1,2,3\r\n2,,",
            "a,b,c,count\r\n1,,,2\r\n2,,,1\n",
        ),
        ("--no-header", "a\tb\n\"a\"\tb\n", "a\tb\n"),
        ("-k id", "id", "id\n"),
        ("-k id", "", ""),
    ] {
        let output = Folder::new()
            .pipe(&format!("--format csv {arguments}"), input)
            .text();
        assert_eq!(output.replace("id,a,b\n", ""), expected, "{input:?}");
        assert!(!input.contains("id,a,b") || output.contains("May,,\nid,a,b\n1"));
    }
}

#[test]
fn an_ambiguous_table_is_an_error() {
    let folder = Folder::new()
        .with("a.csv", "x,y\n1,2\n")
        .with("b.csv", "y,z\n2,1\n")
        .with("none.csv", "");
    folder
        .run("a.csv b.csv")
        .fails(1, &["b.csv", "a.csv", "header"]);
    assert_eq!(folder.run("none.csv a.csv a.csv").text(), "x,y\n1,2\n");
    folder.run("a.csv -k 3").fails(1, &["\"x\", \"y\""]);
    folder
        .pipe("--format csv", "a,b;c\n1,2;3\n")
        .fails(1, &["-t"]);
    folder
        .pipe("--format csv -k 1", "name\nLee, Ann\nKim, Jo\nKim, Al\n")
        .fails(1, &["-t"]);
    folder
        .pipe("--format csv -k a", "A,a \n1,2\n")
        .fails(1, &["number"]);
    assert_eq!(
        folder
            .pipe("--format csv --rejects bad", "a,b\n1,2\n3,\"x\n4,y\n")
            .text(),
        "a,b\n1,2\n"
    );
    assert_eq!(folder.text("bad"), "3,\"x\n4,y\n");
}

#[test]
fn json_keys_are_text_and_bad_json_says_where() {
    let folder = Folder::new();
    let count = |arguments: &str, values: &[&str]| {
        folder
            .pipe(&format!("--format jsonl {arguments}"), values.join("\n"))
            .text()
            .lines()
            .count()
    };
    assert_eq!(
        count(
            "-k a",
            &[
                r#"{"a":7}"#,
                r#"{"a":"7"}"#,
                r#"{"a":7.0}"#,
                r#"{"a":-Infinity}"#
            ]
        ),
        3
    );
    assert_eq!(
        count("-k a", &[r#"{"a":"\ud800"}"#, r#"{"a":"\ud801"}"#]),
        2
    );
    assert_eq!(
        count("-k a.b", &[r#"{"a.b":1,"a":{"b":2}}"#, r#"{"a":{"b":1}}"#]),
        1
    );
    assert_eq!(
        count(
            "-k a.1.b",
            &[r#"{"a":[0,{"b":1}]}"#, r#"{"a":[1,{"b":1}]}"#]
        ),
        1
    );
    assert_eq!(
        folder
            .pipe("--format json", "{\"a\":1}\n{ \"a\": 1 }")
            .text(),
        "{\"a\":1}\n"
    );
    folder
        .pipe("--format jsonl -k nmae", "{\"name\":1,\"age\":2}\n")
        .fails(1, &["\"nmae\"", "\"name\", \"age\""]);
    folder
        .pipe("--format jsonl", "1\n\n{\"a\":\n")
        .fails(1, &[":3: ", "too soon"]);
    folder
        .pipe("--format jsonl", "[".repeat(1_000_000))
        .fails(1, &["deeper"]);
    for (array, cause) in [
        ("[1,\n2", "cut short"),
        ("[1,\n2,]", "comma"),
        ("[1,\n2]\n[3]", "jsonl"),
        ("[1,\n{2}]", "not JSON"),
    ] {
        folder
            .pipe("--format json", array)
            .fails(1, &[":2: ", cause]);
    }
}
