//! Arrays of integers, in and out of the engine without a copy in Python.

use extdedup::{Input, Job, Output};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::job::{set_options, watch};

pub fn bytes_of(buffer: &PyBuffer<u8>) -> PyResult<&[u8]> {
    if !buffer.is_c_contiguous() {
        return Err(PyValueError::new_err("the array must be contiguous"));
    } else if buffer.len_bytes() == 0 {
        return Ok(&[]);
    }
    // SAFETY: the buffer keeps these bytes in place. As with NumPy's own functions, it is for the
    // caller not to change them from another thread meanwhile.
    Ok(unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.len_bytes()) })
}

/// Writes the distinct values of `values` in order at the start of `room`, a new array of the same
/// size, and returns how many they are.
#[pyfunction]
pub fn sort_distinct(
    values: PyBuffer<u8>,
    room: PyBuffer<u8>,
    options: &Bound<PyDict>,
) -> PyResult<u64> {
    let (values, range) = (bytes_of(&values)?, bytes_of(&room)?.as_ptr_range());
    if room.readonly() || (range.start < values.as_ptr_range().end && values.as_ptr() < range.end) {
        return Err(PyValueError::new_err(
            "the result needs an array of its own",
        ));
    }
    let room: &mut [u8] = match room.len_bytes() {
        0 => &mut [],
        // SAFETY: the buffer keeps these bytes in place, they may be written, and nothing else has them.
        len => unsafe { std::slice::from_raw_parts_mut(room.buf_ptr().cast(), len) },
    };
    let mut job = Job::new([Input::reader(values)], Output::writer(room));
    set_options(&mut job, options)?;
    watch(options.py(), job, Some(false), None).map(|report| report.written)
}
