//! What each node has: as declared, else as found, else as remembered.

use std::collections::HashMap;

use protocol::Hardware;
use spec::{Cluster, Node};

use super::{Known, Notes};
use crate::{
    Member, Roster,
    derived::options::{Size, option, overrides_hardware},
};

/// The kernel's count of memory moves a little from boot to boot.
const MEMORY_NOISE_PERCENT: u64 = 3;

pub struct Settled {
    pub members: Vec<Member>,
    pub hardware: Vec<Option<Hardware>>,
}

pub fn settle(cluster: &Cluster, known: &Known, roster: Option<&Roster>, told: &mut Notes) -> Settled {
    let facts: HashMap<_, _> = known.iter().copied().collect();
    let before: HashMap<_, _> =
        roster.iter().flat_map(|roster| &roster.members).map(|old| (&old.name, old)).collect();
    let checks_claims = !overrides_hardware(cluster);
    let (mut members, mut settled, mut notes, mut overclaims) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for node in &cluster.nodes {
        let (facts, old) = (facts.get(&node.name), before.get(&node.name));
        let found = facts.map(|facts| facts.hardware);
        let baseline = match (old.and_then(|old| old.hardware), found) {
            (Some(old), Some(found)) if node.hardware.is_none() && has_shrunk(old, found) => {
                if node.roles.compute {
                    let advice = "Repair it, or declare its `hardware` to accept the loss";
                    notes.push((
                        &node.name,
                        format!("it had {}, and now has {}. {advice}", words(old), words(found)),
                    ));
                }
                Some(old)
            }
            (Some(old), Some(found)) if is_alike(old, found) => Some(old),
            (old, found) => found.or(old),
        };
        let hardware = node.hardware.or(baseline);
        if node.roles.compute && hardware.is_none() && option(&node.options, "CPUs").is_none() {
            notes.push((
                &node.name,
                "its hardware is neither declared nor seen yet, so it stands in slurm.conf with one CPU"
                    .to_owned(),
            ));
        }
        if let Some(found) = found.filter(|_| checks_claims && node.roles.compute) {
            overclaims
                .extend(overclaim(node, found).map(|text| (&node.name, text + ", so Slurm would drain it")));
        }
        settled.push(hardware);
        members.push(Member::new(node, facts.copied(), old.copied(), baseline));
    }
    told.warn(notes);
    told.refuse(overclaims, "correct the node's `hardware` or `options`, or leave them out");
    Settled { members, hardware: settled }
}

fn lost_memory(old: Hardware, new: Hardware) -> bool {
    new.memory < old.memory - old.memory / 100 * MEMORY_NOISE_PERCENT
}

fn has_shrunk(old: Hardware, new: Hardware) -> bool {
    new.cores() < old.cores() || lost_memory(old, new)
}

fn is_alike(old: Hardware, new: Hardware) -> bool {
    Hardware { memory: old.memory, ..new } == old && !lost_memory(old, new) && !lost_memory(new, old)
}

fn words(hardware: Hardware) -> String {
    format!("{} cores and {} MiB", hardware.cores(), hardware.memory_mib())
}

fn threads(hardware: Hardware) -> u64 {
    u64::from(hardware.cores()) * u64::from(hardware.threads)
}

fn claimed_threads(node: &Node, found: Hardware) -> u64 {
    let claimed = node.hardware.unwrap_or(found);
    threads(claimed).max(Size::of(node, claimed).cpus)
}

/// False where `config_overrides` lets some node claim cores that it was not seen to have, as in a lab.
pub fn cores_are_real(cluster: &Cluster, members: &[Member]) -> bool {
    let is_real = |(node, member): (&Node, &Member)| match member.hardware {
        Some(found) => claimed_threads(node, found) <= threads(found),
        None => node.hardware.is_none(),
    };
    !overrides_hardware(cluster)
        || cluster.nodes.iter().zip(members).filter(|(node, _)| node.roles.compute).all(is_real)
}

/// Only what the file itself claims: a loss against the remembered hardware is that node's trouble alone.
fn overclaim(node: &Node, found: Hardware) -> Option<String> {
    let (count, size) = (claimed_threads(node, found), Size::of(node, node.hardware.unwrap_or(found)));
    if count > threads(found) {
        Some(format!("the file gives it {count} hardware threads, and it has {}", threads(found)))
    } else {
        (size.memory_mib > found.memory_mib()).then(|| {
            format!(
                "the file gives its jobs {} MiB of memory, and it has {} MiB",
                size.memory_mib,
                found.memory_mib()
            )
        })
    }
}
