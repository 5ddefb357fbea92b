//! Keys: normalising the fields that a format selects, and joining them into one byte string.

mod builder;
mod encoding;
mod fault;
mod flatten;
mod int;
mod mix;
mod normalise;
mod prefix;
mod scheme;
mod url;
mod user_key;

pub use builder::KeyBuilder;
pub use encoding::{fields_of, split_fields};
pub use fault::KeyFault;
pub use flatten::Flattening;
pub use int::{IntKey, id_of};
pub use mix::mix;
pub use normalise::KeyRules;
pub use prefix::{first_word, shared_prefix};
pub use scheme::{KeyScheme, KeyType};
pub use user_key::{Key, KeyValue};
