//! A job split into tasks. Python schedules the tasks and carries their shuffle messages.

use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

use extdedup::cluster::{Split, Stage};
use extdedup::{Error, Output};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyIterator};

use crate::array::bytes_of;
use crate::convert::paths;
use crate::errors::{detached, exception};
use crate::job::{EncodedReport, encode_report, new_job};

/// Calls Python on the library's behalf. If Python raises, the library gets a placeholder error,
/// and `finish` raises the original exception.
#[derive(Default)]
struct Callbacks {
    raised: OnceLock<PyErr>,
}

impl Callbacks {
    fn call<T>(&self, work: impl FnOnce(Python) -> PyResult<T>) -> extdedup::Result<T> {
        Python::attach(work).map_err(|error| {
            let _ = self.raised.set(error);
            Error::Refused(io::ErrorKind::Other.into())
        })
    }

    fn receive(
        &self,
        messages: &Py<PyIterator>,
    ) -> impl Iterator<Item = extdedup::Result<Box<dyn AsRef<[u8]> + Send>>> + Send {
        let next = move |py: Python| -> PyResult<Option<Box<dyn AsRef<[u8]> + Send>>> {
            match messages.bind(py).clone().next() {
                Some(message) => Ok(Some(Box::new(ShuffleBuffer::new(&message?)?))),
                None => Ok(None),
            }
        };
        std::iter::from_fn(move || self.call(next).transpose())
    }

    fn finish<T>(self, outcome: PyResult<T>) -> PyResult<T> {
        self.raised.into_inner().map_or(outcome, Err)
    }
}

/// A shuffle message in Ray's shared memory, which is read without a copy.
struct ShuffleBuffer(PyBuffer<u8>);

impl ShuffleBuffer {
    fn new(object: &Bound<PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(object)?;
        bytes_of(&buffer)?;
        Ok(Self(buffer))
    }
}

impl AsRef<[u8]> for ShuffleBuffer {
    fn as_ref(&self) -> &[u8] {
        bytes_of(&self.0).expect("`new` has checked the buffer")
    }
}

#[pyclass(name = "Split")]
pub struct PySplit(Split);

impl PySplit {
    fn all_stages(&self) -> Vec<Stage> {
        [vec![self.0.sampling()], self.0.stages()].concat()
    }
}

#[pymethods]
impl PySplit {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        Split::from_bytes(bytes).map(Self).map_err(exception)
    }

    /// Splits a job. Also returns each task's memory cap in bytes.
    #[staticmethod]
    fn of(inputs: &Bound<PyAny>, options: &Bound<PyDict>, workers: usize) -> PyResult<(Self, u64)> {
        let job = new_job(paths(inputs)?, Output::Discard, options)?;
        detached(inputs.py(), move || {
            Ok((Self(Split::new(&job, workers)?), job.options.mem.0))
        })
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    /// Each stage's name, number of tasks and messages per task. The first stage takes samples.
    fn stages(&self) -> Vec<(String, usize, usize)> {
        self.all_stages()
            .into_iter()
            .map(|stage| (format!("{:?}", stage.step), stage.tasks, stage.messages))
            .collect()
    }

    fn learn(&mut self, py: Python, samples: Py<PyIterator>) -> PyResult<()> {
        let callbacks = Callbacks::default();
        let outcome = detached(py, || self.0.learn(&mut callbacks.receive(&samples)));
        callbacks.finish(outcome)
    }

    /// Runs one task. `job` is the inputs, the task's output and the options.
    fn run(
        &self,
        job: (Bound<PyAny>, PathBuf, Bound<PyDict>),
        stage: usize,
        number: usize,
        received: Py<PyIterator>,
        send: Py<PyAny>,
    ) -> PyResult<EncodedReport> {
        let (inputs, output, options) = job;
        let job = new_job(paths(&inputs)?, Output::Path(output), &options)?;
        let stage = self.all_stages()[stage];
        let callbacks = Callbacks::default();
        let mut send = |message: &[u8]| {
            callbacks.call(|py| {
                send.call1(py, (PyBytes::new(py, message),))?;
                Ok(())
            })
        };
        let outcome = detached(inputs.py(), || {
            let mut received = callbacks.receive(&received);
            self.0.run(job, stage, number, &mut received, &mut send)
        });
        Ok(encode_report(&callbacks.finish(outcome)?))
    }
}
