//! Node ranges such as `gpu[01-04],head`: expanded in written order, and folded back.

mod expand;
mod fold;
mod name;
mod parse;
mod set;

pub use expand::{count, expand};
pub use fold::fold;
pub use name::{BadName, NodeName};
pub use set::{Combination, Operand, Operator, Term, evaluate, is_compound, terms};

/// The most names that one set may hold.
pub const MAX_NAMES: usize = 100_000;

/// The longest name, in bytes. With `MAX_NAMES` it bounds the memory that a set takes.
pub const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    /// Byte offset of the fault in the text.
    pub offset: usize,
}

impl Error {
    fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { message: message.into(), offset }
    }
}
