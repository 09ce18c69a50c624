//! `fabric check`, as a part of `check`.

use std::cmp::Reverse;

use checks::{
    Report,
    cluster::{Evidence, Record},
};
use connection::{Error, Place};
use fleet::Fleet;
use protocol::{
    evidence::{ExamineFabric, Probed},
    rdma::LinkLayer,
};
use spec::Cluster;

/// A node may lack the device through which a fabric is asked, so a few are tried.
const NODES_TRIED: usize = 3;

/// Empty for a cluster that neither has nor declares a fabric.
pub fn check(
    fleet: &Fleet,
    cluster: &Cluster,
    evidence: &Evidence,
    simulator: Option<&str>,
) -> Result<Report, Error> {
    let is_declared = checks::fabric::declares_infiniband(cluster);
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
            .map_err(|error| Error::usage(error.to_string()))?
            .apply(&mut seen.topology);
    }
    Ok(checks::fabric::check_unsilenced(&seen, is_declared.then_some(cluster)))
}

/// `None` where there is nothing to look from.
fn look(fleet: &Fleet, evidence: &Evidence, simulator: Option<&str>) -> Option<Probed<serde_json::Value>> {
    let call = ExamineFabric { simulator: simulator.map(str::to_owned) };
    let look_from = |place: Place| place.call(call.clone()).map_err(|fault| fault.to_string()).flatten();
    if simulator.is_some() {
        return Some(look_from(Place::Here));
    }
    let best_port = |record: &Record| {
        let ports = record.found.as_ref().ok()?.known_devices()?.inventory.ports().map(|(_, port)| port);
        ports
            .filter(|port| port.layer == LinkLayer::Infiniband)
            .map(|port| (port.state, !port.is_manager_disabled, !port.is_limited_member))
            .max()
    };
    // From a port that is down, nothing but that port is seen.
    let mut equipped: Vec<_> = evidence.nodes.iter().filter(|record| best_port(record).is_some()).collect();
    equipped.sort_by_key(|record| (record.expected.rdma.is_absent, Reverse(best_port(record))));
    let mut last = None;
    for node in equipped.into_iter().map(|record| &record.expected.name).take(NODES_TRIED) {
        match look_from(Place::Node(fleet, node)) {
            Ok(seen) => return Some(Ok(seen)),
            Err(why) => last = Some(Err(format!("{node}: {why}"))),
        }
    }
    last
}
