//! The flag for each option that the library's messages mention.

use extdedup::Message;

/// The text of `message`, with its options written as flags.
pub fn with_flags(message: &Message) -> String {
    message.with_names(|option| flag(option.field, option.value))
}

pub fn flag(field: &str, value: Option<&str>) -> String {
    let flag = match field {
        // For these two fields, the value is part of the flag's name.
        "occurring" if value == Some("once") => return "--singletons".into(),
        "occurring" => return "-d".into(),
        "recall" => return "--dry-run".into(),
        "keys" => "-k".into(),
        "delimiter" => "-t".into(),
        "output" => "-o".into(),
        "count" => "-c".into(),
        "ignore_case" => "-i".into(),
        "zero_terminated" => "-z".into(),
        "other_keys" => "--other-key".into(),
        "nulls" => "--null".into(),
        "masks" => "--mask".into(),
        _ => format!("--{}", field.replace('_', "-")),
    };
    match value {
        Some(value) => format!("{flag} {value}"),
        None => flag,
    }
}
