//! `[backup]`.

use super::nodes::Nodes;
use crate::{
    Backup,
    fault::Fault,
    field::{Field, Table},
    values::size,
};

const USUAL_HOLDERS: usize = 2;
/// The controller sends to all of them after each save of its queue.
const MOST_HOLDERS: usize = 8;
const USUAL_BYTES: u64 = 10 << 30;

pub fn read(root: &Table, nodes: &Nodes) -> Result<Backup, Fault> {
    let usual = Backup { holders: usual_holders(nodes), max_bytes: USUAL_BYTES };
    let Some(table) = root.optional("backup", Field::table)? else { return Ok(usual) };
    let holders = table.optional("nodes", |field| holders(field, nodes))?.unwrap_or(usual.holders);
    let max_bytes = table.optional("max_size", |field| size(field, 1..=1 << 24))?.unwrap_or(usual.max_bytes);
    let is_on = table.optional("automatic", Field::flag)? != Some(false);
    Ok(Backup { holders: if is_on { holders } else { Vec::new() }, max_bytes })
}

/// The standby, then nodes whose jobs no copy can disturb, then the first in the file.
fn usual_holders(nodes: &Nodes) -> Vec<usize> {
    let mut others: Vec<_> = (0..nodes.all.len()).filter(|&position| position != nodes.controller).collect();
    others
        .sort_by_key(|&position| (!nodes.all[position].roles.controller, nodes.all[position].roles.compute));
    others.truncate(USUAL_HOLDERS);
    others
}

/// A set may have the controller in it, so that it need not change when that role moves.
fn holders(field: &Field, nodes: &Nodes) -> Result<Vec<usize>, Fault> {
    let mut holders: Vec<usize> = nodes.set(field)?;
    holders.retain(|&position| position != nodes.controller);
    let (message, help) = match holders.len() {
        0 => (
            "a copy on the controller is lost with it".to_owned(),
            "name another node, or write automatic = false".to_owned(),
        ),
        1..=MOST_HOLDERS => return Ok(holders),
        count => (format!("{count} nodes would hold copies"), format!("name at most {MOST_HOLDERS}")),
    };
    Err(Fault::new(&field.span(), message, help))
}
