//! The seen store and the Bloom filter.

use std::path::PathBuf;
use std::sync::Mutex;

use extdedup::{BloomFilter, BloomOptions, Key, SeenOptions, SeenSet};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{detached, duration, parsed, paths, size, texts};
use crate::keys::{BatchLimit, Keys, key_of, list_of};

/// Few enough for their strings to be in the cache still when they are hashed.
const FILTER_BATCH: BatchLimit = BatchLimit {
    keys: 8192,
    bytes: 1 << 20,
};

/// What a key of a batch takes besides its text.
const KEY_COST: usize = 128;

fn given<'py>(options: &Bound<'py, PyDict>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    Ok(options.get_item(name)?.filter(|value| !value.is_none()))
}

fn key_options(options: &Bound<PyDict>) -> PyResult<(bool, bool, bool)> {
    let flag = |name| options.as_any().get_item(name)?.extract();
    Ok((flag("ignore_case")?, flag("trim")?, flag("url")?))
}

fn with_content<'a>(key: &'a Bound<PyAny>, content: Option<&'a [u8]>) -> PyResult<Key<'a>> {
    key_of(key).map(|key| content.map_or(key, |content| key.with_content(content)))
}

#[pyclass(frozen)]
pub struct Seen {
    set: SeenSet,
    batch: BatchLimit,
}

#[pymethods]
impl Seen {
    #[new]
    fn new(store: PathBuf, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let mut options = SeenOptions::default();
        options.mem = size(&keywords.as_any().get_item("mem")?)?;
        options.read_only = keywords.as_any().get_item("read_only")?.extract()?;
        options.ttl = given(keywords, "ttl")?.as_ref().map(duration).transpose()?;
        options.masks = texts(&keywords.as_any().get_item("mask")?)?;
        (options.ignore_case, options.trim, options.url) = key_options(keywords)?;
        // The store's cache leaves over half of the memory.
        let mem = options.mem.0 as usize;
        let batch = BatchLimit {
            keys: mem / 3 / KEY_COST,
            bytes: mem / 5,
        };
        detached(keywords.py(), || SeenSet::open_with(store, options))
            .map(|set| Self { set, batch })
    }

    fn add(&self, key: &Bound<PyAny>, content: Option<&[u8]>) -> PyResult<bool> {
        let (py, key) = (key.py(), with_content(key, content)?);
        detached(py, || self.set.add(key))
    }

    fn contains(&self, key: &Bound<PyAny>) -> PyResult<bool> {
        let (py, key) = (key.py(), key_of(key)?);
        detached(py, || self.set.contains(key))
    }

    fn forget(&self, key: &Bound<PyAny>) -> PyResult<bool> {
        let (py, key) = (key.py(), key_of(key)?);
        detached(py, || self.set.forget(key))
    }

    fn claim(&self, key: &Bound<PyAny>, content: Option<&[u8]>) -> PyResult<Claim> {
        let (py, key) = (key.py(), with_content(key, content)?);
        detached(py, || self.set.claim(key)).map(|claim| Claim {
            is_new: claim.is_new(),
            open: Mutex::new(Some(claim)),
        })
    }

    /// The keys are only claimed until nothing but the commit can fail.
    fn add_many(&self, py: Python, keys: Keys) -> PyResult<Py<PyAny>> {
        let mut claim: Option<extdedup::Claim> = None;
        keys.for_each_batch(py, self.batch, |batch| match &mut claim {
            Some(claim) => claim.extend(batch),
            None => self.set.claim_many(batch).map(|first| claim = Some(first)),
        })?;
        let answers = list_of(py, claim.as_ref().map_or(&[], extdedup::Claim::are_new))?;
        py.check_signals()?;
        detached(py, || claim.map_or(Ok(()), extdedup::Claim::commit))?;
        Ok(answers)
    }

    fn contains_many(&self, py: Python, keys: Keys) -> PyResult<Py<PyAny>> {
        keys.ask(py, self.batch, |keys| self.set.contains_many(keys))
    }

    fn forget_many(&self, py: Python, keys: Keys) -> PyResult<Py<PyAny>> {
        keys.ask(py, self.batch, |keys| self.set.forget_many(keys))
    }

    fn prune(&self, age: &Bound<PyAny>) -> PyResult<u64> {
        let (py, age) = (age.py(), duration(age)?);
        detached(py, || self.set.prune(age))
    }

    fn count(&self, py: Python) -> PyResult<u64> {
        detached(py, || self.set.info()).map(|info| info.keys)
    }

    fn flush(&self, py: Python) -> PyResult<()> {
        detached(py, || self.set.flush())
    }
}

#[pyclass(frozen)]
pub struct Claim {
    #[pyo3(get)]
    is_new: bool,
    open: Mutex<Option<extdedup::Claim>>,
}

#[pymethods]
impl Claim {
    /// Commits or releases it, unless that is done.
    fn end(&self, py: Python, commits: bool) -> PyResult<()> {
        let Some(claim) = self.open.lock().ok().and_then(|mut open| open.take()) else {
            return Ok(());
        };
        detached(py, || {
            if commits {
                claim.commit()
            } else {
                claim.release()
            }
        })
    }
}

#[pyclass(frozen)]
pub struct Bloom(BloomFilter);

#[pymethods]
impl Bloom {
    /// Makes the filter first if there is a capacity.
    #[new]
    fn new(filter: PathBuf, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let mut options = BloomOptions::default();
        options.mem = size(&keywords.as_any().get_item("mem")?)?;
        options.funnel = given(keywords, "funnel")?
            .as_ref()
            .map(parsed)
            .transpose()?;
        (options.ignore_case, options.trim, options.url) = key_options(keywords)?;
        let Some(capacity) = given(keywords, "capacity")?
            .map(|capacity| capacity.extract::<f64>())
            .transpose()?
        else {
            return detached(keywords.py(), || BloomFilter::open_with(filter, options)).map(Self);
        };
        options.error_rate = keywords.as_any().get_item("error_rate")?.extract()?;
        options.kind = parsed(&keywords.as_any().get_item("kind")?)?;
        detached(keywords.py(), || {
            BloomFilter::create(filter, capacity as u64, options)
        })
        .map(Self)
    }

    fn add(&self, key: &Bound<PyAny>) -> PyResult<bool> {
        let (py, key) = (key.py(), key_of(key)?);
        detached(py, || self.0.add(key))
    }

    fn contains(&self, key: &Bound<PyAny>) -> PyResult<bool> {
        let (py, key) = (key.py(), key_of(key)?);
        detached(py, || self.0.contains(key))
    }

    fn remove(&self, key: &Bound<PyAny>) -> PyResult<bool> {
        let (py, key) = (key.py(), key_of(key)?);
        detached(py, || self.0.remove(key))
    }

    fn add_many(&self, py: Python, keys: Keys) -> PyResult<Py<PyAny>> {
        let mut pending = detached(py, || self.0.begin_add())?;
        keys.for_each_batch(py, FILTER_BATCH, |batch| pending.extend(batch))?;
        list_of(py, &detached(py, || pending.commit())?)
    }

    fn contains_many(&self, py: Python, keys: Keys) -> PyResult<Py<PyAny>> {
        keys.ask(py, self.batch(py)?, |keys| self.0.contains_many(keys))
    }

    fn info(&self, py: Python) -> PyResult<String> {
        detached(py, || self.0.info()).map(|info| info.to_json())
    }

    fn flush(&self, py: Python) -> PyResult<()> {
        detached(py, || self.0.flush())
    }

    #[staticmethod]
    fn merge(output: PathBuf, filters: &Bound<PyAny>) -> PyResult<()> {
        let (py, filters) = (filters.py(), paths(filters)?);
        detached(py, || BloomFilter::merge(output, filters))
    }
}

impl Bloom {
    fn batch(&self, py: Python) -> PyResult<BatchLimit> {
        let keys = detached(py, || self.0.batch_len())? / 4;
        Ok(BatchLimit {
            keys: keys.max(FILTER_BATCH.keys),
            bytes: (keys * 64).max(FILTER_BATCH.bytes),
        })
    }
}
