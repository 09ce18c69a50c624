//! Holds each node against the site's own files and units.

use checks::cluster::{Evidence, OwnEvidence};
use connection::{Error, Place, content};
use fleet::Fleet;
use protocol::{
    Item, Resource,
    own::{CompareOwn, OwnUnit, UnitWish},
};
use spec::Cluster;

/// `positions` are those of the evidence's nodes.
pub fn add(
    fleet: &Fleet,
    cluster: &Cluster,
    positions: &[usize],
    evidence: &mut Evidence,
) -> Result<(), Error> {
    if cluster.own.is_empty() {
        return Ok(());
    }
    content::identify(&cluster.named_files.large, Place::Node(fleet, &cluster.controller().name))?;
    let answered = positions.iter().zip(&evidence.nodes).filter(|(_, record)| record.found.is_ok());
    let answered: Vec<_> =
        answered.map(|(&position, record)| (record.expected.name.clone(), position)).collect();
    let calls = answered.iter().map(|(node, position)| (node.clone(), question(cluster, *position)));
    for ((node, answer), (_, position)) in fleet.call_each(calls).into_iter().zip(&answered) {
        let differences = answer.map_err(|fault| fault.to_string());
        let declared = checks::cluster::declared_traits(cluster, *position);
        let own = OwnEvidence { differences, declared, has_unread_sources: cluster.named_files.are_unread };
        evidence.own.insert(node.to_string(), own);
    }
    Ok(())
}

/// Compares nothing. It only keeps the differences that the file asks for from counting as faults.
pub fn add_declared(cluster: &Cluster, positions: &[usize], evidence: &mut Evidence) {
    for &position in positions.iter().filter(|_| !cluster.own.is_empty()) {
        let declared = checks::cluster::declared_traits(cluster, position);
        let own = OwnEvidence { differences: Ok(Vec::new()), declared, has_unread_sources: false };
        evidence.own.insert(cluster.nodes[position].name.to_string(), own);
    }
}

fn question(cluster: &Cluster, position: usize) -> CompareOwn {
    // Without its sources, a cluster file says too little of any file: a template is not even filled.
    let files = cluster.own.files_on(position).into_iter().filter(|_| !cluster.named_files.are_unread);
    let files = files.map(|(_, mut file)| {
        file.withhold(|_| false);
        Resource::OwnFile(file)
    });
    let units = cluster
        .own
        .services_on(position)
        .map(|entry| OwnUnit { unit: entry.unit.clone(), wanted: UnitWish::Running });
    let item = |resource| Item { resource, restarts: Vec::new(), topic: None };
    CompareOwn(files.chain(units.map(Resource::OwnUnit)).map(item).collect())
}
