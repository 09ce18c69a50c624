use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct Lint {
    /// A slurm.conf, cgroup.conf or gres.conf, or their folder; it may be gzipped, or `-` for standard input
    #[arg(value_name = "FILE", required = true)]
    pub paths: Vec<PathBuf>,
    /// The release of Slurm that is to read it, from 19.05 to 26.05 [default: 24.11]
    #[arg(long, value_name = "VERSION")]
    pub slurm_version: Option<slurm::Version>,
    /// Which of the three it is, where its name does not tell
    #[arg(long)]
    pub kind: Option<ConfKind>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ConfKind {
    Slurm,
    Cgroup,
    Gres,
}
