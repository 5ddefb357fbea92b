//! The library for Python. The package `extdedup` gives these their documented form.

mod array;
#[path = "../../src/cli/bars.rs"]
mod bars;
mod cluster;
mod convert;
mod job;
mod keys;
mod sets;
mod unique;

use pyo3::prelude::*;

/// For the bars. Unlike `eprintln!`, does not panic if nobody is listening.
fn say(line: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{line}\n").as_bytes());
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        array::sort_distinct,
        cluster::Plan,
        convert::NotRememberedError,
        job::dedup,
        sets::{Bloom, Claim, Seen},
        unique::Unique,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
