//! The store on disk. Its journal has a manifest, which lists the segments, and then the latest
//! entries.
//!
//! Every change is made under one file lock, after catching up with the journal. The lock is never
//! held across a caller's input or output, nor while a large segment is written.
//!
//! - A small batch is appended to the journal by `apply`.
//! - A large one takes a `snapshot`, is probed without the lock, and is listed by `claim_segment`.
//!   `replace_claims` may narrow the claim, and `commit` or `release` ends it. Keys that need no
//!   claim are listed by `append_segment`.
//! - `sync` makes appended entries durable, and `compact` merges segments.

mod apply;
mod claims;
mod compact;
mod journal;
mod open;
mod rewrite;

pub use claims::FolderSnapshot;
pub use open::SeenFolder;
