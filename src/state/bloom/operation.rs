//! What can be done with a batch of keys.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FilterOp {
    Test,
    Add,
    Remove,
}
