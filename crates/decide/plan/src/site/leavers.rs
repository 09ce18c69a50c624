//! A node that leaves must not keep a share. An export whose `server` is gone from the file is no longer rewritten.

use protocol::Topic;
use spec::Cluster;

use super::{Observed, Refusal};
use crate::derived::shares::{exported_clients, exports_file};

pub(super) fn check_exports(cluster: &Cluster, seen: &Observed, refusals: &mut Vec<Refusal>) {
    let Some(roster) = seen.roster else { return };
    for share in cluster.shares.iter().filter(|share| share.export.is_none()) {
        let file = exports_file(share);
        for server in &cluster.nodes {
            let Some(facts) = seen.facts.get(&server.name) else { continue };
            let Some(content) = facts.sight.content(&file) else { continue };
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
