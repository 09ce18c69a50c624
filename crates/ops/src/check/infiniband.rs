//! `fabric check`, as a part of `check`.

use checks::{Report, cluster::Evidence};
use fleet::Fleet;
use host::Probes;
use model::evidence::{ExamineFabric, Probed};
use spec::{Cluster, NodeLink};

use crate::Error;

/// A node whose adapter is in Ethernet mode sees no fabric, so a few are tried.
const NODES_TRIED: usize = 3;

/// Empty for a cluster that neither has nor declares a fabric.
pub fn check(
    fleet: &Fleet,
    cluster: &Cluster,
    evidence: &Evidence,
    simulator: Option<&str>,
) -> Result<Report, Error> {
    let has_own_link = |node: &spec::Node| matches!(node.link, NodeLink::Own(_));
    let is_declared = cluster.infiniband.link.is_some() || cluster.nodes.iter().any(has_own_link);
    let seen = match look(fleet, evidence, simulator) {
        Some(seen) => seen,
        None if is_declared => Err("no node that answers has an InfiniBand adapter".to_owned()),
        None => return Ok(Report::default()),
    };
    let seen = seen.and_then(|value| serde_json::from_value(value).map_err(|error| error.to_string()));
    let mut seen: fabric::Evidence = match seen {
        Ok(seen) => seen,
        Err(why) => {
            let why = why.lines().next().unwrap_or_default();
            let skipped = checks::fabric::family().rules.iter().map(|rule| rule.skipped(why)).collect();
            return Ok(Report { findings: Vec::new(), skipped });
        }
    };
    if let Some(path) = &cluster.infiniband.node_name_map {
        fabric::NameMap::read(path)
            .map_err(|error| Error::Usage(error.to_string()))?
            .apply(&mut seen.topology);
    }
    Ok(checks::fabric::check(&seen, is_declared.then_some(cluster)))
}

/// `None` where there is nothing to look from.
fn look(fleet: &Fleet, evidence: &Evidence, simulator: Option<&str>) -> Option<Probed<serde_json::Value>> {
    let call = ExamineFabric { simulator: simulator.map(str::to_owned) };
    if simulator.is_some() {
        return Some(probe::Prober::default().examine_fabric(&call));
    }
    let equipped =
        evidence.nodes.iter().filter(|record| record.found.as_ref().is_ok_and(|found| found.has_rdma));
    let mut last = None;
    for node in equipped.map(|record| &record.expected.name).take(NODES_TRIED) {
        match fleet.call(node, call.clone()).map_err(|fault| fault.to_string()).flatten() {
            Ok(seen) => return Some(Ok(seen)),
            Err(why) => last = Some(Err(format!("{node}: {why}"))),
        }
    }
    last
}
