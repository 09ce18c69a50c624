//! `[mpi]`.

use super::{
    networks::{self, Networks},
    nodes::Nodes,
    notes::Notes,
};
use crate::{Node, fault::Fault, field::Table};

/// The index of the network for MPI. Some nodes may be off it, as a point-to-point link joins only two.
pub fn network(root: &Table, networks: &Networks, nodes: &Nodes, notes: &mut Notes) -> Result<usize, Fault> {
    let Some(name) = networks::named_in(root, "mpi")? else { return Ok(networks.main) };
    let index = networks::find(&networks.all, &name)?;
    let is_on_it = |node: &&Node| {
        index == networks.main || node.other_addresses.iter().any(|(other, _)| *other == index)
    };
    let (on, off): (Vec<_>, Vec<_>) = nodes.all.iter().filter(|node| node.roles.compute).partition(is_on_it);
    if on.is_empty() {
        let message = format!("no compute node has an address on {}, the network for MPI", name.quoted());
        return Err(Fault::new(&name.span, message, "add it to their `addresses`, or name another network"));
    }
    if !off.is_empty() {
        let off = nodeset::fold(off.iter().map(|node| &node.name));
        notes.0.push(format!("MPI cannot use {} on {off}, for lack of an address there", name.quoted()));
    }
    Ok(index)
}
