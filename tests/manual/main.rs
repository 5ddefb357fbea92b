//! The examples of the README, the guide and `--help`. Those with Redis are in `tests/services`.

#[path = "../common/mod.rs"]
mod common;

use std::error::Error;

use common::manual::{GUIDE, example_folder, examples, shell};
use common::*;

/// The examples that call `cargo` are left to `.ci/run`.
#[test]
fn the_commands_run() {
    let folder = example_folder();
    let mut count = 0;
    for example in examples("sh") {
        if !example.starts_with("cargo") && !example.contains("redis://") {
            let small = example
                .replace("e9", "e4")
                .replace("20M", "20k")
                .replace("50M", "50k");
            shell(&folder, &small);
            count += 1;
        }
    }
    assert!(count > 10);
}

#[test]
fn the_examples_of_the_help_run() {
    let folder = example_folder();
    let help = folder.run("--help").text();
    let lines = help
        .lines()
        .filter(|line| line.starts_with("  extdedup "))
        .map(str::trim);
    let commands = Vec::from_iter(lines.filter_map(|line| Some(line.split_once("  ")?.0)));
    assert!(commands.len() > 5 && help.lines().all(|line| line.chars().count() <= 100));
    shell(
        &folder,
        &commands.join("\n").replace("demo", "demo --count 1000"),
    );
}

#[test]
fn the_guides_equivalents_of_sort_uniq_and_awk_give_the_same_output() {
    let folder = example_folder()
        .with("f", "b:1:x 2\nb:1:x 2\na:2:x 1\nb:3:x 3\nB:1:X 2\n")
        .with("numbers", "10\n9\n10\n");
    let rows = GUIDE
        .lines()
        .map(|line| Vec::from_iter(line.split('`').skip(1).step_by(2)));
    let pairs = Vec::from_iter(rows.filter(|cells| cells.len() > 1 && cells[1].ends_with(" f")));
    assert!(pairs.len() > 10);
    for cells in pairs {
        let setup = if cells[1].contains("decimal") {
            "cp numbers f;"
        } else {
            "cp lines f;"
        };
        let [theirs, ours] = [cells[0], cells[1]].map(|command| {
            shell(
                &folder,
                &format!(
                    "cp -n f lines || true; {setup} {}",
                    command.replace("\\|", "|")
                ),
            )
        });
        assert_eq!(
            String::from_utf8(theirs),
            String::from_utf8(ours),
            "{cells:?}"
        );
    }
}

/// Runs copies of the examples, and then checks that this file contains each example.
#[test]
fn the_rust_examples_run() -> Result<(), Box<dyn Error>> {
    let folder = Folder::new()
        .with("pages.jsonl", "{\"url\":1}\n{\"url\":2}\n")
        .with("known.txt", "1");
    std::env::set_current_dir(folder.0.path())?;
    let url = "https://a.example/";
    let fetch = |_| std::io::Result::Ok(());

    use extdedup::{Job, Size};

    let mut job = Job::new(["pages.jsonl"], "new.jsonl");
    job.except.push("known.txt".into());
    job.options.keys = vec!["url".into()];
    job.options.mem = Size::mib(256);
    let report = job.run()?;
    println!("{} new pages", report.written);

    let seen = extdedup::SeenSet::open("crawl.seen")?;
    let claim = seen.claim(url)?;
    if claim.is_new() {
        fetch(url)?; // On an error the claim is dropped, and the URL is new again.
        claim.commit()?;
    }

    assert!(folder.text("new.jsonl") == "{\"url\":2}\n" && seen.contains(url)?);
    let words = |text: &str| String::from_iter(text.split_whitespace());
    let is_here = |example: &&str| words(include_str!("main.rs")).contains(&words(example));
    assert!(examples("rust").len() == 2 && examples("rust").iter().all(is_here));
    Ok(std::env::set_current_dir("/")?)
}
