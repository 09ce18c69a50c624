//! A one-off copy of a file or a tree to nodes.

use std::collections::{HashMap, HashSet};

use connection::{Access, Connection, Error, NodeChange, NodeFailure, Place, Selection, content, target};
use nodeset::NodeName;
use plan::services::own::logins::bars_logins;
use protocol::{
    PathInfo, Problem, STATE_DIR,
    own::{CopyFiles, OwnFile},
    wire::{Look, Outcome},
};
use spec::{Cluster, FileEntry, OneOff};

#[derive(Debug, Default)]
pub struct Copied {
    /// The nodes that have it now.
    pub nodes: Vec<NodeName>,
    pub changes: Vec<NodeChange>,
    pub failures: Vec<NodeFailure>,
}

pub fn copy(
    cluster: &Cluster,
    selection: &Selection,
    asked: &OneOff,
    access: &Access,
) -> Result<Copied, Error> {
    let chosen = cluster.nodes.iter().enumerate().filter(|(_, node)| selection.has(node.name.as_str()));
    let chosen: Vec<_> = chosen.map(|(position, _)| position).collect();
    let (mut entry, mut large) = read(asked, cluster, &chosen)?;
    let mut connection = Connection::to_none(cluster, access, cluster.controller())?;
    let mut writers = reach(&mut connection, cluster, &entry)?;
    // As with cp, a file goes into a folder that is named without a slash.
    if !entry.is_tree()
        && !asked.target.ends_with('/')
        && is_folder(&mut connection, cluster, &writers, asked.target)
    {
        (entry, large) = read(&OneOff { target: &format!("{}/", asked.target), ..*asked }, cluster, &chosen)?;
        writers = reach(&mut connection, cluster, &entry)?;
    }
    content::identify(&large, Place::Here)?;

    let files = |position: usize, lacks: &HashSet<_>| -> Vec<OwnFile> {
        let mut files: Vec<_> =
            entry.members_on(position).filter_map(|member| entry.file(member, position)).collect();
        files.iter_mut().for_each(|file| file.withhold(|blob| lacks.contains(blob)));
        files
    };
    let name = |position: usize| cluster.nodes[position].name.clone();
    let previews = writers
        .iter()
        .map(|&at| (name(at), CopyFiles { files: files(at, &HashSet::new()), is_preview: true }));
    let previews = connection.ask_each(previews);
    let previews: HashMap<_, _> = succeeded(&mut connection, previews).into_iter().collect();
    let sources: HashMap<_, _> = large.iter().filter_map(|file| Some((file.blob()?, file))).collect();
    let wanted = previews.iter().flat_map(|(node, preview)| {
        preview.lacks.iter().filter_map(|blob| Some((node.clone(), *sources.get(blob)?)))
    });
    let delivery = connection.deliver(wanted)?;
    let calls = writers.iter().filter_map(|&at| {
        let lacks = previews.get(&name(at))?.lacks.iter().cloned().collect();
        Some((name(at), CopyFiles { files: files(at, &lacks), is_preview: false }))
    });
    let outcomes = connection.ask_each(calls);
    connection.discard(delivery);
    let mut copied = Copied::default();
    for (node, outcome) in succeeded(&mut connection, outcomes) {
        copied
            .changes
            .extend(outcome.changes.into_iter().map(|change| NodeChange { node: node.clone(), change }));
        copied.nodes.push(node);
    }
    Ok(Copied { failures: connection.failures, ..copied })
}

fn read(
    asked: &OneOff,
    cluster: &Cluster,
    nodes: &[usize],
) -> Result<(FileEntry, Vec<spec::LargeFile>), Error> {
    let (entry, large) = asked.read(cluster, nodes).map_err(Error::Usage)?;
    let files =
        || entry.members.iter().filter(|member| !matches!(member.shape, spec::MemberShape::Folder { .. }));
    if let Some(member) = files().find(|member| bars_logins(&member.path)) {
        let cause = format!(
            "a wrong {} would shut you out of the nodes, and a copy cannot be taken back",
            member.path
        );
        return Err(Error::Usage(Problem::new(cause, "put it under [files] in the cluster file, and apply")));
    }
    if files().any(|member| std::path::Path::new(&member.path).starts_with(STATE_DIR)) {
        return Err(Error::Usage(Problem::new(
            format!("Beowright keeps its records in {STATE_DIR}"),
            "name another path",
        )));
    }
    Ok((entry, large))
}

/// Returns the positions of the nodes that have something to write.
fn reach(connection: &mut Connection, cluster: &Cluster, entry: &FileEntry) -> Result<Vec<usize>, Error> {
    let writers: Vec<_> =
        (0..cluster.nodes.len()).filter(|&at| entry.members_on(at).next().is_some()).collect();
    connection.reach(&Vec::from_iter(writers.iter().map(|&at| target(cluster, &cluster.nodes[at]))))?;
    Ok(writers)
}

fn is_folder(connection: &mut Connection, cluster: &Cluster, writers: &[usize], path: &str) -> bool {
    let look = Look { stat: vec![path.to_owned()], read: Vec::new() };
    let found = connection.ask_each(writers.iter().map(|&at| (cluster.nodes[at].name.clone(), look.clone())));
    found.iter().any(|(_, paths)| matches!(paths.get(path), PathInfo::Folder))
}

fn succeeded(
    connection: &mut Connection,
    mut outcomes: Vec<(NodeName, Outcome)>,
) -> Vec<(NodeName, Outcome)> {
    for (node, outcome) in outcomes.extract_if(.., |(_, outcome)| outcome.failure.is_some()) {
        outcome
            .failure
            .into_iter()
            .for_each(|failure| connection.drop_out(NodeFailure { node: node.clone(), failure }));
    }
    outcomes
}
