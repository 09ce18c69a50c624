//! Node ranges such as `gpu[01-04],head`: expanded in written order, and folded back.

mod name;

pub use name::{BadName, NodeName};

/// The most names that one set may hold.
pub const MAX_NAMES: usize = 100_000;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    /// Byte offset of the fault in the text.
    pub offset: usize,
}

/// Expands `text` in written order.
pub fn expand(_text: &str) -> Result<Vec<String>, Error> {
    todo!()
}

/// Folds names into the short form that `expand` and Slurm both read, keeping their order.
pub fn fold<S: AsRef<str>>(_names: impl IntoIterator<Item = S>) -> String {
    todo!()
}
