//! Python's strings, bytes and integers as keys.

use extdedup::Key;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::array::bytes_of;

pub fn no_key(object: &Bound<PyAny>) -> PyErr {
    let name = object.get_type().name().map(|name| name.to_string()).unwrap_or_default();
    PyTypeError::new_err(format!("a key is a str, bytes or an int, not {name}"))
}

/// A string is its UTF-8, which it keeps for as long as it lives.
#[inline]
pub fn key_of<'a>(object: &'a Bound<PyAny>) -> PyResult<Key<'a>> {
    if let Ok(text) = object.cast::<PyString>() {
        text.to_str().map(Key::from)
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Ok(bytes.as_bytes().into())
    } else {
        let id = object
            .extract::<i64>()
            .map(Key::from)
            .or_else(|_| object.extract::<u64>().map(Key::from));
        id.map_err(|error| {
            if error.is_instance_of::<PyTypeError>(object.py()) { no_key(object) } else { error }
        })
    }
}

#[inline]
fn len_of(object: &Bound<PyAny>) -> usize {
    match object.cast::<PyString>() {
        Ok(text) => text.to_str().map_or(0, str::len),
        Err(_) => object.cast::<PyBytes>().map_or(0, |bytes| bytes.as_bytes().len()),
    }
}

/// Takes keys from an iterable a batch at a time, and gives the answers of `ask`, which runs while
/// other threads may. A batch ends at so many keys, or when they come to so many bytes.
pub fn in_batches(
    keys: &Bound<PyAny>,
    (most_keys, most_bytes): (usize, usize),
    ask: impl Fn(&[Key]) -> extdedup::Result<Vec<bool>> + Sync,
) -> PyResult<Vec<bool>> {
    if keys.is_instance_of::<PyString>() || keys.is_instance_of::<PyBytes>() {
        return Err(PyTypeError::new_err(
            "this takes many keys, such as a list, and was given one",
        ));
    }
    let (py, mut keys, mut answers, mut objects) =
        (keys.py(), keys.try_iter()?, Vec::new(), Vec::new());
    loop {
        let (mut bytes, mut has_ended) = (0, false);
        while objects.len() < most_keys && bytes < most_bytes && !has_ended {
            match keys.next().transpose()? {
                Some(object) => {
                    bytes += len_of(&object);
                    objects.push(object);
                }
                None => has_ended = true,
            }
        }
        let batch = objects.iter().map(key_of).collect::<PyResult<Vec<_>>>()?;
        answers.extend(crate::convert::detached(py, || ask(&batch))?);
        if has_ended {
            return Ok(answers);
        }
        objects.clear();
        py.check_signals()?;
    }
}

/// The same for the bytes of an array of 64-bit integers.
pub fn ids_in_batches(
    py: Python,
    (ids, are_signed): (PyBuffer<u8>, bool),
    most_keys: usize,
    ask: impl Fn(&[Key]) -> extdedup::Result<Vec<bool>> + Sync,
) -> PyResult<Vec<bool>> {
    let key = |&id: &[u8; 8]| {
        if are_signed { Key::from(i64::from_ne_bytes(id)) } else { u64::from_ne_bytes(id).into() }
    };
    let mut answers = Vec::new();
    for ids in bytes_of(&ids)?.as_chunks().0.chunks(most_keys) {
        py.check_signals()?;
        answers.extend(crate::convert::detached(py, || ask(&Vec::from_iter(ids.iter().map(key))))?);
    }
    Ok(answers)
}
