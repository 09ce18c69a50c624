//! A node that leaves must not keep a share.

use std::{collections::BTreeSet, net::Ipv4Addr};

use protocol::Topic;
use spec::Cluster;

use super::{Observed, Refusal, Site};
use crate::derived::shares::{exported_clients, exports_file};

impl Site {
    /// Each address from which a node may come.
    pub(crate) fn node_addresses<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = Ipv4Addr> + 'a {
        let nodes = cluster.nodes.iter().zip(self.members()).zip(&self.profiles);
        nodes.flat_map(|((node, member), profile)| {
            // One that is to move and is off now will boot at its old address.
            let former = member.former.filter(|_| profile.is_none());
            cluster.ports(node).map(|port| port.address).chain(former).chain(member.aliases.iter().copied())
        })
    }
}

/// Today's addresses, and those earlier ones that an export lists, or that a node which is away may export to.
pub(super) fn exported_to(cluster: &Cluster, seen: &Observed, site: &Site) -> BTreeSet<Ipv4Addr> {
    if cluster.shares.is_empty() {
        return BTreeSet::new();
    }
    let files: Vec<_> = cluster.shares.iter().map(exports_file).collect();
    let texts =
        seen.facts.values().flat_map(|facts| files.iter().filter_map(|file| facts.paths.content(file)));
    let listed: Vec<_> = texts.flat_map(|text| exported_clients(&text.text())).collect();
    let is_any_away = site.profiles.iter().any(Option::is_none);
    let guests = || cluster.shares.iter().flat_map(|share| &share.export).flat_map(|export| &export.guests);

    let present: BTreeSet<_> = site.node_addresses(cluster).collect();
    let earlier = seen
        .roster
        .into_iter()
        .flat_map(|roster| roster.members.iter().map(|member| &member.address).chain(&roster.exported_to));
    let left_over = earlier
        .filter(|&address| !present.contains(address) && !guests().any(|guest| guest.contains(address)))
        .filter(|&address| is_any_away || listed.iter().any(|client| client.contains(address)));
    left_over.chain(&present).copied().collect()
}

/// An export whose `server` is gone from the file is the admin's, so the admin is asked while there is a choice.
pub(super) fn check_exports(cluster: &Cluster, seen: &Observed, refusals: &mut Vec<Refusal>) {
    let Some(roster) = seen.roster else { return };
    for share in cluster.shares.iter().filter(|share| share.export.is_none()) {
        let file = exports_file(share);
        for server in &cluster.nodes {
            let Some(facts) = seen.facts.get(&server.name) else { continue };
            let Some(content) = facts.paths.content(&file) else { continue };
            if !Topic::Export(share.name.clone()).is_claimed(facts) {
                continue;
            }
            let clients = exported_clients(&content.text());
            let stays = |name: &nodeset::NodeName| cluster.nodes.iter().any(|node| node.name == *name);
            let names: Vec<_> = roster
                .members
                .iter()
                .filter(|member| !stays(&member.name))
                // Another node may have taken its place.
                .filter(|member| cluster.nodes.iter().all(|node| node.address != member.address))
                .filter(|member| clients.iter().any(|client| client.contains(&member.address)))
                .map(|member| &member.name)
                .collect();
            if !names.is_empty() {
                let (server, path, names) = (&server.name, &share.path, nodeset::fold(&names));
                refusals.push(Refusal::new(
                    format!("{names} would leave, and {server} would go on exporting {path} there"),
                    format!(
                        "give the share `{}` its `server` again for this apply, or take each address of {names} \
                         out of {file} on {server} and run `exportfs -r` there",
                        share.name
                    ),
                ));
            }
        }
    }
}
