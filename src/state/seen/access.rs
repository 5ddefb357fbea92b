//! How a store is opened.

#[derive(Clone, Copy, PartialEq)]
pub enum StoreAccess {
    Read,
    Write,
    /// As `Write`, and makes the store if it is absent.
    Create,
}
