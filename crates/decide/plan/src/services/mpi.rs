//! Compilers, numerical libraries and Open MPI.

use askama::Template;
use platform::Software;
use protocol::{Bytes, Place};
use spec::Cluster;

use crate::{
    NodePlan, Site,
    context::Context,
    template::{fixed, managed, render},
};

pub const MACHINEFILE: &str = "/etc/beowright/machinefile";

pub(crate) fn machinefile(cluster: &Cluster, site: &Site) -> String {
    let workers = cluster.nodes.iter().zip(&site.hardware).filter(|(node, _)| node.roles.compute);
    let slots = workers.map(|(node, hardware)| (&node.name, hardware.map_or(1, |hardware| hardware.cores())));
    managed(&render(Machinefile { slots: slots.collect() }))
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context, machinefile: &Bytes) {
    plan.install(
        at.platform,
        &[Software::Compilers, Software::OpenMpi, Software::Pmix, Software::LinearAlgebra],
    );
    // A subnet, unlike an interface name, is the same on every node and cannot match docker0 or an uplink.
    let subnet = at.cluster.main_network().subnet;
    let prrte_params = at.platform.paths.prrte_params;
    if let Some(path) = prrte_params {
        let settings = render(PrrteParams { subnet, cores_are_real: at.site.cores_are_real });
        plan.block(path, Place::Last, settings).bears_on_jobs();
    }
    let settings = render(OpenMpiParams {
        job_subnets: &at.site.mpi_subnets,
        subnet,
        has_prrte: prrte_params.is_some(),
        uses_ucx: at.site.rdma.carries_jobs,
    });
    plan.block(at.platform.paths.open_mpi_params, Place::Last, settings).bears_on_jobs();
    plan.file(MACHINEFILE, machinefile.clone());
    plan.file(
        "/etc/security/limits.d/90-beowright.conf",
        managed(fixed!("etc/security/limits.d/90-beowright.conf")),
    );
}

#[derive(Template)]
#[template(path = "etc/beowright/machinefile", escape = "none")]
struct Machinefile<'a> {
    slots: Vec<(&'a nodeset::NodeName, u32)>,
}

#[derive(Template)]
#[template(path = "etc/openmpi/openmpi-mca-params.conf", escape = "none")]
struct OpenMpiParams<'a> {
    job_subnets: &'a str,
    subnet: ipnet::Ipv4Net,
    has_prrte: bool,
    uses_ucx: bool,
}

#[derive(Template)]
#[template(path = "etc/openmpi/prte-mca-params.conf", escape = "none")]
struct PrrteParams {
    subnet: ipnet::Ipv4Net,
    cores_are_real: bool,
}
