//! What the health check may do to its node in Slurm.

use slurm::nodes::{NodeStatus, Reason};

use crate::{Finding, Report, Severity, Variant};

/// It marks a drain as the health check's. Whoever drains the node anew replaces it.
const MARK: &str = "beowright health: ";
/// A drain for an alert. Only a person lifts it, since a node without traffic shows no errors.
pub const ALERT_MARK: &str = "beowright alert: ";
const LONGEST_REASON: usize = 200;
/// What Slurm puts between a reason and its own additions.
const ADDITION: &str = " : ";

pub fn is_ours(reason: &Reason) -> bool {
    let mut parts = reason.text.split(ADDITION);
    let is_slurms = |part: &str| Reason { text: part.to_owned(), user: None, time: None }.is_slurms_own();
    parts.next().is_some_and(|first| first.starts_with(MARK)) && parts.all(is_slurms)
}

/// Whether all of its errors are of a kind that a busy server or a link on its way up also shows.
pub fn may_pass(report: &Report) -> bool {
    const PASSING: [&str; 7] = [
        "mount-hung",
        "address-missing",
        "rdma-driver-not-loaded",
        "ib-port-down",
        "ib-port-inactive",
        "sm-missing",
        "gpu-fabric-down",
    ];
    let mut errors = report.findings.iter().filter(|finding| finding.severity == Severity::Error).peekable();
    let is_passing = |finding: &Finding| {
        PASSING.contains(&finding.rule.as_str()) || finding.variant == Some(Variant::SilentBus)
    };
    errors.peek().is_some() && errors.all(is_passing)
}

/// `None` for a node that may run jobs.
pub fn reason(report: &Report) -> Option<String> {
    let finding = report.findings.iter().find(|finding| finding.severity == Severity::Error)?;
    // Slurm shows the reason beside the node's name.
    let nodes = format!("{}: ", nodeset::fold(&finding.nodes));
    let message = finding.message.strip_prefix(nodes.as_str()).unwrap_or(finding.message.as_str());
    Some(one_line(&format!("{MARK}{}: {message}", finding.rule)))
}

pub fn alert_reason(text: &str) -> String {
    one_line(&format!("{ALERT_MARK}{text}"))
}

fn one_line(text: &str) -> String {
    let line = text.replace(|c: char| c.is_control() || c == '"', " ");
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ").replace(ADDITION, ": ");
    line.chars().take(LONGEST_REASON).collect::<String>().trim_end_matches([' ', ':']).to_owned()
}

#[derive(Debug, PartialEq, Eq)]
pub enum Standing {
    InService,
    /// With the reason that it stands under.
    DrainedByUs(String),
    /// Down, drained or about to reboot, by a person or by Slurm.
    HeldByOthers,
}

pub fn standing(status: &NodeStatus) -> Standing {
    let is_planned = status.flags.iter().any(|flag| flag.starts_with("reboot") || flag == "fail");
    match &status.reason {
        _ if is_planned || status.invalid => Standing::HeldByOthers,
        Some(reason) if status.drain && is_ours(reason) => Standing::DrainedByUs(reason.text.clone()),
        _ if status.drain || status.state == "down" => Standing::HeldByOthers,
        _ => Standing::InService,
    }
}

/// Of all nodes, how many the health check and alerts hold.
pub fn drained(statuses: &[NodeStatus]) -> usize {
    let reasons = statuses.iter().filter_map(|status| status.reason.as_ref());
    reasons.filter(|reason| [MARK, ALERT_MARK].iter().any(|mark| reason.text.starts_with(mark))).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drained_for(text: &str) -> NodeStatus {
        let reason = Some(Reason { text: text.to_owned(), user: None, time: None });
        NodeStatus { drain: true, reason, ..NodeStatus::default() }
    }

    #[test]
    fn only_our_own_drain_is_ours_to_lift() {
        for (text, is_ours) in [
            ("beowright health: disk-full: / is full", true),
            ("beowright health: disk-full: x : Node unexpectedly rebooted", true),
            ("beowright health: disk-full: x : Reboot ASAP", false),
            ("new disk, says beowright health: x", false),
            ("Low RealMemory", false),
        ] {
            assert_eq!(matches!(standing(&drained_for(text)), Standing::DrainedByUs(_)), is_ours, "{text}");
        }
        assert_eq!(standing(&NodeStatus::default()), Standing::InService);
    }

    #[test]
    fn a_scripts_words_make_one_line_that_is_still_ours() {
        let report = |severity| Report {
            findings: vec![Finding::new("site-a", severity, "n1: a\n\x1b :  \"b\" :").on(["n1"])],
            skipped: vec![],
        };
        let text = reason(&report(Severity::Error)).unwrap();
        assert_eq!(text, "beowright health: site-a: a: b");
        assert_eq!(standing(&drained_for(&text)), Standing::DrainedByUs(text));
        assert_eq!(reason(&report(Severity::Warning)), None);
    }
}
