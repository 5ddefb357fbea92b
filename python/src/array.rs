//! Arrays of integers, in and out of the engine without a copy in Python.

use extdedup::{Input, Output};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::job::{new_job, run_interruptibly};

pub fn bytes_of(buffer: &PyBuffer<u8>) -> PyResult<&[u8]> {
    if !buffer.is_c_contiguous() {
        return Err(PyValueError::new_err("the array must be contiguous"));
    }
    if buffer.len_bytes() == 0 {
        return Ok(&[]);
    }
    // SAFETY: the buffer keeps these bytes in place. As with NumPy's own functions, the caller
    // must not change them from another thread meanwhile.
    Ok(unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.len_bytes()) })
}

/// Writes the distinct values of `values` in order at the start of `result`, a new array of the
/// same size, and returns their number.
#[pyfunction]
pub fn sort_distinct(
    values: PyBuffer<u8>,
    result: PyBuffer<u8>,
    options: &Bound<PyDict>,
) -> PyResult<u64> {
    let values = bytes_of(&values)?;
    let source = values.as_ptr_range();
    let target = bytes_of(&result)?.as_ptr_range();
    if result.readonly() || (target.start < source.end && source.start < target.end) {
        return Err(PyValueError::new_err(
            "the result needs an array of its own",
        ));
    }
    let result: &mut [u8] = match result.len_bytes() {
        0 => &mut [],
        // SAFETY: the buffer keeps these bytes in place, is writable, and is apart from `values`.
        len => unsafe { std::slice::from_raw_parts_mut(result.buf_ptr().cast(), len) },
    };
    let job = new_job([Input::reader(values)], Output::writer(result), options)?;
    Ok(run_interruptibly(options.py(), job, false, None)?.written)
}
