//! What to say about a command line that does not parse.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};

use super::stdio::say;

/// Flags of `sort` and `uniq` that this command lacks, and what to do instead.
const SORT_AND_UNIQ_FLAGS: [(&str, &str); 9] = [
    (
        "-u --unique",
        "duplicates always go. For `sort -u` say --order sorted, and for `uniq -u` --singletons",
    ),
    (
        "-n -g --numeric-sort --general-numeric-sort",
        "for whole numbers, sorted by value, say --format decimal",
    ),
    (
        "-r --reverse",
        "say --order sorted, and pipe the output through `tac`",
    ),
    (
        "-f --skip-fields",
        "for `sort -f` say -i; for `uniq -f` name the fields to compare with -k",
    ),
    ("-b --ignore-leading-blanks", "say --trim"),
    (
        "-s -m --stable --merge",
        "a key's first record is kept, and inputs need not be sorted",
    ),
    (
        "-D --all-repeated",
        "-d writes each repeated key once, and --dropped FILE its other records",
    ),
    ("--parallel", "say --threads"),
    ("--buffer-size", "say --mem"),
];

pub fn explain_and_exit(error: &clap::Error) -> ! {
    let message = error.to_string();
    let shown = advice_for_unknown_flag(error)
        .unwrap_or_else(|| std::env::args_os().fold(message.clone(), without_password));
    if shown == message {
        error.exit();
    }
    say(shown.trim_end());
    std::process::exit(error.exit_code())
}

fn advice_for_unknown_flag(error: &clap::Error) -> Option<String> {
    if error.kind() != ErrorKind::UnknownArgument {
        return None;
    }
    let flag = error.get(ContextKind::InvalidArg)?.to_string();
    let (_, advice) = SORT_AND_UNIQ_FLAGS
        .iter()
        .find(|(flags, _)| flags.split(' ').any(|known| known == flag))?;
    Some(format!("extdedup: there is no {flag}: {advice}"))
}

/// Clap quotes an unexpected argument, which may be a Redis address with a password.
fn without_password(message: String, argument: OsString) -> String {
    let text = argument.to_string_lossy();
    let after_flag = text.strip_prefix('-').and_then(|flag| flag.split_once('='));
    let value = after_flag.map_or(&*text, |(_, value)| value);
    message.replace(value, &extdedup::display_path(value.as_ref()))
}
