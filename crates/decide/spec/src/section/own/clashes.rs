//! No node may get one path from two entries.

use std::collections::HashMap;

use crate::{
    Cluster, FileEntry, Member, MemberShape,
    fault::{Fault, Faults, gather},
};

type Placed<'a> = (&'a FileEntry, &'a Member);

fn is_folder((_, member): &Placed) -> bool {
    matches!(member.shape, MemberShape::Folder { .. })
}

pub fn refuse(entries: &[FileEntry], cluster: &Cluster) -> Result<(), Faults> {
    let mut by_path = HashMap::<&str, Vec<Placed>>::new();
    for entry in entries {
        entry
            .members
            .iter()
            .for_each(|member| by_path.entry(&member.path).or_default().push((entry, member)));
    }
    // Every node sees what is in a share.
    let has = |(entry, member): &Placed, position| member.writer.is_some() || entry.is_for(position);
    let common = |a: &Placed, b: &Placed| {
        let both =
            cluster.nodes.iter().enumerate().filter(|(position, _)| has(a, *position) && has(b, *position));
        Some(nodeset::fold(both.map(|(_, node)| &node.name))).filter(|nodes| !nodes.is_empty())
    };
    let clash = |one: Placed| {
        let (path, is_top) =
            (one.1.path.as_str(), |(entry, member): &Placed| entry.members[0].path == member.path);
        let earlier = by_path[path].iter().take_while(|other| !std::ptr::eq(other.1, one.1));
        // Trees may pass through the same folder.
        let mut rivals =
            earlier.filter(|other| !(is_folder(&one) && is_folder(other)) || is_top(&one) && is_top(other));
        if let Some((other, nodes)) = rivals.find_map(|other| Some((other, common(&one, other)?))) {
            let help = match one.1.writer {
                Some(_) => "keep one: it lies in a share, so all nodes have the same file",
                None => "keep one, or give them `nodes` that do not overlap",
            };
            let message = format!("two entries give {nodes} the path {path}");
            return Err(Fault::new(&one.0.at.0, message, help).against(&other.0.at.0));
        }
        let above = path.match_indices('/').filter_map(|(at, _)| by_path.get(&path[..at])).flatten();
        match above.filter(|other| !is_folder(other)).find(|other| common(&one, other).is_some()) {
            Some((other, file)) => {
                let message = format!("{path} would lie in {}, which is no folder", file.path);
                Err(Fault::new(&one.0.at.0, message, "remove one of them").against(&other.at.0))
            }
            None => Ok(()),
        }
    };
    gather(entries.iter().map(|entry| entry.members.iter().try_for_each(|member| clash((entry, member)))))
        .map(drop)
}
