//! From a job's options to a strategy and a memory plan. Nothing here touches a file.
//!
//! 1. [`spec::Spec`] says what the options mean, given the formats of the files.
//! 2. [`strategy::Strategy`] is chosen from the spec and from [`facts::FileFacts`].
//! 3. [`requirements::Requirements`] lists what will take memory, and [`memory::MemoryPlan`]
//!    divides the cap accordingly.

pub mod facts;
pub mod job;
pub mod memory;
pub mod naming;
pub mod options;
pub mod requirements;
pub mod spec;
pub mod strategy;

/// All that is decided about a job before it starts.
pub struct Plan {
    pub spec: spec::Spec,
    pub facts: facts::FileFacts,
    pub strategy: strategy::Strategy,
    pub timing: strategy::Timing,
    pub memory: memory::MemoryPlan,
}
