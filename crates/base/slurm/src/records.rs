//! The `Key=Value` records of `scontrol show` and of the job completion log.

use std::collections::BTreeMap;

pub type Record = BTreeMap<String, String>;

/// In `scontrol show job`, these have a line of their own and may hold anything.
const WHOLE_LINE: [&str; 8] =
    ["Command", "WorkDir", "StdErr", "StdIn", "StdOut", "Comment", "AdminComment", "SystemComment"];

/// For `--oneliner`, and for the completion log.
pub fn one_a_line(text: &str) -> impl Iterator<Item = Record> {
    text.lines().map(|line| words(line).collect::<Record>()).filter(|record| !record.is_empty())
}

/// A value ends at a space. Collected, the last of a key wins, so a job's name cannot pose as its state.
fn words(line: &str) -> impl Iterator<Item = (String, String)> {
    let pairs = line.split(' ').filter_map(|word| word.split_once('='));
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned()))
}

/// The output of `scontrol show job`: several records for an array or a heterogeneous job.
pub fn jobs(text: &str) -> Vec<Record> {
    let mut records: Vec<Record> = Vec::new();
    let mut after_blank = true;
    for line in text.lines() {
        if after_blank && line.starts_with("JobId=") {
            let (ids, _) = line.split_once(" JobName=").unwrap_or((line, ""));
            records.push(words(ids).collect());
        } else if let (Some(record), Some(fields)) = (records.last_mut(), line.strip_prefix("   ")) {
            match fields.split_once('=').filter(|(key, _)| WHOLE_LINE.contains(key)) {
                Some((key, value)) => drop(record.insert(key.to_owned(), value.to_owned())),
                None => record.extend(words(fields)),
            }
        }
        after_blank = line.trim().is_empty();
    }
    records
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_line_is_a_record() {
        let states: Vec<_> = one_a_line("A=1 State=UP\n\nA=2 Tres=cpu=1 State=DOWN\n").collect();
        assert_eq!((states.len(), &states[1]["State"][..], &states[1]["Tres"][..]), (2, "DOWN", "cpu=1"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn free_text_stays_text(free in r"(JobState=RUNNING|JobId=9|[ =é]){0,6}") {
            let job = format!("JobId=3 JobName={free}\n   JobState=FAILED ExitCode=0:53\n   WorkDir=/a {free}\n   \n\n");
            let records = jobs(&job.repeat(2));
            prop_assert_eq!(records.len(), 2);
            prop_assert_eq!((&records[1]["JobId"][..], &records[1]["JobState"][..]), ("3", "FAILED"));
            prop_assert_eq!(&records[1]["WorkDir"][3..], free);
        }
    }
}
