//! What can go wrong, in words that say what failed, where, and what to do.

mod message;

pub mod option_name;
mod text;

use std::{fmt, io};

pub use message::Message;
use option_name::{MEM, TEMP_DIR, THREADS};
pub use text::{display_path, display_size, printable, quoted};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job stopped. Its output file is untouched, unless this is
/// [`NotRemembered`](Self::NotRemembered).
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The options make no sense together.
    Usage(Message),

    /// An input, a store or a filter cannot be used as it is.
    #[non_exhaustive]
    Input {
        /// The kind of problem, for a program to act on.
        kind: InputErrorKind,
        /// The input's name, with a line or an offset where there is one.
        place: String,
        /// What is wrong there.
        problem: Message,
    },

    /// Reading an input or writing an output failed.
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file it was tried on.
        name: String,
        /// What the system answered.
        source: io::Error,
    },

    /// Spilling to the temporary folder failed.
    Spill {
        /// The temporary folder.
        folder: String,
        /// What the system answered.
        source: io::Error,
    },

    /// Something does not fit under the memory cap.
    Memory {
        /// What does not fit, and where it is.
        what: Message,
        /// A cap, in bytes, under which it would.
        needed: u64,
    },

    /// The system would not give memory or a thread that the cap allows.
    Refused(io::Error),

    /// The output is complete and has its name, but then the store, the filter or the file to
    /// append to failed. Keep the output; a later run may write some of its records again.
    NotRemembered(Box<Error>),

    /// Whatever was reading the output has gone away, as `head` does.
    OutputClosed,

    /// [`Progress::cancel`](crate::Progress::cancel) was called.
    Cancelled,
}

/// What is wrong in an [`Error::Input`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputErrorKind {
    /// A record or a file is not what its format says.
    Malformed,
    /// A file could be read in more than one way. An option decides.
    Ambiguous,
    /// A key field is not there.
    MissingField,
    /// The format, the version or the server's set-up is not one that can be used.
    Unsupported,
    /// Two files, or a job and its store or filter, differ in their columns or their kind of key.
    Mismatch,
    /// A file, a store or a filter was changed by another program while it was in use.
    Changed,
    /// A store or a filter is damaged.
    Damaged,

    /// The output file exists, and may hold an earlier run's records.
    AlreadyExists,
    /// A filter is full, or some other limit has been reached.
    LimitReached,
}

impl InputErrorKind {
    /// An error of this kind at `place`.
    pub(crate) fn at(self, place: impl Into<String>, problem: impl Into<Message>) -> Error {
        Error::Input {
            kind: self,
            place: place.into(),
            problem: problem.into(),
        }
    }
}

impl Error {
    /// The text that `Display` writes, for a program that has its own names for the options.
    pub fn message(&self) -> Message {
        Message::from(match self {
            Self::Usage(message) => message.template().into(),
            Self::Input { place, problem, .. } => format!("{place}: {}", problem.template()),
            Self::Io {
                action,
                name,
                source,
            } => match source
                .get_ref()
                .and_then(|cause| cause.downcast_ref::<Message>())
            {
                Some(cause) => format!("cannot {action} {name}: {}", cause.template()),
                None => format!("cannot {action} {name}: {source}"),
            },
            Self::Spill { folder, source } => format!(
                "cannot spill to {folder}: {source}; name another folder with {TEMP_DIR}, or raise {MEM}"
            ),
            Self::Memory { what, needed } => {
                let needed = display_size(needed.next_multiple_of(1 << 20));
                format!("{} needs {} or more", what.template(), MEM.set(&needed))
            }
            Self::Refused(source) => {
                format!("the system refused memory or a thread: {source}; lower {MEM} or {THREADS}")
            }
            Self::NotRemembered(cause) => format!(
                "the output is complete, but a later run may repeat its records: {}",
                cause.message().template()
            ),
            Self::OutputClosed => "the output was closed".into(),
            Self::Cancelled => "cancelled".into(),
        })
    }

    pub(crate) fn io(action: &'static str, name: &str, source: io::Error) -> Self {
        // Readers and writers carry our own errors through `io::Error`.
        source.downcast().unwrap_or_else(|source| Self::Io {
            action,
            name: name.into(),
            source,
        })
    }

    pub(crate) fn malformed(place: impl Into<String>, problem: impl Into<Message>) -> Self {
        InputErrorKind::Malformed.at(place, problem)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io { source, .. } | Self::Spill { source, .. } | Self::Refused(source) => {
                Some(source)
            }
            Self::NotRemembered(cause) => Some(cause),
            _ => None,
        }
    }
}

pub(crate) fn usage<T>(message: impl Into<Message>) -> Result<T> {
    Err(Error::Usage(message.into()))
}
