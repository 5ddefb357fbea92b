//! Whole jobs under plans far smaller than any cap allows, so that small inputs take every path.

mod faults;
mod ids;
mod lookups;
mod record_model;
mod records;
mod stores;
mod tiny_plan;
