//! Makes a user's text safe to show, and sizes easy to read.

use std::path::Path;

/// A user's bytes for a message: quoted, shortened, and unable to drive a terminal.
pub fn quoted(bytes: &[u8]) -> String {
    const SHOWN: usize = 100;
    let text = printable(&String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]));
    format!("\"{text}{}\"", if bytes.len() > SHOWN { "…" } else { "" })
}

/// A path for a message, with control characters escaped and a URL's password hidden.
pub fn display_path(path: &Path) -> String {
    printable(&without_password(&path.to_string_lossy()))
}

/// Hides more than it must, since a malformed URL's password can be anywhere before an `@`.
fn without_password(text: &str) -> String {
    let is_url = |&(scheme, rest): &(&str, &str)| {
        rest.starts_with("//") || scheme.to_ascii_lowercase().starts_with("redis")
    };
    let Some((scheme, rest)) = text.split_once(':').filter(is_url) else {
        return text.into();
    };
    let (user, rest) = match rest.rsplit_once('@') {
        // Either the user's part has a question mark, or a parameter has an `@`.
        Some((before, _)) if before.contains('?') => return format!("{scheme}://***"),
        Some((_, place)) => ("//***@", place),
        None => ("", rest),
    };
    let Some((place, query)) = rest.split_once('?') else {
        return format!("{scheme}:{user}{rest}");
    };
    let shown = |parameter| {
        if ["key=", "db=", "evictable="]
            .iter()
            .any(|name| str::starts_with(parameter, name))
        {
            parameter
        } else {
            "***"
        }
    };
    format!(
        "{scheme}:{user}{place}?{}",
        query.split('&').map(shown).collect::<Vec<_>>().join("&")
    )
}

pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// A number of bytes in the largest binary unit that divides it, such as `512M`.
pub fn display_size(bytes: u64) -> String {
    let units = [(30, 'G'), (20, 'M'), (10, 'K')];
    match units
        .iter()
        .find(|(shift, _)| bytes != 0 && bytes.trailing_zeros() >= *shift)
    {
        Some((shift, unit)) => format!("{}{unit}", bytes >> shift),
        None => format!("{bytes}B"),
    }
}
