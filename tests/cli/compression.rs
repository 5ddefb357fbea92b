//! Compressed inputs and outputs.

use std::io::Write;

use crate::{Folder, lines, needed_cap};

#[test]
fn every_member_is_read_and_a_truncated_or_damaged_file_is_an_error() {
    for extension in ["gz", "zst", "xz", "BZ2"] {
        let text = lines(0..30_000);
        let folder = Folder::new();
        folder
            .pipe(&format!("-S 16M -o one.{extension}"), &text)
            .bytes();
        folder
            .pipe(&format!("-S 16M -o two.{extension}"), "5\nlast\n")
            .bytes();
        let one = folder.bytes(&format!("one.{extension}"));
        let both = [one.clone(), folder.bytes(&format!("two.{extension}"))].concat();
        let mut damaged = one.clone();
        damaged[one.len() / 2] ^= 0x55;

        let name = format!("input.txt.{extension}");
        let mut folder = folder.with(&name, both);
        assert_eq!(
            folder.run(&format!("-S 16M {name}")).text(),
            text.clone() + "last\n"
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
    encoder.write_all(b"a\na\n").unwrap();
    encoder.flush().unwrap();
    let folder = Folder::new().with("wide.zst", encoder.finish().unwrap());
    let message = folder.run("-S 16M wide.zst").fails(1, &["needs --mem"]);
    assert_eq!(
        folder
            .run(&format!("-S {} wide.zst", needed_cap(&message)))
            .text(),
        "a\n"
    );

    // The large window is only in the second frame.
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
