//! Which munge key the cluster has. One that would not serve is never given to a node.

use std::collections::BTreeMap;

use protocol::{Bytes, Facts, STATE_DIR};
use spec::Cluster;

use super::{Known, Observed, Refusal};
use crate::services::{
    munge::{KEPT_KEY, KEY, NEW_KEY_COMMAND},
    slurm::SLURMCTLD,
};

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

/// The one that the controller keeps, or else the one that it runs on, the commonest, or a new one.
pub fn settle(cluster: &Cluster, seen: &Observed, known: &Known, refusals: &mut Vec<Refusal>) -> Bytes {
    fn key_of(facts: &Facts) -> Option<&Bytes> {
        facts.sight.content(KEY)
    }
    let mut votes: BTreeMap<&[u8], usize> = BTreeMap::new();
    known.iter().filter_map(|(_, facts)| key_of(facts)).for_each(|key| *votes.entry(key).or_default() += 1);
    let own = key_of(seen.controller).map(|key| &**key);
    let is_shared = |key: &[u8]| votes.get(key).is_some_and(|&count| count > 1 || known.len() == 1);
    let has_served = seen.roster.is_some() || seen.controller.runs(SLURMCTLD);
    let flaw = |key: &[u8]| flaw(key, has_served && is_shared(key));
    if let Some(kept) = seen.munge_key {
        let Some(flaw) = flaw(kept) else { return kept.clone() };
        refusals.push(Refusal::new(
            format!("the munge key in {STATE_DIR}/{KEPT_KEY} on {} {flaw}", cluster.controller().name),
            format!(
                "delete that file, to go on with the key that the nodes have; or run `{NEW_KEY_COMMAND}`"
            ),
        ));
    }
    let usable = votes.iter().filter(|(key, _)| flaw(key).is_none());
    let commonest = usable.max_by_key(|(_, count)| **count).map(|(key, _)| *key);
    let adopted = own.filter(|key| flaw(key).is_none()).or(commonest);
    adopted.map_or_else(|| seen.fresh_munge_key.clone(), |key| key.to_vec().into())
}
