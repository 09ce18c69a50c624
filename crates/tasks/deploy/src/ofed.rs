//! Brings the packages of OFED's archive to the nodes that lack it. apt installs them from there.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use connection::{Connection, Error, NodeFailure};
use nodeset::NodeName;
use plan::{Refusal, derived::rdma::ofed};
use protocol::{
    Bytes, Facts, Problem, STATE_DIR, Subject, Warning, WarningKind,
    wire::{Exec, Put},
};
use spec::Driver;

use crate::Task;

const AT_NEXT_BOOT: &str = "OFED's drivers take the place of the loaded ones at the next boot";
const PIECE_BYTES: u64 = 4 << 20;
/// Real ones have about 400 MB.
const MAX_BYTES: u64 = 4 << 30;
const UNPACK: &str = include_str!("unpack_ofed.sh");

/// The archive and the nodes that need it.
fn need<'a>(task: &Task<'a>, facts: &HashMap<NodeName, Arc<Facts>>) -> Option<(&'a Path, Vec<NodeName>)> {
    let Some(Driver::Ofed { archive: Some(archive) }) = &task.cluster.infiniband.driver else { return None };
    let lacks = |node: &&spec::Node| {
        facts.get(&node.name).is_some_and(|facts| ofed::is_due(task.cluster, node, facts))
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

/// Returns a warning for the report.
pub fn deliver(
    connection: &mut Connection,
    task: &Task,
    facts: &HashMap<NodeName, Arc<Facts>>,
) -> Result<Option<Warning>, Error> {
    let Some((archive, nodes)) = need(task, facts) else { return Ok(None) };
    connection.progress("OFED's archive");
    let unreadable = |error: io::Error| Error::failed(format!("cannot read {}: {error}", archive.display()));
    let (file, mut pieces) = (open(archive).map_err(unreadable)?, 0);
    loop {
        let mut piece = Vec::new();
        if (&file).take(PIECE_BYTES).read_to_end(&mut piece).map_err(unreadable)? == 0 {
            break;
        }
        let put =
            Put { name: format!("{}/pieces/{pieces}", ofed::FOLDER), content: Some(Bytes::from(piece)) };
        connection.ask_each(nodes.iter().map(|node| (node.clone(), put.clone())));
        pieces += 1;
    }
    let folder = format!("{STATE_DIR}/{}", ofed::FOLDER);
    let unpack = Exec::new(["sh", "-euc", UNPACK, "unpack", &folder, &pieces.to_string()], 900);
    for (node, output) in connection.ask_each(nodes.iter().map(|node| (node.clone(), unpack.clone()))) {
        if !output.succeeded() {
            let next = "name the MLNX_OFED_LINUX archive for this node's release in `ofed_archive`";
            let message = Problem::new(format!("{}: {}", archive.display(), output.complaint()), next);
            connection.drop_out(NodeFailure::new(&node, Subject::Ofed, message));
        }
    }
    connection.need_controller()?;
    let served = nodeset::fold(nodes.iter().filter(|node| connection.is_in(node)));
    Ok((!served.is_empty())
        .then(|| Warning::new(WarningKind::DriversAtNextBoot, format!("{served}: {AT_NEXT_BOOT}"))))
}
