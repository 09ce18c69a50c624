//! Compilers, numerical libraries and Open MPI.

use platform::Software;
use protocol::{Bytes, Place};
use spec::Cluster;

use super::{managed, rdma};
use crate::{NodePlan, Site, blueprint::Context};

pub const MACHINEFILE: &str = "/etc/beowright/machinefile";

pub(crate) fn machinefile(cluster: &Cluster, site: &Site) -> String {
    let workers = cluster.nodes.iter().zip(&site.hardware).filter(|(node, _)| node.roles.compute);
    let line = |(node, hardware): (&spec::Node, &Option<protocol::Hardware>)| {
        format!("{} slots={}\n", node.name, hardware.map_or(1, |hardware| hardware.cores()))
    };
    managed(&workers.map(line).collect::<String>())
}

/// The network that the file chooses. Ranks on a node that is not on it need the main one as well.
pub(crate) fn subnets(cluster: &Cluster) -> String {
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

pub(crate) fn plan(plan: &mut NodePlan, at: &Context, machinefile: &Bytes) {
    plan.install(
        at.platform,
        &[Software::Compilers, Software::OpenMpi, Software::Pmix, Software::LinearAlgebra],
    );
    // A subnet, unlike an interface name, is the same on every node and cannot match docker0 or an uplink.
    let subnet = at.cluster.main_network().subnet;
    let mut settings = format!("btl_tcp_if_include = {}\n", at.site.mpi_subnets);
    // mpirun starts one helper a node through srun. Without this, srun gives that helper the cores
    // of a single task, and all of the node's ranks would crowd onto them.
    let launcher = "plm_slurm_args = --overcommit\n";
    if let Some(path) = at.platform.paths.prrte_params {
        let unbound = if at.site.cores_are_real { "" } else { "hwloc_default_binding_policy = none\n" };
        plan.block(path, Place::Last, format!("prte_if_include = {subnet}\n{launcher}{unbound}"))
            .bears_on_jobs();
    } else {
        settings += &format!("oob_tcp_if_include = {subnet}\n{launcher}");
    }
    settings += rdma::open_mpi(at);
    plan.block(at.platform.paths.open_mpi_params, Place::Last, settings).bears_on_jobs();
    plan.file(MACHINEFILE, machinefile.clone());
    plan.file(
        "/etc/security/limits.d/90-beowright.conf",
        managed("* soft memlock unlimited\n* hard memlock unlimited\n"),
    );
}
