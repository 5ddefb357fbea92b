//! A job as tasks, whose messages Python carries.

use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use extdedup::cluster::{Split, Stage};
use extdedup::{Error, Job, Output};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyIterator};

use crate::array::bytes_of;
use crate::convert::{detached, exception, paths};
use crate::job::set_options;

fn job_of(
    inputs: &Bound<PyAny>,
    output: Output<'static>,
    options: &Bound<PyDict>,
) -> PyResult<Job<'static>> {
    let mut job = Job::new(paths(inputs)?, output);
    set_options(&mut job, options).map(|()| job)
}

/// Keeps what Python raises while the library is calling it, to be raised in place of the
/// library's own error.
#[derive(Default)]
struct Caller(Mutex<Option<PyErr>>);

impl Caller {
    fn call<T>(&self, work: impl FnOnce(Python) -> PyResult<T>) -> extdedup::Result<T> {
        Python::attach(work).map_err(|error| {
            self.0.lock().map(|mut kept| kept.replace(error)).ok();
            Error::Refused(io::ErrorKind::Other.into())
        })
    }

    fn inbox<'c>(
        &'c self,
        messages: &'c Py<PyIterator>,
    ) -> impl Iterator<Item = extdedup::Result<Box<dyn AsRef<[u8]> + Send>>> + Send {
        let next = move |py: Python| {
            messages
                .bind(py)
                .clone()
                .next()
                .map(|message| Message::of(&message?))
                .transpose()
        };
        std::iter::from_fn(move || self.call(next).transpose())
            .map(|message| message.map(|message| Box::new(message) as _))
    }

    fn finish<T>(self, outcome: PyResult<T>) -> PyResult<T> {
        self.0.into_inner().ok().flatten().map_or(outcome, Err)
    }
}

/// Read where it lies, in Ray's shared memory.
struct Message(PyBuffer<u8>);

impl Message {
    fn of(object: &Bound<PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(object)?;
        bytes_of(&buffer)?;
        Ok(Self(buffer))
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        bytes_of(&self.0).expect("it was checked when it came")
    }
}

#[pyclass(name = "Split")]
pub struct Plan(Split);

impl Plan {
    fn all_stages(&self) -> Vec<Stage> {
        [vec![self.0.sampling()], self.0.stages()].concat()
    }
}

#[pymethods]
impl Plan {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        Split::from_bytes(bytes).map(Self).map_err(exception)
    }

    /// Also returns the cap in bytes.
    #[staticmethod]
    fn of(inputs: &Bound<PyAny>, options: &Bound<PyDict>, workers: usize) -> PyResult<(Self, u64)> {
        let job = job_of(inputs, Output::Discard, options)?;
        detached(inputs.py(), move || {
            Ok((Self(Split::new(&job, workers)?), job.options.mem.0))
        })
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    /// Each one's name, tasks and messages. The first is the sampling.
    fn stages(&self) -> Vec<(String, usize, usize)> {
        self.all_stages()
            .into_iter()
            .map(|stage| (format!("{:?}", stage.step), stage.tasks, stage.messages))
            .collect()
    }

    fn learn(&mut self, py: Python, samples: Py<PyIterator>) -> PyResult<()> {
        let caller = Caller::default();
        let outcome = detached(py, || self.0.learn(&mut caller.inbox(&samples)));
        caller.finish(outcome)
    }

    /// Returns the task's report as JSON, and its notes.
    fn run(
        &self,
        job: (Bound<PyAny>, PathBuf, Bound<PyDict>),
        stage: usize,
        number: usize,
        inbox: Py<PyIterator>,
        send: Py<PyAny>,
    ) -> PyResult<(String, Vec<String>)> {
        let ((inputs, part, options), caller, stage) =
            (job, Caller::default(), self.all_stages()[stage]);
        let job = job_of(&inputs, Output::Path(part), &options)?;
        let mut outbox = |message: &[u8]| {
            caller.call(|py| send.call1(py, (PyBytes::new(py, message),)).map(drop))
        };
        let outcome = detached(inputs.py(), || {
            self.0
                .run(job, stage, number, &mut caller.inbox(&inbox), &mut outbox)
        });
        caller.finish(outcome).map(|report| {
            (
                report.to_json(),
                report.notes.iter().map(ToString::to_string).collect(),
            )
        })
    }
}
