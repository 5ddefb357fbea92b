//! The module `extdedup._native`. The Python package wraps it in the documented interface.

mod array;
mod bloom;
mod cluster;
mod convert;
mod errors;
mod job;
mod keys;
mod keywords;
mod option_names;
mod seen;
mod unique;

// Shared with the command.
#[path = "../../src/cli/bars.rs"]
mod bars;
#[path = "../../src/cli/option_names.rs"]
mod flag_names;
#[expect(dead_code, reason = "the bars write only to standard error")]
#[path = "../../src/cli/stdio.rs"]
mod stdio;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        array::sort_distinct,
        bloom::PyBloomFilter,
        cluster::PySplit,
        errors::NotRememberedError,
        job::dedup,
        option_names::keyword_argument,
        seen::{PyClaim, PySeenSet},
        unique::Unique,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
