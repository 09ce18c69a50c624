//! The findings of `check`.

use std::{collections::HashSet, thread, time::Duration};

use checks::Severity;
use diagnose::watch::{ClusterAccess, ConnectionPool};
use protocol::Problem;

use crate::feed::{Feed, Health, Unreachable};

const SECOND_LOOK: Duration = Duration::from_secs(15);
/// Each look is a login on every node.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
/// Slurm's own source raises the alert for such a node.
const TOLD_BY_SLURM: &str = "node-left-down";

pub fn feed(access: ClusterAccess) -> Feed<Health> {
    let interval = Duration::from_secs(access.cluster.health.interval_seconds.into()).max(SHORTEST_INTERVAL);
    let mut known = HashSet::new();
    Feed::new(interval, move || {
        let mut health = read(&access);
        // The unit starts while nodes boot or register, and what it finds then would stand for a whole interval.
        if access.has_key && !health.as_ref().is_ok_and(|health| troubles(health).is_subset(&known)) {
            thread::sleep(SECOND_LOOK.min(interval / 2));
            health = read(&access);
        }
        known = health.as_ref().map(troubles).unwrap_or_default();
        health
    })
}

fn troubles(health: &Health) -> HashSet<(String, Vec<String>)> {
    let findings = health.report.findings.iter().filter(|finding| finding.severity != Severity::Info);
    findings.map(|finding| (finding.rule.clone(), finding.nodes.clone())).collect()
}

fn read(access: &ClusterAccess) -> Result<Health, Problem> {
    let evidence = ConnectionPool::new(access.clone()).examine()?;
    let mut health = Health { report: checks::cluster::judge(&evidence), ..Health::default() };
    for finding in health.report.findings.iter_mut().filter(|finding| finding.rule == TOLD_BY_SLURM) {
        finding.severity = Severity::Info;
    }
    for record in &evidence.nodes {
        let node = record.expected.name.to_string();
        match &record.found {
            Ok(_) => health.examined.push(node),
            Err(absence) => health.unreachable.push(Unreachable { node, reason: absence.cause.clone() }),
        }
    }
    // That says more of this machine than of the nodes.
    if let Some(Err(absence)) = evidence.nodes.first().map(|record| &record.found)
        && health.examined.is_empty()
    {
        let first = &health.unreachable[0].node;
        return Err(Problem::new(
            format!("no node can be examined. {first}: {}", absence.cause),
            &absence.next,
        ));
    }
    Ok(health)
}
