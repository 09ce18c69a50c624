//! The flags of `fabric`, and of `lab break`.

use std::{path::PathBuf, time::Duration};

use clap::{
    Args, Subcommand, ValueEnum,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
    value_parser,
};
use fabric::{Limits, Speed, Width};
use lab::simulation::Fault;

#[derive(Args)]
pub struct Fabric {
    #[command(subcommand)]
    pub action: Action,
    #[command(flatten)]
    pub source: Source,
}

#[derive(Args)]
#[command(next_help_heading = "Which fabric")]
pub struct Source {
    /// Read a snapshot or the output of ibnetdiscover or iblinkinfo in place of the live fabric; it may be gzipped, or `-`
    #[arg(long, global = true, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// Talk to the ibsim of this IBSIM_SOCKNAME in place of an adapter
    #[arg(long, global = true, value_name = "SOCKNAME", env = "BEOWRIGHT_SIM")]
    pub sim: Option<String>,
    /// The adapter to look from, such as mlx5_1; with --sim, the node [default: the first that is active]
    #[arg(short = 'C', long, global = true, value_name = "NAME", alias = "ca", conflicts_with = "from")]
    pub adapter: Option<String>,
    /// The adapter's port
    #[arg(short = 'P', long, global = true, value_name = "NUMBER", conflicts_with = "from")]
    pub adapter_port: Option<u8>,
    /// A file of GUIDs and names [default: the cluster file's node_name_map]
    #[arg(long, global = true, value_name = "FILE")]
    pub node_name_map: Option<PathBuf>,
    /// Read the subnet's M_Key from this file
    #[arg(long, global = true, value_name = "FILE")]
    pub m_key_file: Option<PathBuf>,
    /// The most requests in flight
    #[arg(long, global = true, value_name = "COUNT", default_value_t = Limits::DEFAULT.window, value_parser = value_parser!(u8).range(1..=128))]
    pub window: u8,
    /// The most requests in flight to one device
    #[arg(long, global = true, value_name = "COUNT", default_value_t = Limits::DEFAULT.per_device, value_parser = value_parser!(u8).range(1..=128))]
    pub per_device: u8,
    /// How long to wait for each reply
    #[arg(long, global = true, value_name = "MILLISECONDS", default_value_t = Limits::DEFAULT.timeout.as_millis() as u16, value_parser = value_parser!(u16).range(1..))]
    pub mad_timeout: u16,
    /// How often to repeat a request that got no reply
    #[arg(long, global = true, value_name = "COUNT", default_value_t = Limits::DEFAULT.retries, value_parser = value_parser!(u8).range(..=20))]
    pub retries: u8,
    /// Say how many requests each step sent, and how long it took
    #[arg(long, global = true)]
    pub stats: bool,
}

#[derive(Subcommand)]
pub enum Action {
    /// Find all devices and cables; save, convert or draw them
    Discover {
        /// What to print
        #[arg(long, value_enum, default_value_t = Format::Summary)]
        format: Format,
        /// Also write a snapshot, for --from, --against and `diff`
        #[arg(long, value_name = "FILE")]
        save: Option<PathBuf>,
    },
    /// List the adapters
    Hosts,
    /// List the switches
    Switches,
    /// List the cables, with width, speed and state
    Links {
        /// Only this device's: a name, a host's name, a GUID or a LID
        device: Option<String>,
    },
    /// Read error and traffic counters
    Counters(Counters),
    /// Watch the busiest and the sickest links
    Top(Top),
    /// Find what is wrong, and say why
    Check {
        /// How long to watch the counters
        #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = seconds)]
        interval: Duration,
        /// A snapshot or dump of the fabric as it should be
        #[arg(long, value_name = "FILE")]
        against: Option<PathBuf>,
    },
    /// Say what was lost, added, moved or degraded since a snapshot
    Diff {
        /// A snapshot, or a dump of ibnetdiscover
        before: PathBuf,
        /// A later one [default: the live fabric]
        #[arg(conflicts_with = "from")]
        after: Option<PathBuf>,
    },
    /// Follow the switches' tables from one device to another
    Route {
        /// A name, a host's name, a GUID or a LID
        source: String,
        /// Likewise
        destination: String,
        /// Also watch the hops' error counters for this long
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        interval: Option<Duration>,
    },
    /// Show a port, or change it
    #[command(subcommand_precedence_over_arg = true)]
    Port {
        /// A name, a host's name, a GUID or a LID
        device: String,
        /// The port's number [default: an adapter's first cabled one]
        port: Option<u8>,
        #[command(subcommand)]
        change: Option<PortChange>,
    },
    /// Show the subnet managers
    Sm {
        /// Ask the master to look at the whole fabric again
        #[arg(long)]
        sweep: bool,
    },
    /// Print a topology.conf for Slurm
    TopologyConf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Summary,
    Ibnetdiscover,
    Dot,
    Svg,
}

#[derive(Subcommand)]
pub enum PortChange {
    /// Let a disabled port look for a link again
    Enable,
    /// Take the link down, and keep it down
    Disable,
    /// Take the link down, and let it train again
    Reset,
    /// Set the highest speed, from the next reset on
    Speed {
        /// From SDR to XDR
        speed: Speed,
    },
    /// Set the highest width, from the next reset on
    Width {
        /// 1x, 2x, 4x, 8x or 12x
        width: Width,
    },
}

#[derive(Args)]
pub struct Ports {
    /// Only this device: a name, a host's name, a GUID or a LID
    pub device: Option<String>,
    /// Only this port of it
    pub port: Option<u8>,
    /// Only this machine's port, with no discovery
    #[arg(long, conflicts_with_all = ["device", "from"])]
    pub local: bool,
}

#[derive(Args)]
pub struct Counters {
    #[command(flatten)]
    pub ports: Ports,
    /// Only ports with errors; with --interval, new ones
    #[arg(long)]
    pub errors: bool,
    /// Keep printing each port's rates, this far apart
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub interval: Option<Duration>,
    /// Stop after so many intervals
    #[arg(long, requires = "interval", value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// Reset all counters of these ports, after reading them
    #[arg(long, conflicts_with_all = ["interval", "errors", "reset_saturated", "save"])]
    pub reset: bool,
    /// Reset those counters that have stopped at their highest value, after reading them
    #[arg(long)]
    pub reset_saturated: bool,
    /// Also write a snapshot with the counters, for `check --against`
    #[arg(long, value_name = "FILE", conflicts_with = "interval")]
    pub save: Option<PathBuf>,
}

#[derive(Args)]
pub struct Top {
    #[command(flatten)]
    pub ports: Ports,
    /// Print plain lines this far apart, in place of the live view
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub interval: Option<Duration>,
    /// How often the live view is renewed
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = seconds, conflicts_with = "interval")]
    pub refresh: Duration,
    /// Stop after so many intervals
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// How many of the busiest, and of the sickest, links to print as plain lines
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    pub lines: usize,
}

#[derive(Args)]
pub struct Break {
    /// What to do
    #[arg(value_parser = faults())]
    pub fault: Fault,
    /// A name, a host's name, a GUID or a LID [default: the last host, or its switch]
    pub device: Option<String>,
    /// The port's number
    pub port: Option<u8>,
}

fn faults() -> impl TypedValueParser<Value = Fault> {
    let names =
        PossibleValuesParser::new(Fault::ALL.map(|(_, name, help)| PossibleValue::new(name).help(help)));
    names
        .try_map(|name| Fault::ALL.iter().find(|fault| fault.1 == name).map(|fault| fault.0).ok_or("unknown"))
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds =
        text.trim_end_matches('s').parse().ok().filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds from 0 to 86400, such as 0.5")
}
