//! `jobs` and its flags.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum, value_parser};

#[derive(Subcommand)]
pub enum Jobs {
    /// Show waits, use and waste
    Report(Report),
    /// Schedule the same jobs anew, under one policy or several
    Replay(Replay),
    /// Search for better sharing, defaults and backfill settings, and print them as a diff
    Tune(Tune),
}

#[derive(Args)]
pub struct Histories {
    /// Saved histories: sacct's text or JSON, a job completion log, XDMoD, PBS or SWF [default: the live cluster]
    #[arg(value_name = "HISTORY")]
    pub files: Vec<PathBuf>,
    /// Only jobs submitted from this date or time on
    #[arg(long, value_name = "DATE")]
    pub since: Option<String>,
    /// Only jobs submitted before this date or time
    #[arg(long, value_name = "DATE")]
    pub until: Option<String>,
    /// Of days, and of times that name none: `Asia/Seoul`, `+09:00` or `local` [default: UTC, or the controller's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub timezone: Option<String>,
    /// How to read a date such as 03/04/2024
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// The release of Slurm whose defaults hold for a slurm.conf [default: the live cluster's, or 24.11]
    #[arg(long, value_name = "VERSION")]
    pub slurm_version: Option<slurm::Version>,
    /// Number users and accounts instead of naming them
    #[arg(long, visible_alias = "anonymise")]
    pub anonymize: bool,
    /// `diff` is for `tune` alone
    #[arg(long, default_value = "table")]
    pub format: Format,
}

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    pub histories: Histories,
    /// Group the jobs; `day,user` gives a row for each user on each day
    #[arg(long, value_delimiter = ',', value_name = "WHAT")]
    pub by: Vec<By>,
    /// Compare the jobs submitted before this date or time with the rest
    #[arg(long, value_name = "DATE")]
    pub split: Option<String>,
    /// Take the capacity from this cluster file or slurm.conf [default: the cluster file, if there is one]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Take this many cores for the capacity
    #[arg(long, value_name = "N", conflicts_with = "policy", value_parser = value_parser!(u32).range(1..))]
    pub cores: Option<u32>,
}

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    pub histories: Histories,
    /// A cluster file or slurm.conf to set beside the cluster file; it may be given several times
    #[arg(long, value_name = "FILE")]
    pub policy: Vec<PathBuf>,
    /// Replay on a flat machine of this many processors instead
    #[arg(long, value_name = "N", conflicts_with = "policy", value_parser = value_parser!(u32).range(1..))]
    pub cores: Option<u32>,
    /// What decides which job starts
    #[arg(long, default_value = "slurm")]
    pub scheduler: Scheduler,
    /// Use this order of the queue in place of each policy's
    #[arg(long)]
    pub priority: Option<Priority>,
}

#[derive(Args)]
pub struct Tune {
    #[command(flatten)]
    pub histories: Histories,
    /// The cluster file or slurm.conf to improve [default: the cluster file]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Try no default below this; a replay cannot see jobs slow down
    #[arg(long, value_name = "N", default_value_t = jobs::tune::DEFAULT_LEAST_CPUS_PER_GPU, value_parser = value_parser!(u32).range(1..))]
    pub min_cpus_per_gpu: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
    Html,
    Diff,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum By {
    Day,
    Week,
    User,
    Account,
    Partition,
    Size,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Scheduler {
    Fcfs,
    Easy,
    Slurm,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Priority {
    Fifo,
    FairShare,
}
