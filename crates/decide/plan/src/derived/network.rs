//! Which program configures an interface, and which networks MPI uses.

use protocol::{LinkManager, Networking};
use spec::Cluster;

pub(crate) fn manager(networking: &Networking, interface: &str) -> Option<LinkManager> {
    networking.link(interface).and_then(|link| link.manager).or(networking.usual_manager)
}

/// The network that the file chooses. Ranks on a node that is not on it need the main one as well.
pub(crate) fn mpi_subnets(cluster: &Cluster) -> String {
    let (chosen, main) = (cluster.mpi_network(), cluster.main_network());
    let is_off = |node: &spec::Node| {
        node.roles.compute && cluster.ports(node).all(|port| port.network.name != chosen.name)
    };
    if cluster.nodes.iter().any(is_off) {
        format!("{},{}", chosen.subnet, main.subnet)
    } else {
        chosen.subnet.to_string()
    }
}
