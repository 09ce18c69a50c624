//! perftest's command lines and output, as in its releases 4.5 and 25.01.

use checks::bench::rdma::Verb;
use model::wire::Output;

/// Above this, a link's figure no longer depends on the size.
const MESSAGE_BYTES: u32 = 65536;
const ROUND_TRIPS: u32 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Bandwidth(Verb),
    Latency(Verb),
}

impl Test {
    pub fn program(self) -> String {
        match self {
            Self::Bandwidth(verb) => format!("ib_{verb}_bw"),
            Self::Latency(verb) => format!("ib_{verb}_lat"),
        }
    }

    /// What both ends must agree on. Without `-F`, a CPU that saves power gets no figure.
    pub fn options(self, seconds: u32) -> String {
        match self {
            Self::Bandwidth(_) => format!("-F -s {MESSAGE_BYTES} -D {seconds} --report_gbits"),
            Self::Latency(_) => format!("-F -n {ROUND_TRIPS}"),
        }
    }

    /// Bytes a second, or seconds.
    pub fn figure(self, output: &str) -> Option<f64> {
        let mut lines = output.lines().skip_while(|line| !line.trim_start().starts_with("#bytes"));
        let header = lines.next()?;
        let numbers =
            |line: &str| line.split_whitespace().map(|word| word.parse().ok()).collect::<Option<Vec<f64>>>();
        let row = lines.filter_map(numbers).find(|row| row.len() >= 5)?;
        let figure = match self {
            // The column of gigabits has two decimals, which says little of a slow link. That of messages has six.
            Self::Bandwidth(_) if header.contains("MsgRate[Mpps]") => row[0] * row[4] * 1e6,
            Self::Latency(_) if header.contains("t_typical[usec]") && row[4] > 0.0 => row[4] / 1e6,
            _ => return None,
        };
        (figure.is_finite() && figure >= 0.0).then_some(figure)
    }
}

/// Why a pair gave no figure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    NoProvider,
    NoConnection,
    NoPackets,
    Other,
}

impl Cause {
    pub fn of(words: &str) -> Self {
        let says = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
        if says(&[
            "No IB devices found",
            "Unable to find the Infiniband/RoCE device",
            "Did not detect devices",
        ]) {
            Self::NoProvider
        } else if says(&["Couldn't connect to", "Couldn't listen to port"]) {
            Self::NoConnection
        } else if says(&["Failed status 12", "Failed to modify QP", NOTHING_ARRIVED]) {
            Self::NoPackets
        } else {
            Self::Other
        }
    }

    pub fn fix(self) -> &'static str {
        match self {
            Self::NoProvider => "install the package ibverbs-providers, and load the module ib_uverbs",
            Self::NoConnection => {
                "perftest meets its peer over TCP first; --port names a port that the firewall lets through"
            }
            Self::NoPackets => {
                "RDMA packets do not arrive: `beowright check` looks at partitions and links, and for RoCE at the MTU and UDP 4791"
            }
            Self::Other => "run `beowright check`, which looks for the cause",
        }
    }
}

pub const NOTHING_ARRIVED: &str = "no message arrived";
/// The status with which `timeout` ends a program.
const OUT_OF_TIME: i32 = 124;

/// perftest complains on standard error, after a banner on standard output.
pub fn complaint(output: &Output) -> String {
    let timed_out = output.timed_out || output.code == Some(OUT_OF_TIME);
    Output { stdout: String::new(), timed_out, ..output.clone() }.complaint()
}
