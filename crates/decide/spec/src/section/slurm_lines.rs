//! Whole lines of Slurm's files: a node group's `gres`, and `lines` in `[slurm]`.

use slurm::{Dialect, options::Section};

use super::{
    groups::is_all,
    nodes::Nodes,
    options::{self, Written},
};
use crate::{
    SlurmLine,
    fault::{Fault, Faults, gather},
    field::{Field, Table},
};

/// Words that open a line of `slurm.conf` for which the cluster file has no table.
const HEADS: [&str; 3] = ["NodeSet", "DownNodes", "PowerAction"];
const NAMING_NODES: [&str; 2] = ["DownNodes", "Nodes"];

pub fn gres(group: &Table) -> Result<Option<Vec<SlurmLine>>, Faults> {
    let tables = group.optional("gres", tables)?;
    tables.map(|tables| gather(tables.iter().map(gres_line))).transpose()
}

fn tables<'a>(field: &Field<'a>) -> Result<Vec<Table<'a>>, Fault> {
    let help = "write one table for each line, as in [{ Key = \"value\", Other = 2 }]";
    field.tables().map_err(|fault| Fault { help: help.to_owned(), ..fault })
}

fn gres_line(table: &Table) -> Result<SlurmLine, Faults> {
    let mut line = options::read_fields(&Vec::from_iter(table.fields()), Section::Gres, |_| Ok(true))?;
    line.sort_by_key(|word| word.key != "Name");
    match &line[..] {
        [first, ..] if first.key == "Name" => Ok(line),
        [only] if only.key == "AutoDetect" => Ok(line),
        _ => {
            let help = "add one, as in Name = \"gpu\"; only AutoDetect may stand alone";
            Err(Fault::new(&table.span, "this line of gres.conf has no `Name`", help).into())
        }
    }
}

pub fn of_slurm_conf(slurm: &Table, nodes: &Nodes) -> Result<Vec<SlurmLine>, Faults> {
    let tables = slurm.optional("lines", tables)?.unwrap_or_default();
    gather(tables.iter().map(|table| line(table, nodes)))
}

fn line(table: &Table, nodes: &Nodes) -> Result<SlurmLine, Faults> {
    let is_head = |field: &Field| HEADS.iter().any(|head| head.eq_ignore_ascii_case(field.key.value));
    let (head, rest): (Vec<_>, Vec<_>) = table.fields().partition(is_head);
    let section = match &head[..] {
        [only] => Dialect::Slurm.section_after(only.key.value),
        _ => None,
    };
    let section = section.ok_or_else(|| {
        let message = format!("a line needs exactly one of {}", HEADS.join(", "));
        Fault::new(&table.span, message, "an option with a line of its own goes under [slurm.options]")
    })?;
    let mut members = None;
    let mut passes = |option: &Written| {
        if NAMING_NODES.contains(&option.name) && nodeset::is_compound(&option.value) {
            members = Some(compute_nodes(option, nodes)?);
        } else if NAMING_NODES.contains(&option.name) && !is_all(&option.value) {
            compute_nodes(option, nodes)?;
        }
        Ok(true)
    };
    let head = options::read_fields(&head, Section::Global, &mut passes)?;
    let mut line = [head, options::read_fields(&rest, section, &mut passes)?].concat();
    let word = line.iter_mut().find(|word| NAMING_NODES.contains(&word.key.as_str()));
    if let Some((word, members)) = word.zip(members) {
        word.value = members;
    }
    Ok(line)
}

/// As a range. slurmctld may not start with a name that no `NodeName` line has.
fn compute_nodes(option: &Written, nodes: &Nodes) -> Result<String, Fault> {
    let members: Vec<_> = nodes.set_of(&[option.text()], &option.value_span)?;
    let members = members.iter().map(|&index| &nodes.all[index]);
    if let Some(node) = members.clone().find(|node| !node.roles.compute) {
        let message = format!("`{}` is not a compute node", node.name);
        return Err(Fault::new(&option.value_span, message, "take it out of this line"));
    }
    Ok(nodeset::fold(members.map(|node| &node.name)))
}
