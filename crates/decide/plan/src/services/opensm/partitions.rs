//! OpenSM's `partitions.conf`.

use protocol::rdma::DEFAULT_DATAGRAM_MTU;
use spec::{Cluster, FabricPartition, Network};

use super::guids;
use crate::Site;

/// OpenSM reads lines of up to 4096 bytes, and joins the definitions of one key.
const PER_LINE: usize = 8;

pub fn render(cluster: &Cluster, site: &Site) -> String {
    // IPoIB's datagrams are no larger than its broadcast group allows.
    let needs_4k = |network: &Network| site.rdma.datagram_mtu(network) > Some(DEFAULT_DATAGRAM_MTU);
    let flags = if cluster.networks.iter().any(needs_4k) { "ipoib, mtu=5" } else { "ipoib" };
    let declared = &cluster.infiniband.partitions;
    // Every port must be able to reach the subnet manager.
    let everyone = if declared.iter().any(|partition| partition.key == FabricPartition::DEFAULT_KEY) {
        "ALL=limited, ALL_SWITCHES=full, SELF=full"
    } else {
        "ALL=full"
    };
    let mut text = format!("Default={:#x}, {flags} : {everyone};\n", FabricPartition::DEFAULT_KEY);
    for FabricPartition { name, key, nodes, limited_nodes } in declared {
        let tagged = |guids: Vec<String>, kind: &'static str| {
            guids.into_iter().map(move |guid| format!("{guid}={kind}"))
        };
        let full = nodes.as_ref().map_or_else(|| vec!["ALL".to_owned()], |nodes| guids(site, nodes));
        // The last word on a port counts.
        let members: Vec<_> =
            tagged(full, "full").chain(tagged(guids(site, limited_nodes), "limited")).collect();
        if *key != FabricPartition::DEFAULT_KEY {
            text += &format!("{name}={key:#06x}, {flags} : ALL_SWITCHES=full;\n");
        }
        for some in members.chunks(PER_LINE) {
            text += &format!("{name}={key:#06x} : {};\n", some.join(", "));
        }
    }
    text
}
