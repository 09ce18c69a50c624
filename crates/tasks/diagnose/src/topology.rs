//! Where each node's cores, GPUs and adapters sit.

use connection::{Access, Connection, Error, NodeFailure, Selection, target};
use nodeset::NodeName;
use protocol::{Hardware, rdma::Inventory, wire::Survey};
use spec::Cluster;

pub struct NodeLayout {
    pub node: NodeName,
    pub hardware: Hardware,
    pub inventory: Inventory,
}

/// It needs neither Slurm nor the controller.
pub fn layouts(
    cluster: &Cluster,
    selection: &Selection,
    access: &Access,
) -> Result<(Vec<NodeLayout>, Vec<NodeFailure>), Error> {
    let mut connection = Connection::to_none(cluster, access, cluster.controller())?;
    connection.reach(&selection.nodes(cluster).map(|node| target(cluster, node)).collect::<Vec<_>>())?;
    let nodes = selection.nodes(cluster).map(|node| (node.name.clone(), Survey::default()));
    let found = connection.ask_each(nodes).into_iter();
    let layouts =
        found.map(|(node, facts)| NodeLayout { node, hardware: facts.hardware, inventory: facts.rdma });
    Ok((layouts.collect(), connection.failures))
}
