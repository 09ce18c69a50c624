//! Gives each group of the file one gid. An existing group is never renumbered.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use protocol::{Account, Facts};
use spec::{Cluster, Export};

use super::{Known, Notes};

/// Above the numbers that people get, each of whom has a group too.
const FIRST: u32 = 30_000;

fn exports(cluster: &Cluster) -> impl Iterator<Item = &Export> {
    cluster.shares.iter().filter_map(|share| share.export.as_ref())
}

pub fn names(cluster: &Cluster) -> BTreeSet<&String> {
    cluster
        .users
        .iter()
        .flat_map(|user| &user.groups)
        .chain(exports(cluster).flat_map(|export| &export.group))
        .collect()
}

pub fn keys_to_look_up(cluster: &Cluster) -> Vec<String> {
    let names = names(cluster);
    let candidates =
        (FIRST..).take(if names.is_empty() { 0 } else { names.len() + 50 }).map(|gid| gid.to_string());
    names
        .iter()
        .copied()
        .chain(exports(cluster).flat_map(|export| &export.owner))
        .cloned()
        .chain(candidates)
        .collect()
}

/// Returns the groups that nodes must have beyond their people's own, and adds them to `remembered`.
pub fn settle(
    cluster: &Cluster,
    known: &Known,
    people: &[Account],
    directory: &super::directory::Directory,
    remembered: &mut BTreeMap<String, u32>,
    notes: &mut Notes,
) -> Vec<(String, u32)> {
    let mut holders: HashMap<u32, BTreeSet<String>> = HashMap::new();
    let found = known.iter().flat_map(|(_, facts)| &facts.groups).map(|group| (group.gid, &group.name));
    let found = found.chain(directory.listing.groups.iter().map(|group| (group.gid, &group.name)));
    let planned = people.iter().map(|person| (person.gid, &person.group));
    for (gid, name) in found.chain(planned).chain(remembered.iter().map(|(name, &gid)| (gid, name))) {
        holders.entry(gid).or_default().insert(name.clone());
    }
    let mut groups = Vec::new();
    let names = names(cluster).into_iter().filter(|name| !directory.outside_groups.contains(*name));
    for name in names.filter(|name| people.iter().all(|person| person.group != **name)) {
        let is_free =
            |gid: &u32| holders.get(gid).is_none_or(|names| names.iter().all(|other| other == name));
        let existing = known.iter().filter_map(|(_, facts)| facts.group(name)).map(|group| group.gid);
        let earlier = existing.clone().find(is_free).or(remembered.get(name).copied());
        let gid = earlier.or_else(|| (FIRST..).find(is_free)).unwrap_or(u32::MAX);
        holders.entry(gid).or_default().insert(name.clone());
        remembered.insert(name.clone(), gid);
        groups.push((name.clone(), gid));

        // Groups such as `docker` differ from node to node, which matters only for files that nodes share.
        let is_shared = exports(cluster).any(|export| export.group.as_ref() == Some(name));
        let conflict = |facts: &Facts| match facts.group(name) {
            Some(found) => (is_shared && found.gid != gid).then(|| {
                format!("the group {name} has gid {} there, and a share needs {gid} everywhere", found.gid)
            }),
            None => (facts.groups.iter().find(|other| other.gid == gid))
                .map(|other| format!("gid {gid}, which the group {name} needs, belongs to {}", other.name)),
        };
        notes.refuse_each(
            known,
            conflict,
            "renumber the group there with `groupmod --gid` and `chgrp` its files",
        );
    }
    for user in &cluster.users {
        notes.warn_each(known, |facts| {
            let lacks = |name: &&String| {
                facts.group(name).is_some_and(|group| !group.local && !group.members.contains(&user.name))
            };
            let group = user.groups.iter().find(lacks)?;
            Some(format!("the group {group} comes from LDAP or SSSD, so add {} to it there", user.name))
        });
    }
    groups
}
