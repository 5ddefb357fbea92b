//! The errors that filters in files and in Redis have in common.

use std::{fmt, io};

use crate::error::{Error, InputErrorKind};

pub fn not_found(name: &str) -> Error {
    let problem = "there is no such filter; `extdedup bloom create` makes one";
    let source = io::Error::new(io::ErrorKind::NotFound, problem);
    Error::io("open", name, source)
}

pub fn damaged(name: &str, how: impl fmt::Display) -> Error {
    let problem =
        format!("this filter is damaged: {how}; restore it from a copy, or build it again");
    InputErrorKind::Damaged.at(name, problem)
}

/// The error for a filter that is no longer the one that was opened.
pub fn changed(name: &str, how: &str) -> Error {
    let problem = format!("this filter has been {how} since it was opened; open it again");
    InputErrorKind::Changed.at(name, problem)
}
