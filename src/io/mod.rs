//! Inputs, outputs and their compression.

pub mod compression;
pub mod input;
pub mod output;
mod stage;

pub use stage::{FlushingStage, OutputStage};
