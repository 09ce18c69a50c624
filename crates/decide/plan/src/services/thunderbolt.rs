//! Lets a Thunderbolt link come up at every boot, with nobody there to approve the other end.

use askama::Template;
use spec::NetworkKind;

use crate::{
    NodePlan,
    context::Context,
    template::{fixed, managed, render},
};

const UNIT: &str = "beowright-thunderbolt.service";

pub fn plan(plan: &mut NodePlan, at: &Context) {
    let links = |node| at.cluster.ports(node).filter(|port| port.network.kind == NetworkKind::Thunderbolt);
    let is_peer =
        |node| links(node).any(|theirs| links(at.node).any(|ours| ours.network.name == theirs.network.name));
    let members = at.cluster.nodes.iter().zip(at.site.members());
    let peers = members.filter(|(node, _)| node.name != at.node.name && is_peer(node));
    let rules = render(Rules { peer_ids: peers.flat_map(|(_, member)| &member.thunderbolt_ids).collect() });
    plan.file("/etc/udev/rules.d/90-beowright-thunderbolt.rules", managed(&rules)).restarts(&[UNIT]);
    plan.own_unit(UNIT, fixed!("etc/systemd/system/beowright-thunderbolt.service"));
}

#[derive(Template)]
#[template(path = "etc/udev/rules.d/90-beowright-thunderbolt.rules", escape = "none")]
struct Rules<'a> {
    peer_ids: Vec<&'a String>,
}
