//! Writes a cluster file from what exists.
