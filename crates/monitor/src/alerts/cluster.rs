//! What is wrong with the nodes, and with the monitor's own sources.

use std::collections::{HashMap, HashSet};

use checks::{Skipped, cluster::health::ALERT_MARK};

use super::{Condition, Evaluation, Unplugged};
use crate::{
    api::{Alert, AlertKind, Finding, Severity, Source, SourceState},
    feed::{Health, Node, Slurm},
    status::{GPUS, HEALTH, SLURM, STORE},
};

/// The source of alerts about sources.
pub const SERVE: &str = "serve";
/// After this many failures in a row, the store or a receiver has an alert.
pub const LASTING_FAILURES: u32 = 4;
const PORT_DOWN: &str = "ib-port-down";
/// The rules of `check` that see what the source of GPUs sees sooner.
const OF_BAD_GPUS: [&str; 2] = ["gpu-error", "gpu-missing"];

/// The nodes, in lower case, of those alerts of the fabric that are of these kinds.
fn nodes_of(alerts: &[Alert], is_meant: impl Fn(AlertKind) -> bool) -> HashSet<String> {
    let meant = alerts.iter().filter(|alert| alert.subnet.is_some() && is_meant(alert.kind));
    meant.flat_map(|alert| &alert.nodes).map(|node| node.to_lowercase()).collect()
}

#[derive(PartialEq)]
enum Outage {
    Down,
    InError,
    /// Slurm sets it down after `SlurmdTimeout`, or with 0 there never.
    Silent,
}

fn is_rebooting(node: &Node) -> bool {
    node.has_flag("reboot_issued")
}

fn outage(node: &Node) -> Option<Outage> {
    match node.state.as_str() {
        // Slurm also powers a node down that has failed to start.
        "down" if !is_rebooting(node) => Some(Outage::Down),
        _ if node.is_off_on_purpose() => None,
        "future" => None,
        "error" => Some(Outage::InError),
        _ => node.has_flag("not_responding").then_some(Outage::Silent),
    }
}

pub fn evaluate_slurm(slurm: &Slurm, alerts: &[Alert], unplugged: &Unplugged) -> Evaluation {
    let stranded = unplugged.cut_off();
    let (cut_off, at_fault) =
        (nodes_of(alerts, |kind| kind == AlertKind::SwitchDown), nodes_of(alerts, |_| true));
    let condition = |node: &Node| {
        let (name, reason) = (&node.name, node.reason_line().unwrap_or("no reason is given".to_owned()));
        let resume = format!("run `beowright node resume {name}`");
        let look = format!("`beowright check -w {name}` looks for the cause");
        let (kind, what, fix) = match (outage(node), node.is_drained()) {
            (Some(Outage::Down), _) => {
                (AlertKind::NodeDown, format!("down: {reason}"), format!("{look}; then {resume}"))
            }
            (Some(Outage::InError), _) => {
                (AlertKind::NodeDown, format!("in Slurm's state ERROR: {reason}"), look)
            }
            (Some(Outage::Silent), _) => (AlertKind::NodeDown, "not responding to Slurm".to_owned(), look),
            (None, true) => (
                AlertKind::NodeDrained,
                format!("drained: {reason}"),
                format!("once the cause is mended, {resume}"),
            ),
            (None, false) => return None,
        };
        let is_explained = cut_off.contains(&name.to_lowercase())
            || stranded.contains(&name.to_lowercase())
            || (reason.starts_with(ALERT_MARK) && at_fault.contains(&name.to_lowercase()));
        let condition = Condition::new(SLURM, kind, name, name.clone(), format!("{name} is {what}"));
        // A restart of slurmd misses one ping.
        let patience = if outage(node) == Some(Outage::Silent) { 2 } else { 1 };
        Some(Condition { patience, ..condition.on([name]).fix(fix).explained_if(is_explained) })
    };
    let names = |is_meant: fn(&Node) -> bool| -> HashSet<_> {
        slurm.nodes.iter().filter(|node| is_meant(node)).map(|node| node.name.clone()).collect()
    };
    let (drained, rebooting) = (names(Node::is_drained), names(is_rebooting));
    // A drained node that goes down is drained still, and one that reboots is not back yet.
    Evaluation::new(SLURM, slurm.nodes.iter().filter_map(condition).collect()).with_unobserved(move |alert| {
        let unchanged = if alert.kind == AlertKind::NodeDrained { &drained } else { &rebooting };
        unchanged.contains(&alert.subject)
    })
}

pub fn evaluate_health(health: &Health, alerts: &[Alert], unplugged: &Unplugged) -> Evaluation {
    let mut cut_off = nodes_of(alerts, |kind| matches!(kind, AlertKind::SwitchDown | AlertKind::LinkDown));
    cut_off.extend(unplugged.cut_off());
    let unplugged = &unplugged.hosts();
    let findings = health.report.findings.iter().map(|finding| Finding::new(HEALTH, finding, Vec::new()));
    let of_gpus = alerts.iter().filter(|alert| alert.source == GPUS && alert.severity == Severity::Error);
    let with_bad_gpus: HashSet<_> =
        of_gpus.flat_map(|alert| &alert.nodes).map(|node| node.to_lowercase()).collect();
    let is_on = |finding: &Finding, nodes: &HashSet<String>| {
        !finding.nodes.is_empty() && finding.nodes.iter().all(|node| nodes.contains(&node.to_lowercase()))
    };
    let is_accepted = |finding: &Finding| finding.rule == PORT_DOWN && is_on(finding, unplugged);
    let findings = findings.filter(|finding| finding.severity != Severity::Info && !is_accepted(finding));
    let conditions = findings.map(|finding| {
        let is_told = is_on(&finding, &cut_off)
            || (finding.rule == PORT_DOWN && is_on(&finding, &(&cut_off | unplugged)))
            || (OF_BAD_GPUS.contains(&finding.rule.as_str()) && is_on(&finding, &with_bad_gpus));
        let gaps = gaps(&health.report.skipped, &finding.rule, &finding.nodes);
        Condition::of_finding(&finding).seen(gaps).explained_if(is_told)
    });
    let unreachable: HashSet<_> =
        health.unreachable.iter().map(|unreachable| unreachable.node.clone()).collect();
    let examined: HashSet<_> = health.examined.iter().cloned().collect();
    let skipped = health.report.skipped.clone();
    Evaluation::new(HEALTH, conditions.collect()).with_unobserved(move |alert| {
        let rule = alert.rule.as_deref().unwrap_or_default();
        // A rule is often skipped on one node only, which says nothing of those that were examined.
        let was_examined = !alert.nodes.is_empty() && alert.nodes.iter().all(|node| examined.contains(node));
        alert.nodes.iter().any(|node| unreachable.contains(node))
            || (!was_examined && skipped.iter().any(|skipped| skipped.rule == rule))
            // A skip that was already listed when the alert fired does not keep it from resolving.
            || gaps(&skipped, rule, &alert.nodes).iter().any(|gap| !alert.details.contains(gap))
    })
}

/// Why a rule could not look at any of these nodes, as details of an alert.
fn gaps(skipped: &[Skipped], rule: &str, nodes: &[String]) -> Vec<String> {
    let nodes: HashSet<_> = nodes.iter().collect();
    let gaps =
        skipped.iter().filter(|skipped| skipped.rule == rule).filter_map(|skipped| skipped.gap.as_ref());
    gaps.filter(|gap| gap.nodes.iter().any(|node| nodes.contains(node)))
        .map(|gap| format!("not judged: {}", gap.why))
        .collect()
}

/// `streaks` has how often each has failed in a row.
pub fn evaluate_sources(sources: &[Source], streaks: &HashMap<String, u32>) -> Evaluation {
    let condition = |source: &Source| {
        let name = &source.name;
        let (cause, next) = match (source.state, &source.error) {
            (SourceState::Failing, Some(error)) => {
                (error.cause.as_str(), error.next.as_deref().unwrap_or_default())
            }
            (SourceState::Stale, _) => {
                ("it has not answered for three intervals", "see whether what it reads has hung")
            }
            _ => return None,
        };
        let enough = if source.interval_seconds.is_some() { 2 } else { LASTING_FAILURES };
        let may_pass =
            source.state == SourceState::Failing && streaks.get(name).is_none_or(|&streak| streak < enough);
        let mut lines = cause.lines().map(str::trim);
        let summary = format!("{name} is failing: {}", lines.next().unwrap_or_default());
        let condition = Condition::new(SERVE, AlertKind::SourceFailing, name, name.clone(), summary);
        Some(condition.seen(lines.map(str::to_owned)).fix(next).explained_if(may_pass))
    };
    // A receiver is tried only when there is something to tell it. The store is tried at the start.
    let untried =
        sources.iter().filter(|source| source.name != STORE && source.successes + source.failures == 0);
    let untried: HashSet<_> = untried.map(|source| source.name.clone()).collect();
    Evaluation::new(SERVE, sources.iter().filter_map(condition).collect())
        .with_unobserved(move |alert| untried.contains(&alert.subject))
}
