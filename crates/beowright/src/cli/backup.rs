use std::path::PathBuf;

use clap::Args;

use super::Detail;

#[derive(Args)]
pub struct Backup {
    /// The file to write; an earlier backup there is replaced
    #[arg(value_name = "FILE")]
    pub target: PathBuf,
}

#[derive(Args)]
pub struct Restore {
    /// A file from `backup` [default: the newest automatic copy]
    #[arg(value_name = "FILE")]
    pub source: Option<PathBuf>,
    /// List the copies that the nodes hold, and change nothing
    #[arg(long, conflicts_with_all = ["source", "copy"])]
    pub list: bool,
    /// Take this copy, as --list names it
    #[arg(long, value_name = "NAME", conflicts_with = "source")]
    pub copy: Option<String>,
    /// Go on although that kills running jobs, such as those that started after the copy
    #[arg(long)]
    pub abandon_jobs: bool,
    /// Where slurmctld cannot be asked, take its queue for empty
    #[arg(long)]
    pub assume_no_jobs: bool,
    /// Use a cluster file that lacks what a colleague has applied
    #[arg(long)]
    pub take_back: bool,
    #[command(flatten)]
    pub detail: Detail,
}
