//! The exact memory of keys between runs. `docs/storage.md` has the layouts and the crash cases.
//!
//! A [`SeenStore`] is a `folder` or a `redis` set, and does one thing: it applies a [`Rule`] to a batch
//! of keys. A few keys are done in one step. Many are first sifted, in order and side by side,
//! into a draft `segment`, which is then settled with the other processes. Either way the keys
//! that passed are claimed, and the caller commits them once their records are safe.

mod content;
mod first_seen;
mod folder;
mod inspect;
mod keys;
mod limits;
mod lookup;
mod merging;
mod pending;
mod probe;
mod redis;
mod rule;
mod segment;
mod set;
mod store;
#[cfg(test)]
mod tests;

pub use content::Masks;
pub use first_seen::FirstSeen;
pub use inspect::SeenInfo;
pub use limits::StoreLimits;
pub use lookup::StoreLookup;
pub use set::{Claim, SeenOptions, SeenSet};
