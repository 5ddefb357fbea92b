//! What can go wrong, in words that say what failed, where, and what to do.

use std::io;
use std::path::Path;

use crate::budget::Size;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job stopped. Its output file is untouched, unless this is [`NotRemembered`](Self::NotRemembered).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The options make no sense together.
    #[error("{0}")]
    Usage(String),

    /// The input is not what its format says.
    #[error("{place}: {problem}")]
    Input {
        /// The input's name, with a line or an offset where there is one.
        place: String,
        /// What is wrong there.
        problem: String,
    },

    /// Reading an input or writing an output failed.
    #[error("cannot {action} {name}: {source}")]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file it was tried on.
        name: String,
        /// What the system answered.
        source: io::Error,
    },

    /// Spilling to the temporary folder failed.
    #[error(
        "cannot spill to {folder}: {source}; name another folder with --temp-dir, or raise --mem"
    )]
    Spill {
        /// The temporary folder.
        folder: String,
        /// What the system answered.
        source: io::Error,
    },

    /// Something does not fit under the memory cap.
    #[error("{what} needs --mem {} or more", Size::rounded_up(*.needed))]
    Memory {
        /// What does not fit, and where it is.
        what: String,
        /// A cap, in bytes, under which it would.
        needed: u64,
    },

    /// The system would not give memory or a thread that the cap allows.
    #[error("the system refused memory or a thread: {0}; lower --mem or --threads")]
    Refused(#[source] io::Error),

    /// The output is complete and has its name, but then the store, the filter or the file to append
    /// to failed. Keep the output; a later run may write some of its records again.
    #[error("the output is complete, but a later run may repeat its records: {0}")]
    NotRemembered(#[source] Box<Error>),

    /// Whatever was reading the output has gone away, as `head` does.
    #[error("the output was closed")]
    OutputClosed,

    /// [`Progress::cancel`](crate::Progress::cancel) was called.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    pub(crate) fn io(action: &'static str, name: &str, source: io::Error) -> Self {
        // Readers and writers carry our own errors through `io::Error`.
        source.downcast().unwrap_or_else(|source| Self::Io { action, name: name.into(), source })
    }

    pub(crate) fn input(place: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Input { place: place.into(), problem: problem.into() }
    }
}

pub(crate) fn usage<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Usage(message.into()))
}

/// A user's bytes for a message: quoted, shortened, and unable to drive a terminal.
pub(crate) fn quoted(bytes: &[u8]) -> String {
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
    let Some((scheme, rest)) = text.split_once(':').filter(is_url) else { return text.into() };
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
        if ["key=", "db=", "evictable="].iter().any(|name| str::starts_with(parameter, name)) {
            parameter
        } else {
            "***"
        }
    };
    format!("{scheme}:{user}{place}?{}", query.split('&').map(shown).collect::<Vec<_>>().join("&"))
}

pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}
