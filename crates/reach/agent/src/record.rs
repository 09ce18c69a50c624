//! The node's records as versioned JSON.

use std::path::Path;

use protocol::stored;
use serde::{Serialize, de::DeserializeOwned};

use crate::error::{At, Error, Result};

/// Of the journal's entries, the claims, and the records of a trial and of a burn.
const VERSION: u32 = 1;

pub fn encode<T: Serialize>(record: &T, path: &Path) -> Result<Vec<u8>> {
    stored::encode(VERSION, record).at("write", path)
}

pub fn decode<T: DeserializeOwned>(json: &[u8], path: &Path) -> Result<T> {
    stored::decode(VERSION, json).map_err(|why| Error::Record(path.to_owned(), why))
}
