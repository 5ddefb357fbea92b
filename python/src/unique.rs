//! The iterator of `unique`.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use extdedup::{FirstSeen, Options};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyIterator, PyList, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use crate::convert::{detached, exception, size};
use crate::keys::{no_key, text_of};

/// Taking items from a list does nothing that could be seen, so they are taken ahead, for the
/// table's cache misses to overlap.
const LIST_BATCH: usize = 512;

/// What an item of a batch takes besides its key's text.
const ITEM_COST: usize = 160;

/// A slow source is not read further ahead than this.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

#[pyclass]
pub struct Unique {
    /// Until it ends or fails.
    source: Option<(Py<PyIterator>, Box<FirstSeen>)>,
    key: Option<Py<PyAny>>,
    is_list: bool,
    /// Not a generator's items with keys: they may be of any size, or one object used again.
    may_read_ahead: bool,
    batch_bytes: usize,
    ready: VecDeque<Py<PyAny>>,
    /// From an item that comes after those that are ready.
    failure: Option<PyErr>,
}

/// A tag that keeps `"1"`, `b"1"` and `1` apart as Python does, and an object that has the key's text.
fn tagged(key: Bound<'_, PyAny>) -> PyResult<(&'static [u8], Bound<'_, PyAny>)> {
    if let Ok(text) = key.cast::<PyString>() {
        return match text.to_str() {
            Ok(_) => Ok((b"s", key)),
            Err(_) => Ok((
                b"s",
                key.call_method1("encode", ("utf-8", "surrogatepass"))?,
            )),
        };
    } else if key.is_instance_of::<PyBytes>() {
        return Ok((b"b", key));
    }
    if let Ok(id) = key.extract::<i64>() {
        return Ok((b"i", PyBytes::new(key.py(), &id.to_be_bytes()).into_any()));
    }
    let number = key
        .call_method0("__index__")
        .map_err(|_| no_key(&key))?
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
        let (mem, is_list) = (
            size(mem)?,
            items.is_exact_instance_of::<PyList>() || items.is_exact_instance_of::<PyTuple>(),
        );
        let first_seen = FirstSeen::new(mem, temp_dir.unwrap_or_else(Options::default_temp_dir))
            .map_err(exception)?;
        let may_read_ahead = is_list || key.is_none();
        let (source, is_list) = (
            Some((items.try_iter()?.unbind(), first_seen.into())),
            is_list && key.is_none(),
        );
        Ok(Self {
            source,
            key,
            is_list,
            may_read_ahead,
            batch_bytes: mem.0 as usize / 32,
            ready: VecDeque::new(),
            failure: None,
        })
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&mut self, py: Python) -> PyResult<Option<Py<PyAny>>> {
        while self.ready.is_empty() && self.source.is_some() {
            if let Err(error) = py.check_signals().and_then(|()| self.read_on(py)) {
                (self.source, self.failure) = (None, Some(error));
            }
        }
        self.ready.pop_front().map_or_else(
            || self.failure.take().map_or(Ok(None), Err),
            |item| Ok(Some(item)),
        )
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(self.source.as_ref().map(|(items, _)| items))?;
        self.key
            .iter()
            .chain(&self.ready)
            .try_for_each(|object| visit.call(object))
    }

    fn __clear__(&mut self) {
        (self.source, self.key, self.ready) = (None, None, VecDeque::new());
    }
}

impl Unique {
    fn read_on(&mut self, py: Python) -> PyResult<()> {
        let Some((source, first_seen)) = &mut self.source else {
            return Ok(());
        };
        let (began, mut source) = (
            (self.may_read_ahead && first_seen.has_spilled()).then(Instant::now),
            source.bind(py).clone(),
        );
        let most = if began.is_some() {
            usize::MAX
        } else if self.is_list {
            LIST_BATCH
        } else {
            1
        };
        let (mut items, mut keys, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut take_batch = || {
            while items.len() < most
                && bytes < self.batch_bytes
                && began.is_none_or(|began| began.elapsed() < LONGEST_WAIT)
            {
                let Some(item) = source.next().transpose()? else {
                    return Ok(true);
                };
                let key = tagged(
                    self.key
                        .as_ref()
                        .map_or(Ok(item.clone()), |key| key.bind(py).call1((&item,)))?,
                )?;
                bytes += ITEM_COST + text_of(&key.1).len();
                keys.push(key);
                items.push(item);
            }
            Ok::<_, PyErr>(false)
        };
        let has_ended = take_batch();
        let parts = Vec::from_iter(keys.iter().map(|(tag, key)| [*tag, text_of(key)]));
        // One key is done sooner than another thread could start.
        let are_first = if most == 1 {
            first_seen.are_first(parts).map_err(exception)
        } else {
            detached(py, || first_seen.are_first(parts))
        }?;
        self.ready.extend(
            items
                .into_iter()
                .zip(are_first)
                .filter(|(_, is_first)| *is_first)
                .map(|(item, _)| item.unbind()),
        );
        if has_ended? {
            self.source = None;
        }
        Ok(())
    }
}
