//! Few descriptors, signals at any moment, and inputs that change during a run.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};

use crate::manual::{example_folder, shell};
use crate::{Folder, lines};

#[test]
fn sixty_four_descriptors_are_enough() {
    let folder = example_folder();
    for number in 0..200 {
        let text = lines(number * 4000..number * 4000 + 5000);
        fs::write(folder.path(&format!("part-{number}")), text).unwrap();
    }
    let intersects = " --intersect part-1".repeat(30);
    let script = format!(
        "ulimit -n 64
        extdedup part-* -S 16M -c --order sorted --dropped gone --rejects bad -o out.gz
        extdedup part-* -j 64 -S 4G --format decimal {intersects} -o shared
        for part in part-?? part-1?0; do extdedup $part --seen s --no-output; done
        extdedup part-* -j 64 --seen s --no-output
        extdedup seen export s | wc -l; extdedup out.gz | wc -l; wc -l <shared"
    );
    let counts = String::from_utf8(shell(&folder, &script)).unwrap();
    assert!(
        counts.split_whitespace().eq(["801000", "801000", "5000"]),
        "{counts}"
    );
}

#[test]
fn a_signal_at_any_moment_leaves_the_old_output_or_the_new() {
    let folder = Folder::new();
    folder.run("generate --count 2M -o a.u64").bytes();
    folder.run("generate --count 200k -o a.csv").bytes();
    for job in ["a.u64", "a.csv -k url --order sorted"] {
        let began = Instant::now();
        folder.run(&format!("{job} -S 16M -o out")).bytes();
        let duration = began.elapsed();
        let new = folder.bytes("out");
        let mut stopped = 0;
        for (tenths, signal) in (0..12).zip([Signal::TERM, Signal::HUP].into_iter().cycle()) {
            fs::write(folder.path("out"), "old").unwrap();
            let child = folder
                .command(&format!("{job} -S 16M -o out"))
                .spawn()
                .unwrap();
            std::thread::sleep(duration * tenths / 10);
            kill_process(Pid::from_child(&child), signal).unwrap();
            let ended = child.wait_with_output().unwrap();
            let out = folder.bytes("out");
            assert!(
                out == new || (out == b"old" && ended.status.signal().is_some()),
                "{ended:?}"
            );
            assert_eq!(folder.names(), ["a.csv", "a.u64", "out"]);
            stopped += usize::from(out != new);
        }
        assert!(stopped > 0);
    }
}

#[test]
fn an_input_that_changes_between_the_passes_is_an_error() {
    for (change, words) in [
        (
            "printf 9 | dd of=a bs=1 seek=100000 conv=notrunc",
            "changed",
        ),
        ("echo 1 >a", "shorter"),
        ("tr 0 1 <a >b; mv b a", "changed"),
        ("rm a", "No such file"),
    ] {
        let folder = Folder::new()
            .with("a", lines(0..100_000))
            .with("out", "old");
        shell(&folder, "mkfifo pipe");
        let child = folder.command("a pipe -c -o out").spawn().unwrap();
        let mut pipe = File::create(folder.path("pipe")).unwrap();
        // This is more than all buffers hold, so the first input has been read when it returns.
        pipe.write_all(&b"1\n".repeat(4 << 20)).unwrap();
        shell(&folder, change);
        drop(pipe);
        let ended = child.wait_with_output().unwrap();
        assert!(
            String::from_utf8_lossy(&ended.stderr).contains(words),
            "{ended:?}"
        );
        assert_eq!(
            (ended.status.code(), folder.text("out")),
            (Some(1), "old".into())
        );
    }
}
