//! Python's values to the library's, and the library's errors to Python's.

use std::io;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use extdedup::{Error, Size};
use pyo3::exceptions::{
    PyBrokenPipeError, PyKeyboardInterrupt, PyMemoryError, PyOSError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyString};

pyo3::create_exception!(
    extdedup,
    NotRememberedError,
    PyOSError,
    "The output is complete, but a later run may repeat its records: the store, filter or list failed."
);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        // Python picks the subclass by the number, and PyO3 by the kind.
        Error::Io { source, .. } | Error::Spill { source, .. } => match source.raw_os_error() {
            Some(number) => PyOSError::new_err((number, message)),
            None => io::Error::new(source.kind(), message).into(),
        },
        Error::Memory { .. } | Error::Refused(_) => PyMemoryError::new_err(message),
        Error::NotRemembered(_) => NotRememberedError::new_err(message),
        Error::OutputClosed => PyBrokenPipeError::new_err(message),
        Error::Cancelled => PyKeyboardInterrupt::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// Runs `work` while other Python threads may run.
pub fn detached<T: Send>(
    py: Python,
    work: impl FnOnce() -> extdedup::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(exception)
}

pub fn parsed<T: FromStr<Err = Error>>(value: &Bound<PyAny>) -> PyResult<T> {
    value.extract::<&str>()?.parse().map_err(exception)
}

/// Bytes, or text such as `1G`, or `None` for the default.
pub fn size(value: &Bound<PyAny>) -> PyResult<Size> {
    match value.is_instance_of::<PyString>() {
        true => parsed(value),
        false => Ok(value
            .extract::<Option<u64>>()?
            .map_or_else(Size::default_cap, Size)),
    }
}

/// Seconds, a `timedelta`, or text such as `7d`.
pub fn duration(value: &Bound<PyAny>) -> PyResult<Duration> {
    let invalid =
        |error: &dyn std::fmt::Display| PyValueError::new_err(format!("not a duration: {error}"));
    if let Ok(text) = value.extract::<&str>() {
        humantime::parse_duration(text).map_err(|error| invalid(&error))
    } else if let Ok(seconds) = value.extract::<f64>() {
        Duration::try_from_secs_f64(seconds).map_err(|error| invalid(&error))
    } else {
        value.extract()
    }
}

/// One item or several.
pub fn listed<'py>(value: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    match value.try_iter() {
        Ok(items) if !value.is_instance_of::<PyString>() && !is_bytes(value) => items.collect(),
        _ => Ok(vec![value.clone()]),
    }
}

pub fn texts(value: &Bound<PyAny>) -> PyResult<Vec<String>> {
    let text = |item: &Bound<PyAny>| match is_bytes(item) {
        true => Err(PyTypeError::new_err(
            "a field's name or a mask is a str, not bytes",
        )),
        false => item.str()?.extract(),
    };
    listed(value)?.iter().map(text).collect()
}

fn is_bytes(value: &Bound<PyAny>) -> bool {
    value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>()
}

pub fn paths(value: &Bound<PyAny>) -> PyResult<Vec<PathBuf>> {
    listed(value)?.iter().map(|item| item.extract()).collect()
}

pub fn choice<T: Copy>(value: &Bound<PyAny>, choices: [(&str, T); 2]) -> PyResult<T> {
    let (name, [(one, _), (other, _)]) = (value.extract::<&str>()?, choices);
    let chosen = choices.into_iter().find(|(known, _)| *known == name);
    chosen
        .map(|(_, chosen)| chosen)
        .ok_or_else(|| PyValueError::new_err(format!("{name:?} is neither {one:?} nor {other:?}")))
}
