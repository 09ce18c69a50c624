//! Secrets in a node's records, and the stand-ins that take their place once the node has left.

use serde::{Deserialize, Serialize};

use crate::Bytes;

const STAND_IN: &str = "Beowright has withdrawn this secret: ";

pub fn stand_in(number: u64) -> Bytes {
    format!("{STAND_IN}{number:016x}").into()
}

pub fn is_stand_in(content: &[u8]) -> bool {
    content.starts_with(STAND_IN.as_bytes())
}

/// In the node's records, replaces each first content by the second. The answer is every secret and stand-in that
/// they hold afterwards, so a call without pairs only asks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SwapSecrets {
    pub pairs: Vec<(Bytes, Bytes)>,
}
