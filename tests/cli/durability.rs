//! A key is remembered only once its record has reached the reader.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::manual::{example_folder, shell};
use crate::{Folder, Live, lines};

/// The three ways to remember keys between runs.
const STATE_OPTIONS: [&str; 3] = ["--seen s", "--bloom f", "--append-to list.txt"];

fn with_filter(count: u64) -> Folder {
    let folder = Folder::new().with("a.txt", lines(0..count));
    folder
        .run("bloom create f --capacity 1M --error-rate 1e-9")
        .bytes();
    folder
}

#[test]
fn nothing_is_remembered_if_the_reader_leaves_before_the_last_record() {
    for state in STATE_OPTIONS {
        for count in [2, 50, 100_000] {
            let folder = with_filter(count);
            for reads_once in [false, true] {
                let mut child = folder.command(&format!("a.txt {state}")).spawn().unwrap();
                let mut pipe = child.stdout.take().unwrap();
                // Like `head`, this reader takes all that is in the pipe, and closes it later.
                std::thread::sleep(Duration::from_millis(50));
                if reads_once {
                    assert!(pipe.read(&mut vec![0; 1 << 21]).unwrap() > 0);
                }
                std::thread::sleep(Duration::from_millis(20));
                drop(pipe);
                let ended = child.wait_with_output().unwrap();
                assert!(ended.status.success(), "{ended:?}");
            }
            assert!(
                folder.run(&format!("a.txt {state}")).text() == lines(0..count),
                "{state}"
            );
            assert_eq!(folder.run(&format!("a.txt {state}")).text(), "");
        }
    }
}

#[test]
fn a_socket_is_treated_like_a_pipe() {
    let folder = Folder::new().with("a.txt", lines(0..50));
    let run = |read: &dyn Fn(UnixStream) -> String| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let mut child = folder
            .command("a.txt --seen s")
            .stdout(OwnedFd::from(theirs))
            .spawn()
            .unwrap();
        let text = read(ours);
        assert!(child.wait().unwrap().success());
        text
    };
    let first_byte = |mut socket: UnixStream| socket.read(&mut [0]).unwrap().to_string();
    let all = |socket| std::io::read_to_string(socket).unwrap();
    assert_eq!(
        [run(&first_byte), run(&all), run(&all)],
        ["1".into(), lines(0..50), "".into()]
    );
}

#[test]
fn a_live_pipe_remembers_the_rounds_that_were_read() {
    for state in STATE_OPTIONS {
        let folder = with_filter(0);
        let mut live = Live::new(&folder, state);
        assert_eq!([live.send("a\n"), live.send("b\n")], ["a\n", "b\n"]);
        live.write("unread\n");
        std::thread::sleep(Duration::from_millis(100));
        drop(live);
        assert_eq!(
            folder.pipe(state, "a\nunread\n").text(),
            "unread\n",
            "{state}"
        );
    }
}

#[test]
fn closed_standard_streams_are_errors() {
    let folder = example_folder().with("few.txt", "a\n");
    let script = "for state in '' '--seen s' '--seen s -o /dev/stdout'; do
            extdedup few.txt $state >&- 2>/dev/null || echo $?
        done
        extdedup -o few.txt <&- 2>/dev/null || echo $?
        extdedup few.txt --seen s";
    assert_eq!(shell(&folder, script), b"1\n1\n1\n1\na\n");
}

#[test]
fn only_the_main_output_may_lose_its_reader() {
    let folder = Folder::new().with("a.txt", "a\na\n");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ended = folder
        .command("a.txt -o kept --dropped -")
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!(
        (ended.status.code(), folder.names()),
        (Some(1), vec!["a.txt".into()])
    );
}

#[test]
fn a_kill_while_appending_leaves_whole_records() {
    let text: String = (0..300_000)
        .map(|number| format!("{number:070}\n"))
        .collect();
    let folder = Folder::new().with("a.txt", &text);
    for _ in 0..5 {
        fs::write(folder.path("list.txt"), "old\n").unwrap();
        let mut child = folder
            .command("a.txt --append-to list.txt -o new --force")
            .spawn()
            .unwrap();
        while fs::metadata(folder.path("list.txt")).unwrap().len() == 4 {}
        child.kill().unwrap();
        child.wait().unwrap();
        // The lock is held until the append is complete.
        File::open(folder.path("list.txt")).unwrap().lock().unwrap();
        let list = folder.text("list.txt");
        assert!(list == "old\n" || list[4..] == text, "{} bytes", list.len());
        assert!(folder.text("new") == text);
    }
}

/// Returns false where the file system has no such attributes.
fn set_attribute(folder: &Folder, file: &str, name: &str, value: &[u8]) -> bool {
    let outcome = setxattr(folder.path(file), name, value, XattrFlags::empty());
    assert!(
        matches!(outcome, Ok(()) | Err(rustix::io::Errno::NOTSUP)),
        "{outcome:?}"
    );
    outcome.is_ok()
}

fn attribute(folder: &Folder, file: &str, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    getxattr(folder.path(file), name, &mut value)
        .ok()
        .map(|len| value[..len].to_vec())
}

#[test]
fn the_next_run_undoes_an_append_that_a_power_cut_has_torn() {
    // The attribute says that an append from byte 4 to byte 9000 was under way.
    let record = [4u64, 9000].map(u64::to_le_bytes).concat();
    for (len, is_torn) in [(4096, true), (4097, false)] {
        let list = format!("old\n{}", "x".repeat(len - 4));
        let folder = Folder::new().with("list.txt", &list);
        if set_attribute(&folder, "list.txt", "user.extdedup.append", &record) {
            assert_eq!(
                folder.pipe("--append-to list.txt", "old\nnew\n").text(),
                "new\n"
            );
            assert_eq!(
                folder.text("list.txt"),
                format!("{}\nnew\n", if is_torn { "old" } else { &list })
            );
            assert_eq!(attribute(&folder, "list.txt", "user.extdedup.append"), None);
        }
    }
}

#[test]
fn appending_again_does_not_replace_the_finished_output() {
    let folder = Folder::new().with("a.txt", "a\n");
    folder.run("a.txt --append-to list.txt -o new.txt").bytes();
    folder
        .run("a.txt --append-to list.txt -o new.txt")
        .fails(1, &["--force"]);
    assert_eq!(folder.text("new.txt"), "a\n");
    folder
        .run("a.txt --append-to list.txt -o new.txt --force")
        .bytes();
    assert_eq!(folder.text("new.txt"), "");
}

/// An ACL in Linux's format: the owner and user 1234 may read and write, and the group may not.
fn acl() -> Vec<u8> {
    let entries: [(u16, u16, u32); 5] = [
        (1, 6, !0),
        (2, 6, 1234),
        (4, 0, !0),
        (16, 6, !0),
        (32, 0, !0),
    ];
    let entry = |(tag, rights, id): (u16, u16, u32)| {
        [
            &tag.to_le_bytes()[..],
            &rights.to_le_bytes(),
            &id.to_le_bytes(),
        ]
        .concat()
    };
    [2u32.to_le_bytes().to_vec(), entries.map(entry).concat()].concat()
}

#[test]
fn a_replaced_file_keeps_its_attributes_and_gains_no_others() {
    const ACL: &str = "system.posix_acl_access";
    let folder = Folder::new()
        .with("shared", "a\na\n")
        .with("private", "a\na\n");
    fs::set_permissions(folder.path("private"), fs::Permissions::from_mode(0o640)).unwrap();
    let attributes = [("user.origin", b"crm".to_vec()), (ACL, acl())];
    let attributes = attributes.map(|(name, value)| {
        (
            name,
            set_attribute(&folder, "shared", name, &value).then_some(value),
        )
    });
    set_attribute(&folder, ".", "system.posix_acl_default", &acl());
    for file in ["shared", "private"] {
        folder.run(&format!("{file} -o {file}")).bytes();
        assert_eq!(folder.text(file), "a\n");
    }
    for (name, value) in attributes {
        assert_eq!(attribute(&folder, "shared", name), value);
    }
    assert_eq!(attribute(&folder, "private", ACL), None);
    assert_eq!(
        fs::metadata(folder.path("private")).unwrap().mode() & 0o777,
        0o640
    );
}

#[test]
fn an_interrupt_ends_the_wait_for_a_reader() {
    let folder = Folder::new().with("a.txt", "a\nb\n");
    let mut child = folder
        .command("a.txt --seen s")
        .stdin(Stdio::null())
        .spawn()
        .unwrap();
    let mut pipe = child.stdout.take().unwrap();
    pipe.read_exact(&mut [0]).unwrap();
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    assert_eq!(child.wait().unwrap().code(), None);
    assert_eq!(folder.run("a.txt --seen s").text(), "a\nb\n");
}
