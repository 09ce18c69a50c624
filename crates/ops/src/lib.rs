//! The order of steps in each operation.
