//! The distributions' OpenSM brings an NDR subnet up, and then packets of more than some 400 bytes are lost. NVIDIA's
//! does not have that fault, and no release up to 3.3.24 has the mend.

use platform::{Platform, Software};
use protocol::{Facts, Problem, Speed, rdma::version_numbers};
use spec::{Cluster, Node};

use crate::derived::rdma::ofed;

/// NVIDIA's releases are numbered from 4.
const LAST_WITHOUT_NDR: [u32; 3] = [3, 3, 24];

/// The fastest link that the file and the manager's own ports tell of.
pub fn known_speed(cluster: &Cluster, manager: &Node, facts: &Facts) -> Option<Speed> {
    let declared =
        cluster.nodes.iter().filter_map(|node| cluster.link_of(node)).chain(cluster.infiniband.switch_link);
    let own = facts.rdma.managed_ports(&manager.adapters.ports).filter_map(|(_, port)| port.rate);
    declared.chain(own).map(|rate| rate.speed).max()
}

/// `None` if the OpenSM that the node has, or is about to get, can run links of that speed.
pub fn refusal(cluster: &Cluster, manager: &Node, facts: &Facts, speed: Option<Speed>) -> Option<Problem> {
    let speed = speed.filter(|&speed| speed >= Speed::Ndr)?;
    let has_archive = matches!(cluster.infiniband.driver, Some(spec::Driver::Ofed { archive: Some(_) }));
    let mut names =
        Platform::of(&facts.os).into_iter().flat_map(|platform| platform.packages(Software::OpenSm));
    let installed = names
        .find_map(|&name| facts.packages.get(name))
        .map(|version| version.rsplit(':').next().unwrap_or(version));
    let (which, mend) = match (installed, &facts.rdma.stack.ofed) {
        (Some(version), _) if version_numbers(version)[..] > LAST_WITHOUT_NDR[..] => return None,
        // Its `ready` tells if apt has not brought NVIDIA's after all.
        (None, Some(_)) => return None,
        _ if has_archive && ofed::is_needed(cluster, manager, facts) => return None,
        (Some(version), Some(_)) => {
            (format!("its OpenSM {version}"), "install the package opensm of its OFED there")
        }
        (_, None) => (
            "the distribution's OpenSM".to_owned(),
            "install NVIDIA's package opensm there, as driver = \"ofed\" with `ofed_archive` does",
        ),
    };
    Some(Problem::new(
        format!(
            "{}: the fabric has {speed} links, on which {which} lets only small packets through",
            manager.name
        ),
        format!("{mend}; or run a switch's subnet manager, and remove the role `subnet-manager`"),
    ))
}
