//! The lines of a log that say why a service is not well.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    time::UNIX_EPOCH,
};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::process;

const JOURNAL_SECONDS: u64 = 8;
const TAIL_BYTES: u64 = 512 << 10;
/// Healthy daemons log errors too, so only those of the last moments count.
const LAST_SECONDS: f64 = 10.0;
const ADVICE_LINES: usize = 12;
const COMPLAINTS: [&str; 7] = ["fatal", "error", "failed to", "cannot", "unable", "not found", "mount"];
/// What Slurm logs when someone connects and says nothing, as our own probe of its port does.
const NOISE: [&str; 4] = [
    "Zero Bytes were",
    "Connection reset by peer",
    "slurm_receive_msg",
    "Transport endpoint is not connected",
];
const VERDICTS: [&str; 7] = [
    "process exited",
    "Stopped ",
    "timed out",
    "OOM killer",
    "skipped",
    "Dependency failed",
    "Failed at step",
];

#[derive(Debug, PartialEq)]
pub struct Line {
    /// Seconds since 1970.
    pub time: f64,
    pub text: String,
    is_systemds: bool,
}

pub fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// The end of one of Slurm's log files.
pub fn of_file(path: &str) -> Vec<Line> {
    let tail = || {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        let mut bytes = Vec::new();
        file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
        Ok::<_, std::io::Error>(bytes)
    };
    let zone = TimeZone::system();
    let bytes = tail().unwrap_or_default();
    whole_messages(&String::from_utf8_lossy(&bytes), |line| file_line(line, &zone))
}

/// A line without a time of its own continues the message before it.
fn whole_messages(text: &str, parse: impl Fn(&str) -> Option<Line>) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("-- ")) {
        let continued = || Some(Line { text: line.trim().to_owned(), ..*lines.last()? });
        lines.extend(parse(line).or_else(continued));
    }
    lines
}

fn file_line(line: &str, zone: &TimeZone) -> Option<Line> {
    let (stamp, text) = line.strip_prefix('[')?.split_once("] ")?;
    let local = || zone.to_timestamp(stamp.parse::<DateTime>().ok()?).ok();
    let time = stamp.parse::<Timestamp>().ok().or_else(local)?.as_millisecond() as f64 / 1000.0;
    Some(Line { time, text: text.to_owned(), is_systemds: false })
}

pub fn of_unit(unit: &str) -> Vec<Line> {
    let argv = ["journalctl", "--boot", "--lines=300", "--output=short-unix", "--no-pager", "--unit", unit];
    whole_messages(&process::run_for(&argv, JOURNAL_SECONDS).unwrap_or_default(), journal_line)
}

fn journal_line(line: &str) -> Option<Line> {
    let (head, text) = line.split_once(": ")?;
    let time = head.split(' ').next()?.parse().ok()?;
    Some(Line { time, text: text.to_owned(), is_systemds: head.ends_with(" systemd[1]") })
}

/// Cuts off what a service has logged since systemd started it again.
pub fn end_at_last_death(journal: &mut Vec<Line>, file: &mut Vec<Line>) {
    let death = journal.iter().rposition(|line| line.is_systemds && says(line, &["process exited"]));
    if let Some(death) = death {
        journal.truncate(death + 1);
        file.retain(|line| line.time <= journal[death].time);
    }
}

/// What the service said just before its latest entry, and how systemd saw it end.
pub fn last_words(journal: &[Line], file: &[Line]) -> Option<String> {
    let end = journal.iter().chain(file).map(|line| line.time).reduce(f64::max)?;
    let is_recent = |line: &&Line| line.time >= end - LAST_SECONDS;
    // An earlier life of the service has its own faults.
    let is_start =
        |line: &&Line| line.is_systemds && line.text.starts_with("Start") && line.text.contains(" - ");
    let began = journal.iter().rev().filter(is_start).map(|line| line.time).next().unwrap_or(0.0) - 1.0;
    let verdict = journal.iter().rev().take_while(is_recent).find(|line| says(line, &VERDICTS));
    let was_told_to_stop =
        verdict.is_some_and(|line| line.text.starts_with("Stopped ") && line.time >= began + 1.0);

    let is_own =
        |line: &&Line| is_recent(line) && !line.is_systemds && line.time >= began && !was_told_to_stop;
    let (mut complaints, mut fatal) = (Vec::new(), Vec::new());
    for log in [journal, file] {
        let own: Vec<_> = log.iter().filter(is_own).filter(|line| !says(line, &NOISE)).collect();
        let (before, after) =
            own.split_at(own.iter().rposition(|line| says(line, &["fatal:"])).unwrap_or(own.len()));
        complaints.extend(before.iter().copied().filter(|line| says(line, &COMPLAINTS)));
        // The lines after a fatal error's first are its advice.
        fatal.extend(after.iter().copied().take(ADVICE_LINES));
    }
    let (mut said, fatal) = (each_once(complaints), each_once(fatal));
    // The first complaint is mostly the cause, and the last its end.
    if said.len() > 4 {
        said.drain(3..said.len() - 1);
    }
    said.extend(fatal);
    said.extend(verdict.map(|line| line.text.as_str()));
    if said.is_empty() {
        said.extend(journal.last().or(file.last()).map(|line| line.text.as_str()));
    }
    Some(protocol::without_secrets(&said.join("\n")).into_owned())
}

/// The journal and the file hold the same line, one of them after the daemon's name.
fn each_once(lines: Vec<&Line>) -> Vec<&str> {
    let mut once: Vec<&str> = Vec::new();
    for line in lines {
        if !once.iter().any(|known| known.ends_with(&line.text) || line.text.ends_with(known)) {
            once.push(&line.text);
        }
    }
    once
}

fn says(line: &Line, phrases: &[&str]) -> bool {
    let text = line.text.to_ascii_lowercase();
    phrases.iter().any(|phrase| text.contains(&phrase.to_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn journal(text: &str) -> Vec<Line> {
        text.lines().filter_map(|line| journal_line(line.trim())).collect()
    }

    #[test]
    fn the_last_start_speaks_and_earlier_errors_do_not() {
        let journal = journal(
            "95.0 n slurmd[5]: slurmd: error: an old one
             100.0 n systemd[1]: Started slurmd.service - Slurm node daemon.
             100.2 n slurmd[7]: slurmd: error: Zero Bytes were transmitted or received
             100.3 n slurmd[7]: slurmd: fatal: no cgroup
             100.4 n systemd[1]: slurmd.service: Main process exited, code=exited, status=1/FAILURE
             100.4 n systemd[1]: slurmd.service: Failed with result 'exit-code'.",
        );
        let file =
            ["[1970-01-01T00:01:40.300] fatal: no cgroup", "[1970-01-01T00:01:40.310Z] error: only here"];
        let file: Vec<_> = file.iter().filter_map(|line| file_line(line, &TimeZone::UTC)).collect();
        assert_eq!(
            last_words(&journal, &file).unwrap(),
            "slurmd: fatal: no cgroup\nerror: only here\nslurmd.service: Main process exited, code=exited, status=1/FAILURE"
        );
    }

    #[test]
    fn a_fatal_error_is_quoted_with_its_advice_after_a_restart_too() {
        let mut journal = journal(
            "100.0 n systemd[1]: Started slurmctld.service - Slurm.
             100.4 n systemd[1]: slurmctld.service: Main process exited, code=exited, status=1/FAILURE
             110.5 n systemd[1]: Started slurmctld.service - Slurm.",
        );
        let text = "[1970-01-01T00:01:40.300] fatal: CLUSTER ID MISMATCH.\nThe DBD has another.\nRemove clustername.\n\
                    [1970-01-01T00:01:50.600] started";
        let mut file = whole_messages(text, |line| file_line(line, &TimeZone::UTC));
        end_at_last_death(&mut journal, &mut file);
        let said = last_words(&journal, &file).unwrap();
        assert!(said.starts_with(
            "fatal: CLUSTER ID MISMATCH.\nThe DBD has another.\nRemove clustername.\nslurmctld.service"
        ));
    }

    #[test]
    fn a_service_that_was_stopped_is_not_blamed_for_its_errors() {
        let journal =
            journal("9.0 n slurmd[5]: error: harmless\n10.0 n systemd[1]: Stopped slurmd.service - Slurm.");
        assert_eq!(last_words(&journal, &[]).unwrap(), "Stopped slurmd.service - Slurm.");
        assert_eq!(last_words(&[], &[]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(6818),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_log_can_be_read(text in r"(\[|\] |: |1970-01-01T00:00:00|9e999|NaN|error|é| systemd\[1\]|\n){0,12}") {
            let file: Vec<_> = text.lines().filter_map(|line| file_line(line, &TimeZone::UTC)).collect();
            let journal = journal(&text);
            prop_assert_eq!(last_words(&journal, &file).is_some(), journal.len() + file.len() > 0);
        }
    }
}
