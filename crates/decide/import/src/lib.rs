//! Writes a cluster file from what exists: Slurm's files, facts about running machines, or both. No I/O.
//!
//! All sources fill a `file::ClusterFile`, which alone knows how to write TOML. What that file may
//! hold is decided by `spec`: `probe` asks it, so that no rule is stated twice.

use protocol::Problem;

mod conf;
mod file;
mod machines;
mod names;
mod probe;
mod slurm_files;
mod subnet;

pub use conf::from_slurm_conf;
pub use machines::{Machine, SlurmMachine, from_machines, from_slurm_machines};
pub use slurm_files::{Companions, ReadFile, SlurmFiles};

/// The text of a new cluster file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Draft {
    pub text: String,
    /// What was guessed, changed or left out, one line each, safe for a terminal. The text has them too.
    pub notes: Vec<String>,
    /// False while an address is left to fill in; until then the file is refused at that line.
    pub complete: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SshSettings {
    pub user: Option<String>,
    /// Written as given, so it must be absolute or relative to the new file.
    pub config: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    Refused(Problem),
}
