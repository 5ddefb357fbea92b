//! Python's keyword for each option of the library.

use extdedup::{Message, Options};
use serde::Deserialize;
use serde::de::value::{Error, MapDeserializer};

/// The library's name and the keyword, where they differ.
const RENAMED: [(&str, &str); 5] = [
    ("keys", "key"),
    ("other_keys", "other_key"),
    ("nulls", "null"),
    ("masks", "mask"),
    ("except", "except_"),
];

/// The field that a keyword sets. `None` for the name of a field that has other keywords.
pub fn field_of(keyword: &str) -> Option<&str> {
    if keyword == "occurring" || RENAMED.iter().any(|&(field, _)| field == keyword) {
        return None;
    }
    let renamed = RENAMED.iter().find(|&&(_, known)| known == keyword);
    Some(renamed.map_or(keyword, |&(field, _)| field))
}

/// The text of `message`, with its options written as keyword arguments.
pub fn with_keywords(message: &Message) -> String {
    message.with_names(|option| keyword_argument(option.field, option.value))
}

/// Exported for the tests.
#[pyo3::pyfunction]
pub fn keyword_argument(field: &str, value: Option<&str>) -> String {
    let renamed = RENAMED.iter().find(|&&(known, _)| known == field);
    let keyword = renamed.map_or(field, |&(_, keyword)| keyword);
    match (field, value) {
        ("occurring", Some("once")) => "singletons=True".into(),
        ("occurring", _) => "repeated=True".into(),
        ("recall", _) => "dry_run=True".into(),
        ("threads", Some(number)) => format!("{keyword}={number}"),
        (_, Some(text)) => format!("{keyword}={}", string_literal(text)),
        (_, None) if is_boolean(field) => format!("{keyword}=True"),
        (_, None) => keyword.into(),
    }
}

/// Asks `Options` itself, so that no list of its boolean fields has to be kept.
fn is_boolean(field: &str) -> bool {
    Options::deserialize(MapDeserializer::<_, Error>::new(
        [(field, true)].into_iter(),
    ))
    .is_ok()
}

/// A value may be in quotes already, for a shell. Its escapes, such as `\t`, are Python's too.
fn string_literal(text: &str) -> String {
    let is_quoted = |quote| text.len() > 2 && text.starts_with(quote) && text.ends_with(quote);
    let text = if is_quoted('\'') || is_quoted('"') {
        &text[1..text.len() - 1]
    } else {
        text
    };
    match text {
        "\"" => "'\"'".into(),
        "\\" => r#""\\""#.into(),
        _ => format!("\"{text}\""),
    }
}
