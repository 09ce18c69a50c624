//! A long answer is made piece by piece as the client reads it, so many clients cost little memory.

/// A piece takes about a millisecond to make, and then other requests have their turn.
pub const PIECE_BYTES: usize = 128 << 10;

pub type Pieces = Box<dyn Iterator<Item = Vec<u8>> + Send>;
