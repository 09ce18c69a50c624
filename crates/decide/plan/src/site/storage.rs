//! Whether the shares can be made without hiding a file or running out of room.

use std::{collections::BTreeMap, path::Path};

use protocol::{Facts, Mount, Topic};
use spec::{Cluster, Export, Lvm, Share};
use text::size;

use super::{Known, Notes};
use crate::derived::shares::{is_mount_of, volume};

pub fn check(cluster: &Cluster, known: &Known, directory: &super::directory::Directory, notes: &mut Notes) {
    let mut volumes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for share in &cluster.shares {
        let Some(export) = &share.export else { continue };
        let server = &cluster.nodes[export.server].name;
        let (serving, clients): (Vec<_>, Vec<_>) = known.iter().partition(|(name, _)| *name == server);
        let next = "move those files away or unmount it, or give the share another `path`. To move a share or its server, apply without that share first";
        notes.refuse_each(&clients, |facts| hidden_on_client(cluster, share, export, facts), next);
        if let Some(lvm) = &export.lvm {
            let is_there = |facts: &Facts| {
                facts.mount_at(&share.path).is_some_and(|mount| mount.source == volume(lvm).mapped_device())
            };
            notes.refuse_each(&serving, |facts| hidden(share, facts).filter(|_| !is_there(facts)), next);
            volumes.entry((server, &lvm.group)).or_default().push(lvm);
        }
        if export.quota.is_some() {
            let next = "give the share a file system of its own with `lvm`, or remove `quota`";
            notes.refuse_each(&serving, |facts| unfit_for_quota(share, export, facts), next);
        }
        if let Some(owner) = export
            .owner
            .as_ref()
            .filter(|owner| !directory.is_silent && directory.listing.person(owner).is_none())
            .filter(|owner| *owner != "slurm" && cluster.users.iter().all(|user| user.name != **owner))
        {
            let unknown = |facts: &Facts| {
                facts.user(owner).is_none().then(|| format!("there is no user {owner} to own {}", share.path))
            };
            notes.refuse_each(&serving, unknown, &format!("add [users.{owner}], or correct `owner`"));
        }
    }
    let stays = |facts: &Facts, name: &str| {
        cluster.shares.iter().any(|share| share.name == name && facts.mount_at(&share.path).is_some())
    };
    notes.warn_each(known, |facts| {
        facts.topics.iter().find(|topic| matches!(topic, Topic::Mount(name) if !stays(facts, name)))?;
        let is_going =
            |mount: &&Mount| mount.is_remote() && cluster.shares.iter().all(|share| share.path != mount.path);
        let homes = || cluster.users.iter().filter_map(|user| facts.user(&user.name));
        let lost = facts
            .mounts
            .iter()
            .filter(is_going)
            .find_map(|mount| homes().find(|user| Path::new(&user.home).starts_with(&mount.path)))?;
        Some(format!(
            "homes such as {} lie in a share that is no longer in the file; move them with `usermod --home`",
            lost.home
        ))
    });
    for ((server, group), wanted) in volumes {
        let serving: Vec<_> = known.iter().copied().filter(|(name, _)| *name == server).collect();
        notes.refuse_each(
            &serving,
            |facts| lack_of_room(facts, group, &wanted),
            "correct `lvm`, or make room with `vgextend`",
        );
        for lvm in wanted {
            notes.warn_each(&serving, |facts| {
                let found = facts.volume_groups.iter().flatten().find(|found| found.name == *group)?;
                let size = found
                    .size_of(&lvm.volume)
                    .filter(|&size| size > lvm.size.next_multiple_of(found.extent_bytes.max(1)))?;
                Some(format!(
                    "the volume {group}/{} keeps its {}, since a volume is never shrunk",
                    lvm.volume,
                    size::in_words(size)
                ))
            });
        }
    }
}

fn unfit_for_quota(share: &Share, export: &Export, facts: &Facts) -> Option<String> {
    let path = &share.path;
    let Some(mount) = facts.mount_at(path) else {
        let cause =
            format!("{path} is not a file system of its own, and a quota counts all of a file system");
        return export.lvm.is_none().then_some(cause);
    };
    if !["ext3", "ext4", "xfs"].contains(&mount.kind.as_str()) {
        return Some(format!("{path} is {}, and quotas need ext4 or XFS", mount.kind));
    }
    let whole =
        facts.mounts.iter().find(|other| other.source == mount.source).filter(|first| first.path != *path)?;
    Some(format!("{path} is a part of {}, and a quota counts all of a file system", whole.path))
}

fn hidden_on_client(cluster: &Cluster, share: &Share, export: &Export, facts: &Facts) -> Option<String> {
    match facts.mount_at(&share.path) {
        Some(mount) if mount.is_trigger() || is_mount_of(cluster, share, export, mount) => None,
        _ => hidden(share, facts),
    }
}

fn hidden(share: &Share, facts: &Facts) -> Option<String> {
    let path = &share.path;
    let entries = facts.folders.get(path).map_or(&[][..], |folder| &folder.entries);
    match facts.mount_at(path) {
        _ if !entries.is_empty() => {
            Some(format!("{path} holds files ({}), which a mount there would hide", entries.join(", ")))
        }
        mount => mount.map(|mount| format!("{} is mounted at {path} already", mount.source)),
    }
}

fn lack_of_room(facts: &Facts, group: &str, wanted: &[&Lvm]) -> Option<String> {
    let all = facts.volume_groups.as_deref().unwrap_or_default();
    let Some(found) = all.iter().find(|found| found.name == group) else {
        let names: Vec<_> = all.iter().map(|found| found.name.as_str()).collect();
        let present = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        return Some(format!("there is no volume group {group}; it has {present}"));
    };
    let more = |lvm: &&Lvm| {
        lvm.size
            .next_multiple_of(found.extent_bytes.max(1))
            .saturating_sub(found.size_of(&lvm.volume).unwrap_or(0))
    };
    let needed: u64 = wanted.iter().map(more).sum();
    (needed > found.free_bytes).then(|| {
        format!(
            "the volume group {group} has {} free, and the file needs {} more",
            size::in_words(found.free_bytes),
            size::in_words(needed)
        )
    })
}
