//! Sends OFED's archive to the nodes that lack it. It is too large to travel in the resource that unpacks it.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use connection::{Connection, Error, NodeChange};
use nodeset::NodeName;
use plan::{Refusal, derived::rdma::ofed};
use protocol::{
    Facts, ResourceId, Warning, WarningKind,
    rdma::ofed::{FOLDER, PIECES},
    wire::Put,
};
use spec::Driver;

use crate::Task;

const AT_NEXT_BOOT: &str = "OFED's drivers take the place of the loaded ones at the next boot";
const PIECE_BYTES: u64 = 4 << 20;
/// Real ones have about 400 MB.
const MAX_BYTES: u64 = 4 << 30;

/// The archive and the nodes that need it.
fn need<'a>(task: &Task<'a>, facts: &HashMap<NodeName, Arc<Facts>>) -> Option<(&'a Path, Vec<NodeName>)> {
    let Some(Driver::Ofed { archive: Some(archive) }) = &task.cluster.infiniband.driver else { return None };
    let lacks = |node: &&spec::Node| {
        facts.get(&node.name).is_some_and(|facts| ofed::is_needed(task.cluster, node, facts))
    };
    let nodes: Vec<_> =
        task.selection.nodes(task.cluster).filter(lacks).map(|node| node.name.clone()).collect();
    (!nodes.is_empty()).then_some((archive, nodes))
}

fn open(archive: &Path) -> io::Result<File> {
    let found = archive.metadata()?;
    if !found.is_file() || !(1..=MAX_BYTES).contains(&found.len()) {
        return Err(io::Error::other("it is not a file of up to 4 GiB"));
    }
    File::open(archive)
}

pub fn refusal(task: &Task, facts: &HashMap<NodeName, Arc<Facts>>) -> Option<Refusal> {
    let (archive, nodes) = need(task, facts)?;
    let error = open(archive).err()?;
    let cause =
        format!("{} needs OFED, and {} cannot be read: {error}", nodeset::fold(nodes), archive.display());
    Some(Refusal::new(cause, "correct `ofed_archive`"))
}

pub fn deliver(
    connection: &mut Connection,
    task: &Task,
    facts: &HashMap<NodeName, Arc<Facts>>,
) -> Result<(), Error> {
    let Some((archive, nodes)) = need(task, facts) else { return Ok(()) };
    connection.progress("OFED's archive");
    let unreadable = |error: io::Error| Error::failed(format!("cannot read {}: {error}", archive.display()));
    let file = open(archive).map_err(unreadable)?;
    for number in 0.. {
        let mut piece = Vec::new();
        let is_end = (&file).take(PIECE_BYTES).read_to_end(&mut piece).map_err(unreadable)? == 0;
        // At the end, this removes a piece that an earlier try may have left.
        let put =
            Put { name: format!("{FOLDER}/{PIECES}/{number}"), content: (!is_end).then(|| piece.into()) };
        connection.ask_each(nodes.iter().map(|node| (node.clone(), put.clone())));
        if is_end {
            break;
        }
    }
    connection.need_controller()
}

pub fn warning(made: &[NodeChange]) -> Option<Warning> {
    let served: Vec<_> =
        made.iter().filter(|made| made.change.resource == ResourceId::Ofed).map(|made| &made.node).collect();
    (!served.is_empty()).then(|| {
        Warning::new(WarningKind::DriversAtNextBoot, format!("{}: {AT_NEXT_BOOT}", nodeset::fold(served)))
    })
}
