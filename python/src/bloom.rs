//! The Bloom filter.

use std::path::PathBuf;

use extdedup::{BloomFilter, BloomOptions};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{parsed, paths, size};
use crate::errors::detached;
use crate::keys::{BatchLimit, Keys, bool_list, key_of};
use crate::keywords::Keywords;

/// Small enough that the batch's strings are still in the CPU's cache when they are hashed.
const SMALL_BATCH: BatchLimit = BatchLimit {
    keys: 8192,
    bytes: 1 << 20,
};

#[pyclass(frozen, name = "Bloom")]
pub struct PyBloomFilter(BloomFilter);

#[pymethods]
impl PyBloomFilter {
    /// Creates the filter if the keywords have a capacity, and otherwise opens it.
    #[new]
    fn new(py: Python, filter: PathBuf, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let number = |value: &Bound<PyAny>| value.extract::<f64>();
        let mut keywords = Keywords::new(keywords)?;
        let mut options = BloomOptions::default();
        options.mem = keywords.take("mem", size)?.unwrap_or(options.mem);
        options.funnel = keywords.take("funnel", parsed)?;
        options.ignore_case = keywords.take_flag("ignore_case")?;
        options.trim = keywords.take_flag("trim")?;
        options.url = keywords.take_flag("url")?;
        options.error_rate = keywords
            .take("error_rate", number)?
            .unwrap_or(options.error_rate);
        options.kind = keywords.take("kind", parsed)?.unwrap_or(options.kind);
        let capacity = keywords.take("capacity", number)?;
        let filter = detached(py, || match capacity {
            Some(capacity) => BloomFilter::create(filter, capacity as u64, options),
            None => BloomFilter::open_with(filter, options),
        })?;
        Ok(Self(filter))
    }

    fn add(&self, py: Python, key: &Bound<PyAny>) -> PyResult<bool> {
        let key = key_of(key)?;
        detached(py, || self.0.add(key))
    }

    fn contains(&self, py: Python, key: &Bound<PyAny>) -> PyResult<bool> {
        let key = key_of(key)?;
        detached(py, || self.0.contains(key))
    }

    fn remove(&self, py: Python, key: &Bound<PyAny>) -> PyResult<bool> {
        let key = key_of(key)?;
        detached(py, || self.0.remove(key))
    }

    fn add_many(&self, py: Python, keys: Keys) -> PyResult<Py<PyAny>> {
        let mut pending = detached(py, || self.0.begin_add())?;
        keys.for_each_batch(py, SMALL_BATCH, |batch| pending.extend(batch))?;
        bool_list(py, &detached(py, || pending.commit())?)
    }

    fn contains_many(&self, py: Python, keys: Keys) -> PyResult<Py<PyAny>> {
        // A filter that is larger than its memory needs large batches.
        let batch_len = detached(py, || self.0.batch_len())? / 4;
        let limit = BatchLimit {
            keys: batch_len.max(SMALL_BATCH.keys),
            bytes: (batch_len * 64).max(SMALL_BATCH.bytes),
        };
        keys.map_batches(py, limit, |keys| self.0.contains_many(keys))
    }

    fn info(&self, py: Python) -> PyResult<String> {
        Ok(detached(py, || self.0.info())?.to_json())
    }

    fn flush(&self, py: Python) -> PyResult<()> {
        detached(py, || self.0.flush())
    }

    #[staticmethod]
    fn merge(py: Python, output: PathBuf, filters: &Bound<PyAny>) -> PyResult<()> {
        let filters = paths(filters)?;
        detached(py, || BloomFilter::merge(output, filters))
    }
}
