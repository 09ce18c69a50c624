//! Adapters and GPUs show only once their drivers run, and the rest of the plan depends on them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use connection::Connection;
use nodeset::NodeName;
use plan::derived::{gpus::awaits_gpu_driver, rdma::ofed};
use protocol::{
    Facts,
    wire::{Exec, Survey},
};
use spec::Node;

use crate::Task;

/// An optical cable can take this long to train.
const LINK_PATIENCE: Duration = Duration::from_secs(60);

/// `loaded` are the nodes that have just loaded their RDMA modules.
pub fn have_appeared(
    connection: &mut Connection,
    task: &Task,
    before: &HashMap<NodeName, Arc<Facts>>,
    mut loaded: HashSet<NodeName>,
) -> bool {
    let awaits = |node: &&Node| {
        before.get(&node.name).is_some_and(|facts| awaits_gpu_driver(task.cluster, node, facts))
    };
    let with_gpus = task.selection.nodes(task.cluster).filter(awaits);
    // Its first use loads the driver.
    let first_use = Exec::new(["sh", "-c", "nvidia-smi -L || modprobe nvidia"], 120);
    let with_gpus = connection.ask_each(with_gpus.map(|node| (node.name.clone(), first_use.clone())));

    let got_ofed =
        |node: &&Node| before.get(&node.name).is_some_and(|facts| ofed::is_needed(task.cluster, node, facts));
    loaded.extend(task.selection.nodes(task.cluster).filter(got_ofed).map(|node| node.name.clone()));
    let mut changed = connection.ask_each(loaded.into_iter().map(|node| (node, Survey::default())));
    changed.retain(|(node, now)| before.get(node).is_some_and(|old| !old.rdma.has_the_devices_of(&now.rdma)));
    let is_new = |node: &&NodeName| before.get(*node).is_some_and(|old| old.rdma.adapters.is_empty());
    let managers = task.cluster.subnet_managers().map(|node| &node.name);
    let managers = managers.filter(is_new).filter(|node| changed.iter().any(|(other, _)| other == *node));
    await_links(connection, managers.cloned().collect());
    !with_gpus.is_empty() || !changed.is_empty()
}

/// Without a link, a port would not show the master that runs there already.
fn await_links(connection: &mut Connection, mut nodes: Vec<NodeName>) {
    let began = connection.stopwatch();
    while !nodes.is_empty() && began.elapsed() < LINK_PATIENCE {
        connection.progress("waiting for the InfiniBand links");
        let mut now = connection.ask_each(nodes.into_iter().map(|node| (node, Survey::default())));
        now.retain(|(_, facts)| facts.rdma.infiniband_ports().any(|(_, port)| !port.has_link()));
        nodes = now.into_iter().map(|(node, _)| node).collect();
        if !nodes.is_empty() {
            connection.sleep(Duration::from_secs(10));
        }
    }
}
