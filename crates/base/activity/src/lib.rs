//! What the program is doing now. Any crate reports it here, and only the command line shows it.

mod batch;
mod log;

pub use batch::{Batch, Part, Progress, progress};
pub use log::{Step, TARGET, command_line, detail, finished};
