//! perftest's command lines and output, as in its releases 4.5 and 25.01.

use checks::bench::rdma::Verb;
use platform::Software;
use protocol::wire::Output;

/// Above this, a link's figure no longer depends on the size.
const MESSAGE_BYTES: u32 = 65536;
const ROUND_TRIPS: u32 = 1000;
/// A round trip through two kernels waits for CPUs, which on a busy machine has taken 150 ms.
const ROUND_TRIPS_IN_SOFTWARE: u32 = 50;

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
    pub fn options(self, seconds: u32, is_software: bool) -> String {
        match self {
            Self::Bandwidth(_) => format!("-F -s {MESSAGE_BYTES} -D {seconds} --report_gbits"),
            Self::Latency(_) if is_software => format!("-F -n {ROUND_TRIPS_IN_SOFTWARE}"),
            Self::Latency(_) => format!("-F -n {ROUND_TRIPS}"),
        }
    }

    /// Bytes a second or seconds, or why its table holds neither. `None` without a table.
    pub fn figure(self, output: &str) -> Option<Result<f64, &'static str>> {
        let mut lines = output.lines().skip_while(|line| !line.trim_start().starts_with("#bytes"));
        let header = lines.next()?;
        let numbers =
            |line: &str| line.split_whitespace().map(|word| word.parse().ok()).collect::<Option<Vec<f64>>>();
        let row = lines.filter_map(numbers).find(|row| row.len() >= 5)?;
        let figure = match self {
            // The column of gigabits may have two decimals, which says little of a slow link. That of messages has six.
            Self::Bandwidth(_) if header.contains("MsgRate[Mpps]") => row[0] * row[4] * 1e6,
            Self::Latency(_) if header.contains("t_typical[usec]") => row[4] / 1e6,
            _ => return None,
        };
        Some(match figure {
            _ if row[1] == 0.0 => Err(NOTHING_ARRIVED),
            figure if figure.is_finite() && figure > 0.0 => Ok(figure),
            _ => Err(NO_CLOCK),
        })
    }
}

/// Why a pair gave no figure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    NoProvider,
    NoConnection,
    NoPackets,
    Busy,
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
        } else if says(&[NO_CLOCK]) {
            Self::Busy
        } else {
            Self::Other
        }
    }

    pub fn fix(self) -> String {
        let fix = match self {
            Self::NoProvider => {
                let package = Software::VerbsProviders.in_advice();
                return format!("install the package {package}, and load the module ib_uverbs");
            }
            Self::NoConnection => {
                "perftest meets its peer over TCP first; --port names a port that the firewall lets through"
            }
            Self::NoPackets => {
                "RDMA packets do not arrive: `beowright check` looks at partitions and links, and for RoCE at the MTU and UDP 4791"
            }
            Self::Busy => "try again when the node's CPUs are idle",
            Self::Other => "run `beowright check`, which looks for the cause",
        };
        fix.to_owned()
    }
}

const NOTHING_ARRIVED: &str = "no message arrived";
/// It times the cycle counter first, and where that is disturbed it prints 0 or `inf` and reports success.
pub const NO_CLOCK: &str = "perftest could not measure the CPU's clock";
/// The status with which `timeout` ends a program.
const OUT_OF_TIME: i32 = 124;

/// perftest complains on standard error, after a banner on standard output.
pub fn complaint(output: &Output) -> String {
    let timed_out = output.timed_out || output.code == Some(OUT_OF_TIME);
    Output { stdout: String::new(), timed_out, ..output.clone() }.complaint()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// As Debian 12's perftest printed them on Soft-RoCE, in emulated machines.
    const RECORDED: [(Test, &str, Result<f64, &str>); 5] = [
        (Test::Bandwidth(Verb::Read), include_str!("../../tests/perftest/ib_read_bw.txt"), Ok(2_293_760.0)),
        (Test::Bandwidth(Verb::Send), include_str!("../../tests/perftest/ib_send_bw.txt"), Ok(1_572_864.0)),
        (Test::Latency(Verb::Read), include_str!("../../tests/perftest/ib_read_lat.txt"), Ok(0.048_828_35)),
        (Test::Latency(Verb::Send), include_str!("../../tests/perftest/ib_send_lat.txt"), Ok(0.074_200_45)),
        (
            Test::Latency(Verb::Write),
            include_str!("../../tests/perftest/ib_write_lat-no-clock.txt"),
            Err(NO_CLOCK),
        ),
    ];

    #[test]
    fn recorded_output_gives_its_figure() {
        let digits = |figure: f64| format!("{figure:.6e}");
        for (test, output, figure) in RECORDED {
            assert_eq!(test.figure(output).unwrap().map(digits), figure.map(digits), "{output}");
        }
        let (bandwidth, output, _) = RECORDED[0];
        assert_eq!(
            bandwidth.figure(&output.replace(" 65536      36 ", " 65536      0 ")),
            Some(Err(NOTHING_ARRIVED))
        );
        assert_eq!(bandwidth.figure(&output.replace("0.000035", "0.000000")), Some(Err(NO_CLOCK)));
        assert_eq!(Test::Latency(Verb::Read).figure(output), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_line_of_warning_anywhere_changes_nothing(which in 0..RECORDED.len(), at in 0..30_usize, line in "[A-Z][ -~]{0,60}") {
            let (test, output, _) = RECORDED[which];
            let mut lines: Vec<_> = output.lines().collect();
            lines.insert(at.min(lines.len()), &line);
            prop_assert_eq!(test.figure(&lines.join("\n")), test.figure(output));
        }
    }
}
