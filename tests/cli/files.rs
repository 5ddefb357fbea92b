//! Output files, and mistakes on the command line.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::{Folder, u32s};

#[test]
fn replacing_a_file_follows_its_link_and_keeps_its_mode() {
    let folder = Folder::new().with("real.bin", u32s([9, 8, 9]));
    fs::set_permissions(folder.path("real.bin"), Permissions::from_mode(0o640)).unwrap();
    symlink("real.bin", folder.path("link.bin")).unwrap();
    symlink("new.bin", folder.path("dangling.bin")).unwrap();
    folder.run("link.bin -o link.bin").bytes();
    folder.run("link.bin -o dangling.bin").bytes();
    assert_eq!(
        [folder.bytes("real.bin"), folder.bytes("new.bin")],
        [u32s([8, 9]), u32s([8, 9])]
    );
    assert_eq!(
        folder
            .path("real.bin")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
    assert_eq!(
        folder.names(),
        ["dangling.bin", "link.bin", "new.bin", "real.bin"]
    );
}

#[test]
fn bad_files_are_named_and_change_nothing() {
    let folder = Folder::new()
        .with("good.bin", u32s(0..9))
        .with("cut.bin", [0; 9])
        .with("out.bin", "old");
    folder
        .run("good.bin cut.bin -o out.bin")
        .fails(1, &["cut.bin", "9 bytes"]);
    folder
        .pipe("--format u64 -o out.bin", [0; 12])
        .fails(1, &["standard input", "12 bytes"]);
    folder
        .run("good.bin absent.bin -o out.bin")
        .fails(1, &["absent.bin", "No such file"]);
    folder.run(". -o out.bin").fails(1, &["folder"]);
    folder
        .run("good.bin -o absent/out.bin")
        .fails(1, &["absent/out.bin"]);
    folder.run("generate --count 3M -o big.u64").bytes();
    folder
        .run("big.u64 -S 16M -T absent -o out.bin")
        .fails(1, &["absent", "--temp-dir"]);
    assert_eq!(folder.text("out.bin"), "old");
    assert_eq!(
        folder.names(),
        ["big.u64", "cut.bin", "good.bin", "out.bin"]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_device_is_an_error() {
    Folder::new()
        .pipe("-o /dev/full", "a\n")
        .fails(1, &["/dev/full", "No space"]);
}

#[test]
fn invalid_options_are_usage_errors() {
    let folder = Folder::new()
        .with("a.txt", "a\n")
        .with("b.txt", "b\n")
        .with("a.bin", u32s([1]));
    for (arguments, word) in [
        ("--mem 2048", "2048M"),
        ("-cu a.txt", "--singletons"),
        ("-n a.txt", "--format decimal"),
        ("--parallel=2", "--threads"),
        ("--mem 15M", "16M"),
        ("--format parquet", "bytes:N"),
        ("--encoding klingon", "gbk"),
        ("a.bin a.txt", "--format"),
        ("a.bin -c", "--output-format decimal"),
        ("a.bin -i", "-i does not apply"),
        ("a.bin --order input -o a.roaring", "Roaring"),
        ("a.txt -o a.u32", "--format decimal"),
        ("--except -", "twice"),
        ("a.txt -k 1,3", "repeat -k"),
        ("a.txt -k name --format lines", "--format csv"),
        ("a.txt --except b.txt -o ./b.txt", "except"),
        ("a.txt -o c --dropped c", "another output"),
        ("a.txt --stats a.txt", "an input"),
        ("a.txt --append-to all.gz", "compressed"),
    ] {
        folder.run(arguments).fails(2, &[word]);
    }
    assert_eq!(folder.names(), ["a.bin", "a.txt", "b.txt"]);
}

#[test]
fn messages_escape_control_characters() {
    let folder = Folder::new().with("\x1b[2J.txt", "1\n2\x1b]0;x\x07\n");
    assert!(
        !folder
            .run("--format decimal \x1b[2J.txt")
            .fails(1, &["\\u{1b}[2J.txt:2"])
            .contains(['\x1b', '\x07'])
    );
}

#[test]
fn completions_and_the_man_page_list_the_options() {
    assert!(
        Folder::new()
            .run("completions zsh")
            .text()
            .contains("--temp-dir")
    );
    assert!(Folder::new().run("man").text().contains("temp\\-dir"));
}

#[test]
fn generated_data_follows_its_seed_and_its_limit() {
    let folder = Folder::new();
    for shape in [
        "uniform",
        "zipf",
        "dense",
        "sorted",
        "constant",
        "clustered",
        "timed",
    ] {
        let generate = |seed| {
            folder
                .run(&format!(
                    "generate --count 20000 --distinct 500 --shape {shape} --seed {seed} -o -"
                ))
                .bytes()
        };
        assert!(
            generate(1) == generate(1) && generate(1) != generate(2) && generate(1).len() == 80_000,
            "{shape}"
        );
        assert!(
            folder.pipe("--format u32", generate(1)).bytes().len() <= 4 * 500,
            "{shape}"
        );
    }
}
