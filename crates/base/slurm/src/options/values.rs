//! Values that only some releases accept.

use std::ops::Range;

use crate::{Version, unquotable};

/// A value, or one item of a list, and the releases that accept it.
struct Limited {
    key: &'static str,
    item: &'static str,
    releases: Range<Version>,
    instead: &'static str,
}

const fn until(key: &'static str, item: &'static str, end: (u8, u8), instead: &'static str) -> Limited {
    Limited { key, item, releases: Version::new(0, 0)..Version::new(end.0, end.1), instead }
}

const fn since(key: &'static str, item: &'static str, start: (u8, u8), instead: &'static str) -> Limited {
    Limited { key, item, releases: Version::new(start.0, start.1)..Version::new(u8::MAX, 0), instead }
}

const LIMITED: &[Limited] = &[
    until("AccountingStorageType", "accounting_storage/filetxt", (20, 11), "use JobCompType=jobcomp/filetxt"),
    until("AcctGatherEnergyType", "acct_gather_energy/rsmi", (22, 5), "use acct_gather_energy/gpu"),
    until("BurstBufferType", "burst_buffer/generic", (21, 8), "use burst_buffer/lua"),
    until("SchedulerType", "sched/hold", (21, 8), "use sched/backfill"),
    until("SchedulerType", "sched/wiki", (19, 5), "use sched/backfill"),
    until("SchedulerType", "sched/wiki2", (19, 5), "use sched/backfill"),
    until("SelectType", "select/cons_res", (23, 11), "use select/cons_tres"),
    until("SelectType", "select/serial", (19, 5), "use select/cons_tres"),
    until("SwitchType", "switch/generic", (20, 11), "leave it out"),
    until("TopologyPlugin", "topology/3d_torus", (25, 5), "use topology/tree"),
    until("TopologyPlugin", "topology/hypercube", (23, 11), "use topology/tree"),
    until("TopologyPlugin", "topology/node_rank", (20, 11), "leave it out"),
    since("AcctGatherEnergyType", "acct_gather_energy/gpu", (22, 5), "leave it out"),
    since("AuthAltTypes", "auth/jwt", (20, 2), "leave it out"),
    since("AuthType", "auth/slurm", (23, 11), "use auth/munge"),
    since("JobCompType", "jobcomp/kafka", (23, 2), "leave it out"),
    since("JobContainerType", "job_container/tmpfs", (20, 11), "leave it out"),
    since("TopologyPlugin", "topology/block", (23, 11), "use topology/tree"),
    since("TopologyPlugin", "topology/flat", (25, 5), "leave it out"),
];

/// Why `version` would refuse this value of a key, and what to write instead.
///
/// `None` does not prove the value right: only differences between releases are known here.
pub fn value_problem(key: &str, value: &str, version: Version) -> Option<String> {
    if let Some(why) = unquotable(value) {
        return Some(why.to_owned());
    }
    release_problem(key, value, version).map(|(cause, instead)| format!("{cause}; {instead}"))
}

/// For a value that only other releases accept: why, and what to write instead.
pub fn release_problem(key: &str, value: &str, version: Version) -> Option<(String, &'static str)> {
    let Limited { item, releases, instead, .. } = LIMITED.iter().find(|limited| {
        limited.key.eq_ignore_ascii_case(key)
            && !limited.releases.contains(&version)
            && value.split(',').any(|item| item.eq_ignore_ascii_case(limited.item))
    })?;
    let cause = if version < releases.start {
        format!("{item} needs Slurm {}, not {version}", releases.start)
    } else {
        format!("Slurm {version} no longer has {item}")
    };
    Some((cause, *instead))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_replacement() {
        assert_eq!(value_problem("SelectType", "select/cons_res", Version::new(23, 2)), None);
        assert_eq!(
            value_problem("selecttype", "select/cons_res", Version::new(23, 11)).unwrap(),
            "Slurm 23.11 no longer has select/cons_res; use select/cons_tres"
        );
        assert!(
            value_problem("AuthType", "auth/slurm", Version::OLDEST).unwrap().contains("needs Slurm 23.11")
        );
    }
}
