use std::collections::{BTreeMap, BTreeSet};

use protocol::{
    evidence::{ShareState, ShareWrite},
    expected::ExpectedShare,
};

use super::mount_hung::fold_lost_mount;
use crate::{
    Rule,
    cluster::case::{Case, Effect, Seen},
};

pub const RULE: Rule = Rule {
    id: "share-not-shared",
    summary: "A node has a local folder where the share should be",
    effect: "Programs or output are missing on that node. Jobs fail there with exit code 0:53, or \
        write where nobody looks.",
    detection: "A few nodes each write a file in the share, and all nodes look for these files. Those \
        outside the largest group that sees the same ones are at fault. The health check, and a \
        share that nobody can write in, go by what is mounted there.",
    fix: "Mount the share. `apply` does that for a share with a `server`, and makes slurmd wait \
        for it.",
};

pub fn judge(case: &mut Case) {
    let Some(first) = case.nodes.first().filter(|node| !node.expected.is_alone) else { return };
    for share in &first.expected.shares {
        let path = share.path.as_str();
        // A mount that hangs is another rule's matter.
        let answering = case.nodes.iter().filter_map(|node| Some((*node, node.found.share(path)?)));
        let answering: Vec<_> = answering.filter(|(_, state)| state.real_path.is_ok()).collect();
        let writers: BTreeSet<_> = answering
            .iter()
            .filter(|(_, state)| matches!(state.write, Some(ShareWrite::AsRoot | ShareWrite::Squashed(_))))
            .map(|(node, _)| node.name)
            .collect();
        let shared = the_shares_writers(&answering, path);
        for &(node, state) in &answering {
            let seen = match (&shared, sees(node, path)) {
                (Some(shared), Some(own)) if own == *shared => continue,
                (Some(shared), Some(_)) => {
                    format!("a file that {} wrote in the share does not appear there", nodeset::fold(shared))
                }
                _ if looks_local(node, state) => String::new(),
                _ => {
                    if node.inventory().is_some() {
                        let why = if writers.is_empty() {
                            "no account could write a file in"
                        } else {
                            "it could not look into"
                        };
                        case.skip(&RULE, node.name, &format!("{why} {path}"));
                    }
                    continue;
                }
            };
            let server = share.server.as_ref().map(|name| name.as_str());
            let symptom = format!("{path} is not the share");
            if server.is_some_and(|server| fold_lost_mount(case, (server, node.name), path, &symptom)) {
                continue;
            }
            let finding = RULE
                .error(format!("{path} is not the share there"))
                .seen(seen)
                .seen(what_is_there(node, state));
            let fix = match server {
                Some(_) => "unmount whatever covers it, then run `beowright apply`".to_owned(),
                None => format!(
                    "unmount whatever covers it, then run `mount {path}` there; check its line in /etc/fstab"
                ),
            };
            case.blame(node.name, finding.fix(fix), Effect::of_lost_mount(path));
        }
    }
}

/// The nodes whose file this one sees.
fn sees<'a>(node: Seen<'a>, path: &str) -> Option<BTreeSet<&'a str>> {
    let reads: Vec<_> = node.cross?.tokens.iter().filter(|read| read.share == path).collect();
    let is_known = !reads.is_empty() && reads.iter().all(|read| read.is_seen.is_ok());
    is_known.then(|| {
        reads.iter().filter(|read| read.is_seen == Ok(true)).map(|read| read.writer.as_str()).collect()
    })
}

/// What the true share holds: what its server sees, or else most nodes whose mount looks right.
fn the_shares_writers<'a>(nodes: &[(Seen<'a>, &ShareState)], path: &str) -> Option<BTreeSet<&'a str>> {
    let mut votes: BTreeMap<_, (bool, usize, usize, bool)> = BTreeMap::new();
    for (node, state) in nodes {
        let Some(own) = sees(*node, path).filter(|own| !own.is_empty()) else { continue };
        let vote = votes.entry(own).or_default();
        vote.0 |= is_server(*node, state) && !is_in_memory(*node, state);
        vote.1 += usize::from(!looks_local(*node, state));
        vote.2 += 1;
        vote.3 |= node.expected.duties.primary;
    }
    let winner = votes.into_iter().max_by_key(|(_, vote)| *vote)?;
    // Where no two nodes agree and none has a mount, there is no share to be found.
    (winner.1.0 || winner.1.1 > 0 || winner.1.2 > 1).then_some(winner.0)
}

fn is_server(node: Seen, state: &ShareState) -> bool {
    let is_named = |share: &ExpectedShare| {
        share.path == state.path && share.server.as_ref() == Some(&node.expected.name)
    };
    state.is_exported || node.expected.shares.iter().any(is_named)
}

pub(super) fn mount<'a>(node: Seen<'a>, state: &ShareState) -> Option<&'a protocol::Mount> {
    Some(&node.found.mount_of(state.real_path.as_ref().ok()?.as_ref()?)?.mount)
}

fn is_in_memory(node: Seen, state: &ShareState) -> bool {
    mount(node, state).is_some_and(|mount| ["tmpfs", "ramfs"].contains(&mount.kind.as_str()))
}

fn looks_local(node: Seen, state: &ShareState) -> bool {
    let Some(mount) = mount(node, state) else { return true };
    is_in_memory(node, state)
        || !is_server(node, state) && (mount.is_trigger() || mount.path == "/" && !mount.is_remote())
}

pub(super) fn what_is_there(node: Seen, state: &ShareState) -> String {
    match mount(node, state) {
        None => format!("there is no folder {}", state.path),
        Some(mount) if mount.path == "/" => "nothing is mounted there".to_owned(),
        Some(mount) => format!("{} is {} from {}", mount.path, mount.kind, mount.source),
    }
}
