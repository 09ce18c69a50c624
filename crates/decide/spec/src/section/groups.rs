//! Gathers what `@` can name: the roles, the `group`s of `[[nodes]]`, and the partitions.

use std::collections::{HashMap, HashSet};

use nodeset::Operand;

use crate::{
    Node, Roles,
    fault::{Fault, Faults, gather},
    field::{Field, Table, Text},
    groups::{GroupKind, Groups, terms},
    layout::ROLES,
    ranges::Budget,
    values::Word,
};

/// That of a file without partitions.
pub const IMPLIED_PARTITION: &str = "main";

const NAME: Word = Word { what: "a group's name", punctuation: "-_.", max_length: 63 };
const MAX_PARTITION_MEMBERS: usize = 1_000_000;
const MAX_GROUP_MEMBERS: usize = 1_000_000;
const MAX_DEPTH: usize = 100;

/// `blocks` are the `[[nodes]]` tables, each with the count of its nodes.
pub fn read(root: &Table, nodes: &[Node], blocks: &[(&Table, usize)]) -> Result<Groups, Faults> {
    let mut groups = Groups::new(nodes);
    for (at, role) in ROLES.into_iter().enumerate() {
        groups.add(GroupKind::Role, role, (0..nodes.len()).filter(|&index| flags(nodes[index].roles)[at]));
    }
    let (mut first, mut budget) = (0, Budget::new("nodes over all groups", MAX_GROUP_MEMBERS));
    gather(blocks.iter().map(|&(block, count)| {
        let members = first..first + count;
        first += count;
        let mut seen = HashSet::new();
        for name in block.optional("group", Field::texts)?.unwrap_or_default() {
            budget.spend(count, &name.span)?;
            if seen.insert(group_name(&name)?) {
                groups.add(GroupKind::Group, name.value, members.clone());
            }
        }
        Ok::<_, Fault>(())
    }))?;

    let fields = root.optional("slurm", |slurm| slurm.table()?.fields_of("partitions"))?.unwrap_or_default();
    let compute: Vec<_> = (0..nodes.len()).filter(|&index| nodes[index].roles.compute).collect();
    if fields.is_empty() {
        groups.add(GroupKind::Partition, IMPLIED_PARTITION, compute.iter().copied());
    }
    let mut partitions = Partitions {
        nodes,
        compute,
        fields: fields.iter().map(|field| (field.key.value, field)).collect(),
        groups,
        budget: Budget::new("nodes over all partitions", MAX_PARTITION_MEMBERS),
    };
    fields.iter().try_for_each(|field| partitions.settle(field, &mut Vec::new()))?;
    Ok(partitions.groups)
}

/// In the order of `ROLES`.
pub fn flags(roles: Roles) -> [bool; ROLES.len()] {
    let Roles { controller, compute, login, subnet_manager, monitor } = roles;
    [controller, compute, login, subnet_manager, monitor]
}

fn group_name(name: &Text) -> Result<String, Fault> {
    if name.value.starts_with('@') {
        return Err(name.malformed("a group gets its name without the `@`", "the `@` goes where it is used"));
    }
    NAME.check(name)
}

/// Slurm's word for every node.
pub fn is_all(nodes: &str) -> bool {
    nodes.eq_ignore_ascii_case("all")
}

struct Partitions<'a> {
    nodes: &'a [Node],
    compute: Vec<usize>,
    fields: HashMap<&'a str, &'a Field<'a>>,
    groups: Groups,
    budget: Budget,
}

impl<'a> Partitions<'a> {
    /// Adds the partition, after those that it names. `waiting` holds the ones that led here.
    fn settle(&mut self, partition: &Field<'a>, waiting: &mut Vec<&'a str>) -> Result<(), Fault> {
        let name = partition.key.value;
        if self.groups.get(GroupKind::Partition, name).is_some() {
            return Ok(());
        }
        let table = partition.table()?;
        let written = table.located("nodes", Field::texts)?;
        let members = match written.filter(|(texts, _)| !matches!(&texts[..], [only] if is_all(only.value))) {
            None => {
                self.budget.spend(self.compute.len(), &table.span)?;
                self.compute.clone()
            }
            Some((texts, span)) => {
                waiting.push(name);
                texts.iter().try_for_each(|text| self.settle_named(text, waiting))?;
                waiting.pop();
                let members = self.groups.resolve(&texts, &span, &mut self.budget)?;
                if let Some(&index) = members.iter().find(|&&index| !self.nodes[index].roles.compute) {
                    let message = format!("`{}` is not a compute node", self.nodes[index].name);
                    let help = "add `compute` to its roles, or take it out of the partition";
                    return Err(Fault::new(&span, message, help));
                }
                refuse_repeats(&texts)?;
                members
            }
        };
        self.groups.add(GroupKind::Partition, name, members);
        Ok(())
    }

    fn settle_named(&mut self, text: &Text<'a>, waiting: &mut Vec<&'a str>) -> Result<(), Fault> {
        for term in terms(text)? {
            let Operand::Group(written) = term.operand else { continue };
            let (kind @ (None | Some(GroupKind::Partition)), name) = GroupKind::split(written) else {
                continue;
            };
            let Some(&field) = self.fields.get(name) else { continue };
            let span = text.span_at(term.offset);
            match waiting.iter().position(|other| *other == name).map(|at| &waiting[at..]) {
                // A partition may be made of the role or the group whose name it has.
                Some([_]) if kind.is_none() && self.groups.has(name) => {}
                Some([_]) => {
                    let help = format!("list its nodes here, or write group = \"{name}\" in their [[nodes]]");
                    return Err(Fault::new(&span, format!("the partition `{name}` names itself"), help));
                }
                Some(circle) => {
                    let message =
                        format!("the partitions name each other in a circle: {}, {name}", circle.join(", "));
                    return Err(Fault::new(&span, message, "list the nodes of one of them"));
                }
                None if waiting.len() >= MAX_DEPTH => {
                    let message = format!("partitions name each other more than {MAX_DEPTH} deep, the limit");
                    return Err(Fault::new(&span, message, "list this one's nodes"));
                }
                None => self.settle(field, waiting)?,
            }
        }
        Ok(())
    }
}

/// In a plain list, a name that comes twice is likely a slip for another. Groups may overlap.
fn refuse_repeats(texts: &[Text]) -> Result<(), Fault> {
    let mut seen = HashSet::new();
    for text in texts.iter().filter(|text| !nodeset::is_compound(text.value)) {
        for name in nodeset::expand(text.value).unwrap_or_default() {
            if let Some(name) = seen.replace(name) {
                return Err(Fault::new(&text.span, format!("`{name}` is listed twice"), "list it once"));
            }
        }
    }
    Ok(())
}
