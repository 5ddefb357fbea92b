//! Python's strings, bytes and integers as keys.

use extdedup::Key;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use crate::array::bytes_of;
use crate::errors::detached;

pub fn key_type_error(object: &Bound<PyAny>) -> PyErr {
    let name = object
        .get_type()
        .name()
        .map(|name| name.to_string())
        .unwrap_or_default();
    PyTypeError::new_err(format!("a key is a str, bytes or an int, not {name}"))
}

/// A string's key borrows the UTF-8 that Python caches in the string.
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
            if error.is_instance_of::<PyTypeError>(object.py()) {
                key_type_error(object)
            } else {
                error
            }
        })
    }
}

/// The bytes of a string or of `bytes`, and nothing for any other key.
#[inline]
pub fn text_of<'a>(key: &'a Bound<PyAny>) -> &'a [u8] {
    match key.cast::<PyString>() {
        Ok(text) => text.to_str().unwrap_or_default().as_bytes(),
        Err(_) => key.cast::<PyBytes>().map_or(&[], |bytes| bytes.as_bytes()),
    }
}

/// A batch ends when it reaches either limit.
#[derive(Clone, Copy)]
pub struct BatchLimit {
    pub keys: usize,
    pub bytes: usize,
}

/// The bytes of an array of 64-bit integers and whether they are signed, or else any iterable.
#[derive(FromPyObject)]
pub enum Keys<'py> {
    #[pyo3(from_item_all)]
    Array { ids: PyBuffer<u8>, are_signed: bool },
    #[pyo3(from_item_all)]
    Iterable { keys: Bound<'py, PyAny> },
}

impl Keys<'_> {
    /// Calls `visit` on each batch while other Python threads may run, and then checks for Ctrl-C.
    pub fn for_each_batch(
        self,
        py: Python,
        limit: BatchLimit,
        mut visit: impl FnMut(&[Key]) -> extdedup::Result<()> + Send,
    ) -> PyResult<()> {
        let visit = |batch: &[Key]| {
            detached(py, || visit(batch))?;
            py.check_signals()
        };
        match self {
            Self::Array { ids, are_signed } => batches_of_array(&ids, are_signed, limit, visit),
            Self::Iterable { keys } => batches_of_iterable(&keys, limit, visit),
        }
    }

    /// Joins the answers of `answer` for all batches in a list.
    pub fn map_batches(
        self,
        py: Python,
        limit: BatchLimit,
        answer: impl Fn(&[Key]) -> extdedup::Result<Vec<bool>> + Sync,
    ) -> PyResult<Py<PyAny>> {
        let mut answers = Vec::new();
        self.for_each_batch(py, limit, |batch| {
            answers.extend(answer(batch)?);
            Ok(())
        })?;
        bool_list(py, &answers)
    }
}

pub fn bool_list(py: Python, answers: &[bool]) -> PyResult<Py<PyAny>> {
    // Setting an item is slow under the stable ABI, so the list starts as the majority's answer.
    let majority = answers.iter().filter(|&&answer| answer).count() * 2 > answers.len();
    let list = PyList::new(py, [majority])?
        .as_sequence()
        .repeat(answers.len())?;
    for (index, &answer) in answers.iter().enumerate() {
        if answer != majority {
            list.set_item(index, answer)?;
        }
    }
    Ok(list.into_any().unbind())
}

fn batches_of_iterable(
    keys: &Bound<PyAny>,
    limit: BatchLimit,
    mut visit: impl FnMut(&[Key]) -> PyResult<()>,
) -> PyResult<()> {
    if keys.is_instance_of::<PyString>() || keys.is_instance_of::<PyBytes>() {
        return Err(PyTypeError::new_err(
            "this takes many keys, such as a list, and was given one",
        ));
    }
    let mut keys = keys.try_iter()?;
    let mut objects = Vec::new();
    let mut has_ended = false;
    while !has_ended {
        let mut bytes = 0;
        while objects.len() < limit.keys && bytes < limit.bytes && !has_ended {
            match keys.next().transpose()? {
                Some(object) => {
                    bytes += text_of(&object).len();
                    objects.push(object);
                }
                None => has_ended = true,
            }
        }
        visit(&objects.iter().map(key_of).collect::<PyResult<Vec<_>>>()?)?;
        objects.clear();
    }
    Ok(())
}

fn batches_of_array(
    ids: &PyBuffer<u8>,
    are_signed: bool,
    limit: BatchLimit,
    mut visit: impl FnMut(&[Key]) -> PyResult<()>,
) -> PyResult<()> {
    let key = |&id: &[u8; 8]| {
        if are_signed {
            Key::from(i64::from_ne_bytes(id))
        } else {
            u64::from_ne_bytes(id).into()
        }
    };
    for ids in bytes_of(ids)?.as_chunks().0.chunks(limit.keys) {
        visit(&ids.iter().map(key).collect::<Vec<_>>())?;
    }
    Ok(())
}
