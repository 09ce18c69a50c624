//! The rules of `fabric check`.
//!
//! They run from cause to effect. Each finding claims the ports that it explains, and a later rule that meets such
//! a port adds a symptom to that finding. So one bad cable is one finding, and so is one dead switch.

mod congestion;
mod counter_saturated;
mod device_silent;
mod duplicate_guid;
mod duplicate_lid;
pub(crate) mod link_degraded;
mod mtu_mismatch;
pub(crate) mod node_missing;
mod old_errors;
mod packets_dropped;
pub(crate) mod port_down;
pub(crate) mod port_inactive;
mod route_hole;
mod route_loop;
mod scope;
mod shortfall;
mod silences;
pub(crate) mod sm_duplicate;
pub(crate) mod sm_missing;
mod sm_no_standby;
mod uplinks_uneven;
mod verdicts;
mod view;
pub(crate) mod words;

use std::collections::HashSet;

use fabric::{End, Evidence};
pub use scope::{Census, Scope, declares_infiniband};
use spec::Cluster;
use verdicts::Verdicts;
use view::View;
pub use words::{RESEAT, capped, counted};

use crate::{Family, Report, Rule};

type Check = fn(&View, &mut Verdicts);

/// A rule may look twice, where its vaguer signs must wait for other rules.
static CHECKS: [(&Rule, Check); 21] = [
    (&duplicate_guid::RULE, duplicate_guid::check),
    (&duplicate_lid::RULE, duplicate_lid::check),
    (&port_down::RULE, port_down::check),
    (&device_silent::RULE, device_silent::check),
    (&sm_missing::RULE, sm_missing::check),
    (&sm_duplicate::RULE, sm_duplicate::check),
    (&port_inactive::RULE, port_inactive::check),
    (&uplinks_uneven::RULE, uplinks_uneven::check),
    (&port_down::RULE, port_down::check_switch_links),
    (&node_missing::RULE, node_missing::check),
    (&port_down::RULE, port_down::check_host_links),
    (&link_degraded::RULE, link_degraded::check),
    (&mtu_mismatch::RULE, mtu_mismatch::check),
    (&route_loop::RULE, route_loop::check),
    (&route_hole::RULE, route_hole::check),
    (&device_silent::RULE, device_silent::check_counters),
    (&counter_saturated::RULE, counter_saturated::check),
    (&congestion::RULE, congestion::check),
    (&packets_dropped::RULE, packets_dropped::check),
    (&old_errors::RULE, old_errors::check),
    (&sm_no_standby::RULE, sm_no_standby::check),
];

pub fn family() -> Family {
    let mut rules: Vec<&Rule> = Vec::new();
    for (rule, _) in CHECKS {
        rules.extend(rules.iter().all(|known| known.id != rule.id).then_some(rule));
    }
    Family { command: "fabric check", rules }
}

/// A report, with the places that it speaks of.
#[derive(Debug, Default)]
pub struct Examination {
    pub report: Report,
    /// For each finding, the ports that it explains.
    pub ports: Vec<Vec<End>>,
    /// Also those that are only a symptom in the report.
    pub slow_links: Vec<SlowLink>,
    /// Those of the skipped rules whose silence says nothing of any port.
    pub blind_rules: HashSet<&'static str>,
}

#[derive(Debug)]
pub struct SlowLink {
    pub end: End,
    pub hosts: Vec<String>,
    /// Such as `runs at 1x HDR, not 4x HDR`.
    pub slowness: String,
    pub reason: String,
    pub fix: String,
}

/// The cluster file adds which nodes must be there and at what rate, and which findings to ignore.
pub fn check(evidence: &Evidence, cluster: Option<&Cluster>) -> Report {
    examine(evidence, cluster.map(|cluster| Scope::alone(cluster, evidence)).as_ref(), &[], &[]).report
}

/// For `check`, which silences findings only after it has joined them with what the nodes see.
pub fn check_unsilenced(evidence: &Evidence, cluster: Option<&Cluster>) -> Report {
    run_rules(evidence, cluster.map(|cluster| Scope::alone(cluster, evidence)).as_ref(), &[], &[]).report
}

/// The baseline does not vouch for the `doubtful` ports, which had lost their links before it was taken. The
/// `excused` hosts, in lower case, need not be on the fabric.
pub fn examine(
    evidence: &Evidence,
    scope: Option<&Scope>,
    doubtful: &[End],
    excused: &[String],
) -> Examination {
    let mut found = run_rules(evidence, scope, doubtful, excused);
    if let Some(scope) = scope {
        found.silence(scope.cluster);
    }
    found
}

fn run_rules(
    evidence: &Evidence,
    scope: Option<&Scope>,
    doubtful: &[End],
    excused: &[String],
) -> Examination {
    let mut view = View::new(evidence, scope);
    view.doubtful.extend(doubtful);
    let mut verdicts = Verdicts::default();
    verdicts.lost_hosts.extend(excused.iter().cloned());
    if let Some(finding) = port_down::own_port(&view) {
        for rule in family().rules.into_iter().filter(|rule| rule.id != finding.rule) {
            verdicts.skip(rule, "the port to look from has no link");
        }
        verdicts.add(finding, evidence.topology.origin);
    } else {
        CHECKS.iter().for_each(|(_, check)| check(&view, &mut verdicts));
    }
    verdicts.conclude()
}
