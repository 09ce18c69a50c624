//! The installed monitor has no rights in Slurm. systemd starts a process that has, for each connection to a socket.
//!
//! Each side writes one JSON document a line. Both are the same build.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    path::Path,
    sync::Arc,
    time::Duration,
};

use diagnose::watch::{CLUSTER_FILE, SLURM_SOCKET, SlurmHost};
use protocol::Problem;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Direct, SlurmSource};
use crate::feed::{JobReport, Slurm};

const LONGEST_QUESTION: u64 = 64 << 10;
/// The other side limits each command's time, and a month of jobs takes the longest.
const PATIENCE: Duration = Duration::from_secs(900);

#[derive(Serialize, Deserialize)]
enum Question {
    View,
    JobReport,
    Drain { node: String, reason: String },
}

/// Keeps its connection, so that not every sweep starts a unit.
#[derive(Default)]
pub struct Broker(Option<BufReader<UnixStream>>);

impl Broker {
    fn ask<T: DeserializeOwned>(&mut self, question: &Question) -> Result<T, Problem> {
        let mut exchange = || -> io::Result<Result<T, Problem>> {
            let mut stream = match self.0.take() {
                Some(stream) => stream,
                None => BufReader::new(UnixStream::connect(SLURM_SOCKET)?),
            };
            stream.get_ref().set_read_timeout(Some(PATIENCE))?;
            stream.get_mut().write_all(format!("{}\n", json!(question)).as_bytes())?;
            let mut line = String::new();
            stream.read_line(&mut line)?;
            let answer = serde_json::from_str(&line)?;
            self.0 = Some(stream);
            Ok(answer)
        };
        exchange().unwrap_or_else(|error| {
            Err(Problem::new(
                format!("{SLURM_SOCKET} does not answer: {error}"),
                "read `journalctl -t beowright-monitor`",
            ))
        })
    }
}

impl SlurmSource for Broker {
    fn view(&mut self) -> Result<Slurm, Problem> {
        self.ask(&Question::View).map(|(nodes, jobs, privacy)| Slurm { nodes, jobs, privacy })
    }

    fn job_report(&mut self) -> Result<JobReport, Problem> {
        let report = self.ask(&Question::JobReport);
        let report = report.map(|(json, html, is_public)| JobReport { json, html, is_public });
        // That gives the memory of a month's jobs back.
        self.0 = None;
        report
    }

    fn drain(&mut self, node: &str, reason: &str) -> Result<bool, Problem> {
        self.ask(&Question::Drain { node: node.to_owned(), reason: reason.to_owned() })
    }
}

/// The other side, on standard input and output.
pub fn answer_monitor() -> Result<(), String> {
    let source = spec::read(Path::new(CLUSTER_FILE)).map_err(|error| error.to_string())?;
    let cluster = Arc::new(source.parse().map_err(|error| error.to_string())?);
    let may_drain = cluster.alerts.drain;
    answer(
        &mut Direct::new(SlurmHost::Here, Some(cluster)),
        may_drain,
        io::stdin().lock(),
        io::stdout().lock(),
    )
    .map_err(|error| error.to_string())
}

fn answer(
    source: &mut impl SlurmSource,
    may_drain: bool,
    mut input: impl BufRead,
    mut output: impl Write,
) -> io::Result<()> {
    loop {
        let mut line = String::new();
        if input.by_ref().take(LONGEST_QUESTION).read_line(&mut line)? == 0 {
            return Ok(());
        }
        let answer: Result<Value, Problem> = match serde_json::from_str(&line)? {
            Question::View => source.view().map(|view| json!([view.nodes, view.jobs, view.privacy])),
            Question::JobReport => {
                source.job_report().map(|report| json!([report.json, report.html, report.is_public]))
            }
            Question::Drain { node, reason } if may_drain => source.drain(&node, &reason).map(Value::Bool),
            Question::Drain { .. } => Err("the cluster file has no `drain = true` in [alerts]".into()),
        };
        output.write_all(format!("{}\n", json!(answer)).as_bytes())?;
        output.flush()?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Drains(Vec<String>);

    impl SlurmSource for Drains {
        fn view(&mut self) -> Result<Slurm, Problem> {
            Ok(Slurm::default())
        }

        fn job_report(&mut self) -> Result<JobReport, Problem> {
            Err("no history".into())
        }

        fn drain(&mut self, node: &str, _: &str) -> Result<bool, Problem> {
            self.0.push(node.to_owned());
            Ok(true)
        }
    }

    #[test]
    fn it_drains_only_where_the_cluster_file_allows() {
        for may_drain in [false, true] {
            let (near, far) = UnixStream::pair().unwrap();
            let other_side = std::thread::spawn(move || {
                let mut source = Drains(Vec::new());
                answer(&mut source, may_drain, BufReader::new(&far), &far).map(|()| source.0)
            });
            let mut broker = Broker(Some(BufReader::new(near)));
            assert_eq!(broker.view(), Ok(Slurm::default()));
            assert_eq!(broker.drain("n1", "why").is_ok(), may_drain);
            assert_eq!(broker.job_report(), Err("no history".into()));
            assert_eq!(other_side.join().unwrap().unwrap().len(), usize::from(may_drain));
        }
    }
}
