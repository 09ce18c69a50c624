//! Lets a Thunderbolt link come up at every boot, with nobody there to approve the other end.

use spec::NetworkKind;

use super::managed;
use crate::{NodePlan, blueprint::Context};

const UNIT: &str = "beowright-thunderbolt.service";
const WAITING: &str = r#"ACTION=="add", SUBSYSTEM=="thunderbolt", ATTR{authorized}=="0""#;

pub fn plan(plan: &mut NodePlan, at: &Context) {
    let links = |node| at.cluster.ports(node).filter(|port| port.network.kind == NetworkKind::Thunderbolt);
    let is_peer =
        |node| links(node).any(|theirs| links(at.node).any(|ours| ours.network.name == theirs.network.name));
    let members = at.cluster.nodes.iter().zip(at.site.members());
    let peers = members.filter(|(node, _)| node.name != at.node.name && is_peer(node));
    // An authorised device can read all memory, unless the IOMMU stands between.
    let mut rules = format!("{WAITING}, ATTRS{{iommu_dma_protection}}==\"1\", ATTR{{authorized}}=\"1\"\n");
    for id in peers.flat_map(|(_, member)| &member.thunderbolt_ids) {
        rules += &format!("{WAITING}, ATTR{{unique_id}}==\"{id}\", ATTR{{authorized}}=\"1\"\n");
    }
    plan.file("/etc/udev/rules.d/90-beowright-thunderbolt.rules", managed(&rules)).restarts(&[UNIT]);
    plan.own_unit(
        UNIT,
        "[Unit]\nDescription=Thunderbolt networking\n\n[Service]\nType=oneshot\nRemainAfterExit=yes\n\
         ExecStart=-modprobe thunderbolt-net\nExecStart=-udevadm control --reload\n\
         ExecStart=-udevadm trigger --action=add --subsystem-match=thunderbolt\n\n[Install]\nWantedBy=multi-user.target\n",
    );
}
