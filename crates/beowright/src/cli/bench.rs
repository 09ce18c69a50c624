use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};

const MOST_RANKS: i64 = 100_000;

#[derive(Args)]
pub struct Bench {
    #[command(subcommand)]
    pub which: Benchmark,
    /// Save the figures as a baseline
    #[arg(long, global = true, value_name = "FILE", visible_alias = "save-baseline")]
    pub save: Option<PathBuf>,
    /// Compare the figures with a baseline that was saved
    #[arg(long, global = true, value_name = "FILE", visible_alias = "compare")]
    pub baseline: Option<PathBuf>,
    /// How long to wait for busy nodes, before they are left out
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 30)]
    pub wait: u32,
    /// Take nodes only from this partition
    #[arg(long, global = true, value_name = "NAME")]
    pub partition: Option<String>,
    /// Whose job it is [default: the cluster file's first user]
    #[arg(long, global = true, value_name = "NAME")]
    pub user: Option<String>,
    /// A line for bash that puts MPI or Slurm on the PATH, such as `module load openmpi`
    #[arg(long, global = true, value_name = "LINE")]
    pub setup: Option<String>,
}

#[derive(Subcommand)]
pub enum Benchmark {
    /// Bandwidth and latency between pairs of nodes, each way, against the link's speed
    Net {
        /// Every pair, also of more than 8 nodes
        #[arg(long)]
        all_pairs: bool,
        /// A network of the cluster file [default: the one for MPI]
        #[arg(long, value_name = "NAME")]
        network: Option<String>,
        /// How long each direction of a pair is measured, from 0.1 to 60
        #[arg(long, default_value_t = 1.0, value_parser = seconds)]
        seconds: f64,
        /// TCP connections at once [default: one for each 10 Gbit/s of the link, up to 8]
        #[arg(long, value_name = "COUNT", value_parser = value_parser!(u8).range(1..=64))]
        streams: Option<u8>,
        /// The TCP port to listen on, for nodes with a firewall [default: any that is free]
        #[arg(long)]
        port: Option<u16>,
    },
    /// MPI's ping-pong and all-reduce, and the transport that it really uses
    Mpi,
    /// perftest between pairs of nodes, against what link and slot allow; nccl-tests where installed
    Rdma {
        /// Every pair, also of more than 8 ports
        #[arg(long)]
        all_pairs: bool,
        /// An IPoIB or RoCE network of the cluster file [default: the first, or else the active ports]
        #[arg(long, value_name = "NAME")]
        network: Option<String>,
        /// Only these adapters or ports, such as `mlx5_0,mlx5_2:1`
        #[arg(long, value_name = "LIST", value_delimiter = ',', visible_alias = "device")]
        adapter: Vec<String>,
        /// Only these operations [default: all]
        #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = ["write", "read", "send"])]
        verbs: Vec<String>,
        /// How long each bandwidth is measured, from 1 to 60
        #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=60))]
        seconds: u32,
        /// The TCP port on which perftest meets its peer, for nodes with a firewall [default: any that is free]
        #[arg(long)]
        port: Option<u16>,
    },
    /// Time, speed-up and efficiency on 1, 2, 4 and more ranks
    Scale {
        /// These numbers of ranks, such as `1,6,12`
        #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = value_parser!(u32).range(1..=MOST_RANKS))]
        ranks: Vec<u32>,
        /// Double the ranks up to this many [default: the CPUs of up to 8 nodes, or of those that -w names]
        #[arg(long, value_name = "COUNT", conflicts_with = "ranks", value_parser = value_parser!(u32).range(1..=MOST_RANKS))]
        max_ranks: Option<u32>,
        /// The program's folder on the nodes [default: this one if it is in a share, or else the first share]
        #[arg(long, value_name = "DIR", requires = "program")]
        chdir: Option<String>,
        /// End a run after this long
        #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
        limit: u32,
        /// An MPI program on the nodes, and its arguments [default: a built-in kernel]
        #[arg(last = true)]
        program: Vec<String>,
    },
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|seconds| (0.1..=60.0).contains(seconds)).ok_or("write a number from 0.1 to 60")
}
