//! Python's values as the library's types.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use extdedup::{Error, Size};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyString};

use crate::errors::exception;

pub fn parsed<T: FromStr<Err = Error>>(value: &Bound<PyAny>) -> PyResult<T> {
    value.extract::<&str>()?.parse().map_err(exception)
}

/// A number of bytes, or text such as `1G`, or `None` for the default.
pub fn size(value: &Bound<PyAny>) -> PyResult<Size> {
    if value.is_none() {
        Ok(Size::default_cap())
    } else if value.is_instance_of::<PyString>() {
        parsed(value)
    } else {
        value.extract().map(Size)
    }
}

/// Seconds, a `timedelta`, or text such as `7d`.
pub fn duration(value: &Bound<PyAny>) -> PyResult<Duration> {
    let invalid = |error: &dyn Display| PyValueError::new_err(format!("not a duration: {error}"));
    if let Ok(text) = value.extract::<&str>() {
        humantime::parse_duration(text).map_err(|error| invalid(&error))
    } else if let Ok(seconds) = value.extract::<f64>() {
        Duration::try_from_secs_f64(seconds).map_err(|error| invalid(&error))
    } else {
        value.extract()
    }
}

/// A string, or a field's number as a string.
pub fn text(value: &Bound<PyAny>) -> PyResult<String> {
    if is_bytes(value) {
        return Err(PyTypeError::new_err(
            "a field's name or a mask is a str, not bytes",
        ));
    }
    value.str()?.extract()
}

pub fn texts(value: &Bound<PyAny>) -> PyResult<Vec<String>> {
    one_or_many(value)?.iter().map(text).collect()
}

pub fn path(value: &Bound<PyAny>) -> PyResult<PathBuf> {
    value.extract()
}

pub fn paths(value: &Bound<PyAny>) -> PyResult<Vec<PathBuf>> {
    one_or_many(value)?.iter().map(path).collect()
}

fn one_or_many<'py>(value: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    match value.try_iter() {
        Ok(items) if !value.is_instance_of::<PyString>() && !is_bytes(value) => items.collect(),
        _ => Ok(vec![value.clone()]),
    }
}

fn is_bytes(value: &Bound<PyAny>) -> bool {
    value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>()
}
