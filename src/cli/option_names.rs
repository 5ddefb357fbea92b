//! The flag for each option that the library's messages mention.

use extdedup::{Message, OptionName};

/// The text of `message`, with its options written as flags.
pub fn with_flags(message: &Message) -> String {
    message.with_names(flag)
}

fn flag(option: OptionName) -> String {
    let flag = match (option.field, option.value) {
        ("occurring", Some("repeatedly")) => return "-d".into(),
        ("occurring", Some("once")) => return "--singletons".into(),
        ("recall", Some("dry_run")) => return "--dry-run".into(),
        ("keys", _) => "-k".into(),
        ("delimiter", _) => "-t".into(),
        ("output", _) => "-o".into(),
        ("count", _) => "-c".into(),
        ("ignore_case", _) => "-i".into(),
        ("zero_terminated", _) => "-z".into(),
        ("other_keys", _) => "--other-key".into(),
        ("nulls", _) => "--null".into(),
        ("masks", _) => "--mask".into(),
        (field, _) => format!("--{}", field.replace('_', "-")),
    };
    match option.value {
        Some(value) => format!("{flag} {value}"),
        None => flag,
    }
}
