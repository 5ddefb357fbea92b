//! What a person sees, on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::{Folder, u32s};

struct Terminal {
    screen: vt100::Parser,
    master: File,
    child: Child,
}

impl Terminal {
    fn run(folder: &Folder, arguments: &str, columns: u16) -> Self {
        let master =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).unwrap();
        pty::unlockpt(&master).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let slave = File::options()
            .write(true)
            .open(name.to_str().unwrap())
            .unwrap();
        tcsetwinsize(
            &slave,
            Winsize {
                ws_row: 24,
                ws_col: columns,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        let child = folder
            .command(arguments)
            .env("TERM", "xterm")
            .stdout(slave.try_clone().unwrap())
            .stderr(slave)
            .spawn()
            .unwrap();
        Self {
            screen: vt100::Parser::new(24, columns, 0),
            master: master.into(),
            child,
        }
    }

    /// The screen once it shows `text`, or once the command has ended.
    fn wait_for(&mut self, text: &str) -> String {
        let mut bytes = [0; 4096];
        while !self.screen.screen().contents().contains(text)
            && let Ok(len @ 1..) = self.master.read(&mut bytes)
        {
            self.screen.process(&bytes[..len]);
        }
        self.screen.screen().contents()
    }

    fn wait_for_end(mut self) -> String {
        let screen = self.wait_for("\0");
        self.child.wait().unwrap();
        screen
    }
}

#[test]
fn binary_output_goes_beside_the_input_and_replaces_nothing() {
    let folder = Folder::new().with("ids.bin", u32s([2, 1, 2]));
    let screen = Terminal::run(&folder, "ids.bin", 100).wait_for_end();
    assert!(
        screen.starts_with("3 read, 2 written to ids.dedup.bin, 1 dropped\n"),
        "{screen}"
    );
    assert_eq!(folder.bytes("ids.dedup.bin"), u32s([1, 2]));
    assert!(
        Terminal::run(&folder, "ids.bin", 100)
            .wait_for_end()
            .contains("with -o")
    );
}

#[test]
fn a_bar_takes_one_line_at_any_width_and_a_signal_clears_it() {
    for columns in [30, 120] {
        let folder = Folder::new();
        let mut terminal = Terminal::run(&folder, "--format u32 -o out", columns);
        terminal
            .child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&u32s(0..1_000_000))
            .unwrap();
        let screen = terminal.wait_for("MiB");
        assert!(
            screen.starts_with("Reading") && screen.trim_end().len() <= usize::from(columns),
            "{screen}"
        );
        kill_process(Pid::from_child(&terminal.child), Signal::TERM).unwrap();
        assert_eq!(terminal.wait_for_end().trim(), "");
    }
}

#[test]
fn a_bar_is_cleared_before_records_are_printed() {
    let folder = Folder::new();
    let mut terminal = Terminal::run(&folder, "", 80);
    terminal.wait_for("Reading");
    terminal
        .child
        .stdin
        .take()
        .unwrap()
        .write_all(b"b\na\nb\n")
        .unwrap();
    let screen = terminal.wait_for_end();
    assert!(
        screen
            .lines()
            .map(str::trim_end)
            .take(3)
            .eq(["b", "a", "3 read, 2 written, 1 dropped"]),
        "{screen}"
    );
}
