//! `ignore` in the cluster file's `[health]`.

use spec::Cluster;

use super::{Examination, View, link_degraded};
use crate::{Finding, Skipped};

impl View<'_> {
    pub(super) fn silences(&self, finding: &Finding) -> bool {
        self.scope.is_some_and(|scope| is_silenced(scope.cluster, &finding.rule, &finding.nodes))
    }
}

impl Examination {
    /// As in `check`, a silenced finding is listed as skipped.
    pub(super) fn silence(&mut self, cluster: &Cluster) {
        let findings = std::mem::take(&mut self.report.findings);
        for (finding, ports) in findings.into_iter().zip(std::mem::take(&mut self.ports)) {
            if is_silenced(cluster, &finding.rule, &finding.nodes) {
                self.report.skipped.push(Skipped::new(finding.rule, "its finding is silenced"));
            } else {
                self.report.findings.push(finding);
                self.ports.push(ports);
            }
        }
        self.report.skipped.dedup();
        self.slow_links.retain(|link| !is_silenced(cluster, link_degraded::RULE.id, &link.hosts));
    }
}

/// On each of these hosts that the file has, or else on all of its nodes.
fn is_silenced(cluster: &Cluster, rule: &str, hosts: &[String]) -> bool {
    let scopes = || cluster.health.silenced.iter().filter(|silence| silence.what == rule);
    if scopes().all(|scope| scope.nodes.is_none()) {
        return scopes().next().is_some();
    }
    let holds_at = |at| scopes().any(|scope| scope.nodes.as_ref().is_none_or(|nodes| nodes.contains(&at)));
    let position =
        |host: &String| cluster.nodes.iter().position(|node| node.name.as_str().eq_ignore_ascii_case(host));
    let mut named = hosts.iter().filter_map(position).peekable();
    match named.peek() {
        Some(_) => named.all(holds_at),
        None => (0..cluster.nodes.len()).all(holds_at),
    }
}
