//! A folder or a Redis set behind one protocol. The order of calls is:
//!
//! 1. `open`.
//! 2. For a small batch, `apply`, which is one step. For any number of keys, `probe` and then
//!    `apply_probed`. A probe looks keys up on several threads without the store's lock, so
//!    `apply_probed` rejects the keys that another process has taken since.
//! 3. If the keys were claimed, `commit` once their records are safe, or else `release`.
//! 4. `sync`, after which the changes survive a power cut.
//!
//! Steps 2 to 4 may be repeated, and `compact` may come between any two steps.

mod bulk;
mod commit;
mod inspect;
mod open;

pub use bulk::ProbedKeys;
pub use inspect::SeenInfo;
pub use open::SeenStore;
