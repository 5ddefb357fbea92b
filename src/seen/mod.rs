//! The exact memory of keys between runs. `docs/storage.md` has the layouts and the crash cases.
//!
//! A [`Store`] is a `folder` or a `redis` set, and does one thing: it applies a [`Rule`] to a batch
//! of keys. A few keys are done in one step. Many are first sifted, in order and side by side,
//! into a draft `segment`, which is then settled with the other processes. Either way the keys
//! that passed are claimed, and the caller commits them once their records are safe.

mod content;
mod first_seen;
mod folder;
mod inspect;
mod keys;
mod limits;
mod merging;
mod pending;
mod redis;
mod rule;
mod segment;
mod set;
mod sieve;
mod store;
#[cfg(test)]
mod tests;

pub use content::Masks;
pub use first_seen::FirstSeen;
pub use inspect::SeenInfo;
pub use keys::{id_key, push_stored};
pub use limits::Limits;
pub use pending::Pending;
pub use rule::{Act, Rule};
pub use set::{Claim, SeenOptions, SeenSet};
pub use sieve::Tag;
pub use store::{Access, Sifted, Store};
