//! The iterator of `unique`.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use extdedup::{FirstSeen, Options};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyIterator, PyList, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use crate::convert::size;
use crate::errors::{detached, exception};
use crate::keys::{key_type_error, text_of};

/// How many items of a list are looked up together, so that the table's cache misses overlap.
const LIST_BATCH_LEN: usize = 512;

/// The bytes that an item of a batch takes besides its key's text.
const ITEM_OVERHEAD: usize = 160;

/// A slow source is not read further ahead than this.
const MAX_READ_AHEAD_TIME: Duration = Duration::from_millis(500);

/// When items may be taken from the source before the caller asks for them.
#[derive(Clone, Copy)]
enum ReadAhead {
    /// A list or a tuple without a key function: reading it has no side effects.
    Always,
    /// Only once the keys are on disk, where single look-ups are slow.
    AfterSpill,
    /// An iterator with a key function: its items may be large, or one object that it reuses.
    Never,
}

#[pyclass]
pub struct Unique {
    /// `None` once the source has ended or failed.
    source: Option<(Py<PyIterator>, Box<FirstSeen>)>,
    key: Option<Py<PyAny>>,
    read_ahead: ReadAhead,
    max_batch_bytes: usize,
    ready: VecDeque<Py<PyAny>>,
    /// Raised after the items in `ready`.
    failure: Option<PyErr>,
}

/// Returns a tag that keeps `"1"`, `b"1"` and `1` apart as Python does, and a `str` or `bytes`
/// object with the key's text.
fn tagged(key: Bound<'_, PyAny>) -> PyResult<(&'static [u8], Bound<'_, PyAny>)> {
    if let Ok(text) = key.cast::<PyString>() {
        if text.to_str().is_ok() {
            return Ok((b"s", key));
        }
        let encoded = key.call_method1("encode", ("utf-8", "surrogatepass"))?;
        return Ok((b"s", encoded));
    }
    if key.is_instance_of::<PyBytes>() {
        return Ok((b"b", key));
    }
    if let Ok(id) = key.extract::<i64>() {
        return Ok((b"i", PyBytes::new(key.py(), &id.to_be_bytes()).into_any()));
    }
    let number = key
        .call_method0("__index__")
        .map_err(|_| key_type_error(&key))?
        .cast_into::<PyInt>()?;
    Ok((b"x", number.call_method1("__format__", ("x",))?))
}

#[pymethods]
impl Unique {
    #[new]
    fn new(
        items: &Bound<PyAny>,
        key: Option<Py<PyAny>>,
        mem: &Bound<PyAny>,
        temp_dir: Option<PathBuf>,
    ) -> PyResult<Self> {
        let mem = size(mem)?;
        let temp_dir = temp_dir.unwrap_or_else(Options::default_temp_dir);
        let first_seen = FirstSeen::new(mem, temp_dir).map_err(exception)?;
        let is_list =
            items.is_exact_instance_of::<PyList>() || items.is_exact_instance_of::<PyTuple>();
        let read_ahead = match (is_list, &key) {
            (true, None) => ReadAhead::Always,
            (true, Some(_)) | (false, None) => ReadAhead::AfterSpill,
            (false, Some(_)) => ReadAhead::Never,
        };
        Ok(Self {
            source: Some((items.try_iter()?.unbind(), Box::new(first_seen))),
            key,
            read_ahead,
            max_batch_bytes: mem.0 as usize / 32,
            ready: VecDeque::new(),
            failure: None,
        })
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&mut self, py: Python) -> PyResult<Option<Py<PyAny>>> {
        while self.ready.is_empty() && self.source.is_some() {
            if let Err(error) = self.read_batch(py) {
                self.source = None;
                self.failure = Some(error);
            }
        }
        if self.ready.is_empty()
            && let Some(error) = self.failure.take()
        {
            return Err(error);
        }
        Ok(self.ready.pop_front())
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(self.source.as_ref().map(|(items, _)| items))?;
        visit.call(&self.key)?;
        for item in &self.ready {
            visit.call(item)?;
        }
        Ok(())
    }

    fn __clear__(&mut self) {
        self.source = None;
        self.key = None;
        self.ready.clear();
    }
}

impl Unique {
    /// Takes a batch from the source, and moves the items with new keys to `ready`.
    fn read_batch(&mut self, py: Python) -> PyResult<()> {
        py.check_signals()?;
        let Some((source, first_seen)) = &mut self.source else {
            return Ok(());
        };
        let (max_len, deadline) = match self.read_ahead {
            ReadAhead::Always | ReadAhead::AfterSpill if first_seen.has_spilled() => {
                (usize::MAX, Some(Instant::now() + MAX_READ_AHEAD_TIME))
            }
            ReadAhead::Always => (LIST_BATCH_LEN, None),
            ReadAhead::AfterSpill | ReadAhead::Never => (1, None),
        };
        let mut source = source.bind(py).clone();
        let mut items = Vec::new();
        let mut keys = Vec::new();
        let mut fill_batch = || -> PyResult<bool> {
            let mut bytes = 0;
            while items.len() < max_len
                && bytes < self.max_batch_bytes
                && deadline.is_none_or(|deadline| Instant::now() < deadline)
            {
                let Some(item) = source.next().transpose()? else {
                    return Ok(true);
                };
                let (tag, key) = tagged(match &self.key {
                    Some(function) => function.bind(py).call1((&item,))?,
                    None => item.clone(),
                })?;
                bytes += ITEM_OVERHEAD + text_of(&key).len();
                keys.push((tag, key));
                items.push(item);
            }
            Ok(false)
        };
        // An exception waits until the items before it are in `ready`.
        let has_ended = fill_batch();

        let parts: Vec<_> = keys.iter().map(|(tag, key)| [*tag, text_of(key)]).collect();
        // One look-up takes less time than letting another Python thread run.
        let are_first = if max_len == 1 {
            first_seen.are_first(parts).map_err(exception)?
        } else {
            detached(py, || first_seen.are_first(parts))?
        };
        for (item, is_first) in items.into_iter().zip(are_first) {
            if is_first {
                self.ready.push_back(item.unbind());
            }
        }
        if has_ended? {
            self.source = None;
        }
        Ok(())
    }
}
