//! Which munge key the cluster has. One that would not serve is never given to a node.

use std::collections::BTreeMap;

use protocol::{Bytes, Facts, STATE_DIR, evidence::Daemon};
use spec::Cluster;

use super::{Known, Observed, Refusal};
use crate::derived::munge::{KEPT_KEY, NEW_KEY_COMMAND, key_of};

/// munged refuses a shorter key.
const SHORTEST: usize = 32;
/// `mungekey` makes no longer one, so more is some other file.
const LONGEST: usize = 1024;

/// Continues a sentence about the key. munged does read a long key, so one that is `in_use` stays.
fn flaw(key: &[u8], in_use: bool) -> Option<String> {
    match key.len() {
        0 => Some("is empty".to_owned()),
        length @ ..SHORTEST => Some(format!("has {length} bytes, and munge needs {SHORTEST} or more")),
        length if length > LONGEST && !in_use => {
            Some(format!("has {length} bytes, and a munge key has {LONGEST} at most"))
        }
        _ if key.iter().all(|&byte| byte == 0 || byte.is_ascii_whitespace()) => {
            Some("holds only zeros or blanks, which anybody can guess".to_owned())
        }
        _ => None,
    }
}

/// For a key that the cluster has run on.
pub fn is_usable_key(key: &[u8]) -> bool {
    flaw(key, true).is_none()
}

/// The key that most of these nodes have, among those that pass. A tie has the same winner in every run.
pub fn commonest_key<'a>(
    cluster: &Cluster,
    nodes: impl IntoIterator<Item = &'a Facts>,
    passes: impl Fn(&[u8]) -> bool,
) -> Option<&'a Bytes> {
    let mut votes = BTreeMap::<&[u8], (usize, &Bytes)>::new();
    for key in nodes.into_iter().filter_map(|facts| key_of(cluster, facts)) {
        votes.entry(key).or_insert((0, key)).0 += 1;
    }
    votes.into_values().filter(|(_, key)| passes(key)).max_by_key(|(count, _)| *count).map(|(_, key)| key)
}

/// The one that the controller keeps, or else the one that it runs on, the commonest, or a new one.
pub fn settle(cluster: &Cluster, seen: &Observed, known: &Known, refusals: &mut Vec<Refusal>) -> Bytes {
    let nodes = || known.iter().map(|&(_, facts)| facts);
    let is_shared = |key: &[u8]| {
        let holders =
            nodes().filter_map(|facts| key_of(cluster, facts)).filter(|held| ***held == *key).count();
        holders > 1 || holders == 1 && known.len() == 1
    };
    let has_served = seen.roster.is_some() || seen.controller.runs(Daemon::Slurmctld.unit());
    let flaw = |key: &[u8]| flaw(key, has_served && key.len() > LONGEST && is_shared(key));
    if let Some(kept) = seen.munge_key {
        let Some(flaw) = flaw(kept) else { return kept.clone() };
        refusals.push(Refusal::new(
            format!("the munge key in {STATE_DIR}/{KEPT_KEY} on {} {flaw}", cluster.controller().name),
            format!(
                "delete that file, to go on with the key that the nodes have; or run `{NEW_KEY_COMMAND}`"
            ),
        ));
    }
    let own = key_of(cluster, seen.controller).filter(|key| flaw(key).is_none());
    own.or_else(|| commonest_key(cluster, nodes(), |key| flaw(key).is_none()))
        .unwrap_or(&seen.fresh_munge_key)
        .clone()
}
