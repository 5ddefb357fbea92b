//! The seen store.

use std::path::PathBuf;
use std::sync::Mutex;

use extdedup::{Claim, Key, SeenOptions, SeenSet};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{duration, size, texts};
use crate::errors::detached;
use crate::keys::{BatchLimit, Keys, bool_list, key_of};
use crate::keywords::Keywords;

/// The bytes that a key of a batch takes besides its text.
const KEY_OVERHEAD: usize = 128;

fn with_content<'a>(key: &'a Bound<PyAny>, content: Option<&'a [u8]>) -> PyResult<Key<'a>> {
    let key = key_of(key)?;
    Ok(content.map_or(key, |content| key.with_content(content)))
}

#[pyclass(frozen, name = "Seen")]
pub struct PySeenSet {
    set: SeenSet,
    batch: BatchLimit,
}

#[pymethods]
impl PySeenSet {
    #[new]
    fn new(py: Python, store: PathBuf, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let mut keywords = Keywords::new(keywords)?;
        let mut options = SeenOptions::default();
        options.mem = keywords.take("mem", size)?.unwrap_or(options.mem);
        options.read_only = keywords.take_flag("read_only")?;
        options.ttl = keywords.take("ttl", duration)?;
        options.masks = keywords.take("mask", texts)?.unwrap_or_default();
        options.ignore_case = keywords.take_flag("ignore_case")?;
        options.trim = keywords.take_flag("trim")?;
        options.url = keywords.take_flag("url")?;
        // The store's cache leaves over half of the memory for a batch.
        let mem = options.mem.0 as usize;
        let batch = BatchLimit {
            keys: mem / 3 / KEY_OVERHEAD,
            bytes: mem / 5,
        };
        let set = detached(py, || SeenSet::open_with(store, options))?;
        Ok(Self { set, batch })
    }

    fn add(&self, py: Python, key: &Bound<PyAny>, content: Option<&[u8]>) -> PyResult<bool> {
        let key = with_content(key, content)?;
        detached(py, || self.set.add(key))
    }

    fn contains(&self, py: Python, key: &Bound<PyAny>) -> PyResult<bool> {
        let key = key_of(key)?;
        detached(py, || self.set.contains(key))
    }

    fn forget(&self, py: Python, key: &Bound<PyAny>) -> PyResult<bool> {
        let key = key_of(key)?;
        detached(py, || self.set.forget(key))
    }

    fn claim(&self, py: Python, key: &Bound<PyAny>, content: Option<&[u8]>) -> PyResult<PyClaim> {
        let key = with_content(key, content)?;
        let claim = detached(py, || self.set.claim(key))?;
        Ok(PyClaim {
            is_new: claim.is_new(),
            pending: Mutex::new(Some(claim)),
        })
    }

    /// Claims all keys and commits last, so that an exception adds none of them.
    fn add_many(&self, py: Python, keys: Keys) -> PyResult<Py<PyAny>> {
        let mut claim: Option<Claim> = None;
        keys.for_each_batch(py, self.batch, |batch| {
            match &mut claim {
                Some(claim) => claim.extend(batch)?,
                None => claim = Some(self.set.claim_many(batch)?),
            }
            Ok(())
        })?;
        let answers = bool_list(py, claim.as_ref().map_or(&[], Claim::are_new))?;
        py.check_signals()?;
        if let Some(claim) = claim {
            detached(py, || claim.commit())?;
        }
        Ok(answers)
    }

    fn contains_many(&self, py: Python, keys: Keys) -> PyResult<Py<PyAny>> {
        keys.map_batches(py, self.batch, |keys| self.set.contains_many(keys))
    }

    fn forget_many(&self, py: Python, keys: Keys) -> PyResult<Py<PyAny>> {
        keys.map_batches(py, self.batch, |keys| self.set.forget_many(keys))
    }

    fn prune(&self, py: Python, age: &Bound<PyAny>) -> PyResult<u64> {
        let age = duration(age)?;
        detached(py, || self.set.prune(age))
    }

    fn count(&self, py: Python) -> PyResult<u64> {
        Ok(detached(py, || self.set.info())?.keys)
    }

    fn flush(&self, py: Python) -> PyResult<()> {
        detached(py, || self.set.flush())
    }
}

#[pyclass(frozen, name = "Claim")]
pub struct PyClaim {
    #[pyo3(get)]
    is_new: bool,
    /// `None` once the claim is committed or released.
    pending: Mutex<Option<Claim>>,
}

#[pymethods]
impl PyClaim {
    fn commit(&self, py: Python) -> PyResult<()> {
        self.end(py, Claim::commit)
    }

    fn release(&self, py: Python) -> PyResult<()> {
        self.end(py, Claim::release)
    }
}

impl PyClaim {
    fn end(&self, py: Python, end: fn(Claim) -> extdedup::Result<()>) -> PyResult<()> {
        let Some(claim) = self.pending.lock().ok().and_then(|mut claim| claim.take()) else {
            return Ok(());
        };
        detached(py, || end(claim))
    }
}
