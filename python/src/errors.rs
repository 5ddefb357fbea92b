//! The library's errors as Python's exceptions.

use std::io;

use extdedup::{Error, InputErrorKind};
use pyo3::exceptions::{
    PyBrokenPipeError, PyKeyboardInterrupt, PyMemoryError, PyOSError, PyValueError,
};
use pyo3::prelude::*;

use crate::flag_names::with_flags;
use crate::option_names::with_keywords;

pyo3::create_exception!(
    extdedup,
    NotRememberedError,
    PyOSError,
    "The output is complete, but a later run may repeat its records: \
     the store, filter or list failed."
);

/// The exception's text names options as keywords. Its attribute `_with_flags` has the same text
/// for `extdedup-ray`, and an input error also gets the attribute `kind`.
pub fn exception(error: Error) -> PyErr {
    let message = error.message();
    let text = with_keywords(&message);
    let exception = match &error {
        // Python picks the subclass by the error number, and PyO3 by the error kind.
        Error::Io { source, .. } | Error::Spill { source, .. } => match source.raw_os_error() {
            Some(number) => PyOSError::new_err((number, text)),
            None => io::Error::new(source.kind(), text).into(),
        },
        Error::Memory { .. } | Error::Refused(_) => PyMemoryError::new_err(text),
        Error::NotRemembered(_) => NotRememberedError::new_err(text),
        Error::OutputClosed => PyBrokenPipeError::new_err(text),
        Error::Cancelled => PyKeyboardInterrupt::new_err(text),
        _ => PyValueError::new_err(text),
    };
    Python::attach(|py| {
        // Setting an attribute fails only for lack of memory, and the exception matters more.
        let instance = exception.value(py);
        let _ = instance.setattr("_with_flags", with_flags(&message));
        if let Error::Input { kind, .. } = error {
            let _ = instance.setattr("kind", kind_name(kind));
        }
    });
    exception
}

/// The variant's name in snake case, such as `missing_field`.
fn kind_name(kind: InputErrorKind) -> String {
    let mut name = String::new();
    for letter in format!("{kind:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// Runs `work` while other Python threads may run, and raises its error.
pub fn detached<T: Send>(
    py: Python,
    work: impl FnOnce() -> extdedup::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(exception)
}
