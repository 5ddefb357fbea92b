//! Makes a user's text safe to show, and sizes easy to read.

use std::path::Path;

/// How many bytes of a user's text a message shows.
const MAX_QUOTED_LEN: usize = 100;

/// The parameters of a URL that are known to hold no secret.
const PUBLIC_PARAMETERS: [&str; 3] = ["key=", "db=", "evictable="];

/// A user's bytes for a message: quoted, shortened, and with control characters escaped.
pub fn quoted(bytes: &[u8]) -> String {
    let shown = &bytes[..bytes.len().min(MAX_QUOTED_LEN)];
    let text = printable(&String::from_utf8_lossy(shown));
    let ellipsis = if shown.len() < bytes.len() { "…" } else { "" };
    format!("\"{text}{ellipsis}\"")
}

/// A path for a message, with control characters escaped and a URL's password hidden.
pub fn display_path(path: &Path) -> String {
    printable(&without_password(&path.to_string_lossy()))
}

/// Hides everything before the last `@`, since a malformed URL's password can be anywhere there.
fn without_password(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once(':') else {
        return text.into();
    };
    let is_url = rest.starts_with("//") || scheme.to_ascii_lowercase().starts_with("redis");
    if !is_url {
        return text.into();
    }
    let (credentials, rest) = match rest.rsplit_once('@') {
        // Either the password has a `?` or a parameter has an `@`, so the host cannot be found.
        Some((before, _)) if before.contains('?') => return format!("{scheme}://***"),
        Some((_, after)) => ("//***@", after),
        None => ("", rest),
    };
    let Some((address, query)) = rest.split_once('?') else {
        return format!("{scheme}:{credentials}{rest}");
    };
    let mut parameters = Vec::new();
    for parameter in query.split('&') {
        let is_public = PUBLIC_PARAMETERS
            .iter()
            .any(|name| parameter.starts_with(name));
        parameters.push(if is_public { parameter } else { "***" });
    }
    format!("{scheme}:{credentials}{address}?{}", parameters.join("&"))
}

/// Escapes control characters, so that the text cannot send commands to a terminal.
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
    for (shift, unit) in [(30, 'G'), (20, 'M'), (10, 'K')] {
        if bytes != 0 && bytes.trailing_zeros() >= shift {
            return format!("{}{unit}", bytes >> shift);
        }
    }
    format!("{bytes}B")
}
