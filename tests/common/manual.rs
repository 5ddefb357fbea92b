//! The examples of the manual, and a folder that has the files which they name.

use std::process::{Command, Stdio};

use super::{Folder, Outcome, binary};

pub const GUIDE: &str = include_str!("../../docs/guide.md");
const README: &str = include_str!("../../README.md");

/// Creates the files that the examples name, and stubs for the other programs that they call.
const SETUP_SCRIPT: &str = r#"
    mkdir -p bin dir .local/share/man/man1 .local/share/bash-completion/completions
    ln -s "$EXTDEDUP" bin/extdedup
    program() { printf '#!/bin/sh\n%s\n' "$2" >bin/$1; chmod +x bin/$1; }
    for name in fetch scan-hosts look-up; do program $name cat; done
    program tail 'cat "$2"'
    program dump-ids 'cat ids.u64'
    program discover-hosts 'cat urls.txt'
    make() { seed=$((seed + 1)); extdedup generate --count 200 --seed $seed "$@"; }
    for name in input.bin today.bin yesterday.bin monday.u64 tuesday.u64 ids.u64 urls.txt \
        urls.txt.gz day-1.log.zst access.log links.log today.txt old.txt links.txt failed.txt \
        reported.txt unsubscribed.txt new.jsonl rows.csv products.csv
    do
        case $name in *.log*) make --format lines -o $name ;; *) make -o $name ;; esac
    done
    make --format decimal -o ids.txt
    make --format ipv4 -o visitors.txt
    for name in people customers orders users signups; do
        printf 'id,email,customer,date\n1,a@b.example,Ann,2020\n2,A@b.example,Ann,2020\n' >$name.csv
    done
    printf '\320\325\303\373,x\na,1\n' >export.csv
    for name in pages orders requests; do
        echo '{"url":"http://a/","body":"on 2020-01-01","user_id":1,"product":1}' >$name.jsonl
    done
    echo '[{"author":{"id":1}}]' >posts.json
    echo '{"data":{"items":[{"id":1}]}}' >reply.json
"#;

/// The fenced examples in one language.
pub fn examples(language: &str) -> Vec<&'static str> {
    let blocks = [README, GUIDE]
        .into_iter()
        .flat_map(|page| page.split("```").skip(1).step_by(2));
    blocks
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// A folder with the files of the examples, where [`shell`] finds `extdedup` on its path.
pub fn example_folder() -> Folder {
    let folder = Folder::new();
    shell(&folder, SETUP_SCRIPT);
    folder
}

/// Returns the script's output. Any command that fails, even within a pipeline, fails the test.
#[track_caller]
pub fn shell(folder: &Folder, script: &str) -> Vec<u8> {
    let path = format!(
        "{}:{}",
        folder.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let mut command = Command::new("bash");
    command
        .args(["-exo", "pipefail", "-c", script])
        .current_dir(folder.0.path())
        .env("EXTDEDUP", binary())
        .env("PATH", path)
        .env("LC_ALL", "C")
        .env("HOME", folder.0.path())
        .env("TMPDIR", folder.0.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Outcome::of(&mut command, b"").bytes()
}
