//! Compressed inputs and outputs.

use std::io::Write;

use crate::{Folder, needed_cap};

#[test]
fn every_member_is_read_and_a_cut_or_damaged_archive_is_an_error() {
    for extension in ["gz", "zst", "xz", "BZ2"] {
        let lines: String = (0..30_000).map(|number| format!("{number}\n")).collect();
        let folder = Folder::new();
        folder
            .pipe(&format!("-S 16M -o one.{extension}"), &lines)
            .bytes();
        folder
            .pipe(&format!("-S 16M -o two.{extension}"), "5\nlast\n")
            .bytes();
        let one = folder.bytes(&format!("one.{extension}"));
        let (both, mut damaged) = (
            [one.clone(), folder.bytes(&format!("two.{extension}"))].concat(),
            one.clone(),
        );
        damaged[one.len() / 2] ^= 0x55;

        let name = format!("input.txt.{extension}");
        let mut folder = folder.with(&name, both);
        assert_eq!(
            folder.run(&format!("-S 16M {name}")).text(),
            lines.clone() + "last\n"
        );
        for bytes in [
            &one[..one.len() - 1],
            &one[..one.len() / 2],
            &damaged,
            &one[1..],
            b"",
        ] {
            folder = folder.with(&name, bytes);
            folder
                .run(&format!("--format lines {name} -o out"))
                .fails(1, &[&name, "cut short or damaged"]);
            assert!(!folder.path("out").exists());
        }
    }
}

#[test]
fn a_large_window_is_refused_with_a_cap_that_then_works() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(26).unwrap();
    encoder
        .write_all(b"a\na\n")
        .and_then(|()| encoder.flush())
        .unwrap();
    let folder = Folder::new().with("wide.zst", encoder.finish().unwrap());
    let message = folder.run("-S 16M wide.zst").fails(1, &["needs --mem"]);
    assert_eq!(
        folder
            .run(&format!("-S {} wide.zst", needed_cap(&message)))
            .text(),
        "a\n"
    );

    let later = [
        zstd::encode_all(&b"b\n"[..], 1).unwrap(),
        folder.bytes("wide.zst"),
    ]
    .concat();
    folder
        .with("later.zst", later)
        .run("-S 32M later.zst")
        .fails(1, &["later.zst", "needs --mem"]);
}
