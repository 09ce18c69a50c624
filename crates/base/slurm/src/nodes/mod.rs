//! Slurm's view of its nodes, as `scontrol` prints it.

mod reason;

use std::{collections::HashMap, str::FromStr};

pub use reason::Reason;
use serde::Serialize;

use crate::{Error, error::excerpt, gres::gpus_in};

/// The form with several lines a node, in which free text cannot be taken for a field.
pub const COMMAND: &[&str] = &["scontrol", "--all", "show", "node"];
/// It also tells how many GPUs are in use.
pub const DETAILED_COMMAND: &[&str] = &["scontrol", "--all", "--details", "show", "node"];

#[derive(Debug, Clone, PartialEq)]
pub struct Detail {
    pub address: Option<String>,
    pub gpus: u32,
    pub gpus_allocated: Option<u32>,
    pub load: Option<f64>,
    /// Of the slurmd that registered last.
    pub release: Option<crate::Version>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct NodeStatus {
    pub name: String,
    /// In lower case, without flags: `idle`, `mixed`, `allocated`, `down`, `unknown`, `future`.
    pub state: String,
    pub drain: bool,
    pub responding: bool,
    /// It registered with less than it is configured with.
    pub invalid: bool,
    /// All flags, in lower case: `drain`, `not_responding`, `maintenance`.
    pub flags: Vec<String>,
    /// Its slurmd has reported to this slurmctld.
    pub registered: bool,
    pub cpus: u32,
    pub cpus_allocated: u32,
    pub memory_mib: u64,
    pub memory_allocated_mib: u64,
    pub partitions: Vec<String>,
    pub reason: Option<Reason>,
}

impl NodeStatus {
    /// Drained or down.
    pub fn is_out(&self) -> bool {
        self.drain || self.state == "down"
    }

    /// Whether it is empty and would take a job now.
    pub fn is_idle(&self) -> bool {
        let only_tells_its_kind = |flag: &String| flag == "cloud" || flag.starts_with("dynamic");
        self.state == "idle" && self.registered && self.flags.iter().all(only_tells_its_kind)
    }
}

/// Reads the output of [`COMMAND`].
pub fn parse(stdout: &str) -> Result<Vec<NodeStatus>, Error> {
    records(stdout)?.into_iter().map(Record::finish).collect()
}

/// Reads the output of [`DETAILED_COMMAND`].
pub fn parse_in_detail(stdout: &str) -> Result<Vec<(NodeStatus, Detail)>, Error> {
    let both = |record: Record| {
        let gpus = |key| record.fields.get(key).map(|list| gpus_in(list));
        let all = gpus("Gres").unwrap_or(0);
        let detail = Detail {
            address: record.field("NodeAddr").ok(),
            gpus: all,
            gpus_allocated: gpus("GresUsed").or((all == 0).then_some(0)),
            load: record.field("CPULoad").ok(),
            release: record.field("Version").ok(),
        };
        Ok((record.finish()?, detail))
    };
    records(stdout)?.into_iter().map(both).collect()
}

fn records(stdout: &str) -> Result<Vec<Record<'_>>, Error> {
    let mut records: Vec<Record> = Vec::new();
    let mut after_blank = true;
    for line in stdout.lines() {
        let blank = line.trim().is_empty();
        if after_blank && line.starts_with("NodeName=") && line.contains(" CoresPerSocket=") {
            records.push(Record::default());
        }
        match records.last_mut() {
            Some(record) => record.add(line),
            None if blank || line == "No nodes in the system" => {}
            None => return Err(Error::new(format!("scontrol printed {}, not a node", excerpt(line)))),
        }
        after_blank = blank;
    }
    Ok(records)
}

/// How far `scontrol` indents the further lines of a reason.
const REASON_INDENT: &str = "          ";

#[derive(Default)]
struct Record<'a> {
    fields: HashMap<&'a str, &'a str>,
    reason: Option<Reason>,
    /// Past the fields and the reason, where a comment may hold anything.
    ended: bool,
}

impl<'a> Record<'a> {
    fn add(&mut self, line: &'a str) {
        let text = line.trim_start();
        if self.ended {
            return;
        }
        if let Some(reason) = &mut self.reason {
            match line.strip_prefix(REASON_INDENT) {
                Some(more) => reason.text.extend(["\n", more]),
                None => self.ended = true,
            }
        } else if let Some(first) = text.strip_prefix("Reason=") {
            self.reason = Some(Reason::from_first_line(first));
        } else if text.starts_with("Comment=") || text.starts_with("Extra=") {
            self.ended = true;
        } else if !["OS=", "AvailableFeatures=", "ActiveFeatures="].iter().any(|free| text.starts_with(free))
        {
            self.fields.extend(text.split(' ').filter_map(|word| word.split_once('=')));
        }
    }

    fn field<T: FromStr>(&self, key: &str) -> Result<T, Error> {
        self.fields.get(key).and_then(|value| value.parse().ok()).ok_or_else(|| {
            let name = excerpt(self.fields.get("NodeName").unwrap_or(&""));
            Error::new(format!("scontrol printed no readable {key} for node {name}"))
        })
    }

    fn finish(self) -> Result<NodeStatus, Error> {
        let written = self.field::<String>("State")?.to_ascii_lowercase();
        let mut words = written.split('+').filter(|word| !word.is_empty()).map(str::to_owned);
        let state = words.next().unwrap_or_else(|| "unknown".to_owned());
        let flags: Vec<_> = words.collect();
        let has = |wanted: &str| flags.iter().any(|flag| flag == wanted);
        let partitions = self.fields.get("Partitions").unwrap_or(&"");
        Ok(NodeStatus {
            name: self.field("NodeName")?,
            state,
            drain: has("drain"),
            responding: !has("not_responding"),
            invalid: has("invalid_reg"),
            flags,
            registered: !["None", "Unknown"].contains(&self.field::<String>("SlurmdStartTime")?.as_str()),
            cpus: self.field("CPUTot")?,
            cpus_allocated: self.field("CPUAlloc")?,
            memory_mib: self.field("RealMemory")?,
            memory_allocated_mib: self.field("AllocMem")?,
            partitions: partitions.split_terminator(',').map(str::to_owned).collect(),
            reason: self.reason,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(state: &str, tail: &str) -> String {
        format!(
            "NodeName=n1 Arch=x86_64 CoresPerSocket=6 \n   CPUAlloc=2 CPUEfctv=6 CPUTot=6 CPULoad=0.01\n   \
             OS=Linux 6.1.0 #1 SMP CPUTot=9 \n   RealMemory=1500 AllocMem=500 FreeMem=N/A Sockets=1\n   \
             State={state} ThreadsPerCore=1 Owner=N/A\n   Partitions=a,b \n   \
             BootTime=None SlurmdStartTime=2025-01-02T03:04:05\n   AllocTRES=\n{tail}\n"
        )
    }

    fn node(state: &str) -> NodeStatus {
        parse(&shown(state, "")).unwrap().remove(0)
    }

    #[test]
    fn reads_the_fields() {
        let node = node("MIXED");
        assert_eq!((node.cpus, node.cpus_allocated), (6, 2));
        assert_eq!((node.memory_mib, node.memory_allocated_mib), (1500, 500));
        assert_eq!(node.partitions, ["a", "b"]);
        assert!(node.registered && node.responding && node.reason.is_none());
    }

    #[test]
    fn a_flag_keeps_an_empty_node_from_being_idle() {
        for state in ["IDLE+NOT_RESPONDING", "IDLE+MAINTENANCE", "IDLE+RESERVED", "IDLE+POWERED_DOWN"] {
            assert!(node(state).state == "idle" && !node(state).is_idle(), "{state}");
        }
        assert!(!node("DOWN+DRAIN+NOT_RESPONDING").responding);
        let invalid = node("IDLE+DRAIN+INVALID_REG");
        assert!(invalid.drain && invalid.invalid && node("IDLE").is_idle());
    }

    #[test]
    fn refuses_what_is_not_a_whole_node() {
        assert_eq!(parse("No nodes in the system\n"), Ok(Vec::new()));
        assert!(parse("slurm_load_node error: Unable to contact slurm controller").is_err());
        assert!(parse(&shown("IDLE", "")[..90]).is_err());
    }

    const FREE_TEXT: &str = r"(State=IDLE|NodeName=x|Reason=r|Comment=c| \[a@b\]|[ \[\]é]){1,6}";

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn free_text_stays_text(first in FREE_TEXT, second in FREE_TEXT, comment in FREE_TEXT) {
            let tail = format!(
                "   Reason={first} [al@corp@2025-01-02]\n{REASON_INDENT}{second}\n   Comment=\n\n{comment}\n"
            );
            let nodes = parse(&shown("DOWN", &tail).repeat(2)).unwrap();
            prop_assert_eq!(nodes.len(), 2);
            prop_assert_eq!(&nodes[1].state, "down");
            let (user, time) = (Some("al@corp".to_owned()), Some("2025-01-02".to_owned()));
            prop_assert_eq!(&nodes[1].reason, &Some(Reason { text: format!("{first}\n{second}"), user, time }));
        }

        #[test]
        fn survives_any_state(state in r"[IDLE+*$é \n]{0,12}") {
            let _ = parse(&shown(&state, ""));
        }
    }
}
