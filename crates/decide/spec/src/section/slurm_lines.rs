//! Whole lines of Slurm's files: a node group's `gres`, and `lines` in `[slurm]`.

use slurm::{Dialect, options::Section};

use super::{
    nodes::Nodes,
    options::{self, Written},
};
use crate::{
    SlurmLine,
    fault::{Fault, Faults, gather},
    field::{Field, Table, Text},
    ranges::Budget,
};

/// Words that open a line of `slurm.conf` for which the cluster file has no table.
const HEADS: [&str; 3] = ["NodeSet", "DownNodes", "PowerAction"];
const MAX_NAMED_NODES: usize = 1_000_000;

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
    let mut budget = Budget::new("nodes in `lines`", MAX_NAMED_NODES);
    let tables = slurm.optional("lines", tables)?.unwrap_or_default();
    gather(tables.iter().map(|table| line(table, nodes, &mut budget)))
}

fn line(table: &Table, nodes: &Nodes, budget: &mut Budget) -> Result<SlurmLine, Faults> {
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
    let mut passes = |option: &Written| match option.name {
        "DownNodes" | "Nodes" => check_nodes(option, nodes, budget).map(|()| true),
        _ => Ok(true),
    };
    let head = options::read_fields(&head, Section::Global, &mut passes)?;
    Ok([head, options::read_fields(&rest, section, &mut passes)?].concat())
}

/// slurmctld may not start with a name that no `NodeName` line has.
fn check_nodes(option: &Written, nodes: &Nodes, budget: &mut Budget) -> Result<(), Fault> {
    if option.value.eq_ignore_ascii_case("ALL") {
        return Ok(());
    }
    let span = &option.value_span;
    let wrong = |error: nodeset::Error| Fault::new(span, error.message, "ranges look like gpu[01-04],head");
    budget.spend(nodeset::count(&option.value).map_err(wrong)?, span)?;
    for name in nodeset::expand(&option.value).map_err(wrong)? {
        if !nodes.all[nodes.find(&Text { value: &name, span: span.clone() })?].roles.compute {
            return Err(Fault::new(
                span,
                format!("`{name}` is not a compute node"),
                "take it out of this line",
            ));
        }
    }
    Ok(())
}
