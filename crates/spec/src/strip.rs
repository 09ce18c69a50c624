//! Edits what is not supported yet out of a file whose other parts have been checked.

use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, TableLike, Value};

use crate::{
    layout::{Layout, ROOT, Shape},
    unsupported::{self, Feature},
};

/// Returns a line on each thing removed.
pub fn strip(document: &mut DocumentMut) -> Vec<String> {
    let mut removed = Vec::new();
    if let Some((mut key, nodes)) = document.get_key_value_mut("nodes").filter(|(_, nodes)| nodes.is_array())
    {
        key.fmt();
        *nodes = std::mem::take(nodes).into_array_of_tables().map_or_else(|same| same, Item::ArrayOfTables);
    }
    strip_keys(document.as_table_mut(), &ROOT, "", &mut removed);
    if let Some(groups) = document.get_mut("nodes").and_then(Item::as_array_of_tables_mut) {
        groups.iter_mut().for_each(|group| strip_roles(group, &mut removed));
        if let Some(feature) = unsupported::second_controller() {
            keep_one_controller(groups, feature, &mut removed);
        }
    }
    removed
}

fn strip_keys(table: &mut dyn TableLike, layout: &Layout, path: &str, removed: &mut Vec<String>) {
    for (name, feature) in unsupported::keys(layout) {
        if table.remove(name).is_some() {
            removed.push(format!("{path}{name}: {}", feature.purpose));
        }
    }
    for key in layout.keys {
        let Some(item) = table.get_mut(key.name) else { continue };
        let path = format!("{path}{}.", key.name);
        match (&key.shape, item) {
            (Shape::Groups(inner), Item::ArrayOfTables(groups)) => {
                for group in groups.iter_mut() {
                    let path = format!("{path}{}.", names(group));
                    strip_keys(group, inner, &path, removed);
                }
            }
            (Shape::Table(inner), item) => strip_inner(item, inner, &path, removed),
            (Shape::Named(inner), item) => {
                for (name, item) in item.as_table_like_mut().into_iter().flat_map(|table| table.iter_mut()) {
                    strip_inner(item, inner, &format!("{path}{}.", name.get()), removed);
                }
            }
            _ => {}
        }
    }
}

fn strip_inner(item: &mut Item, layout: &Layout, path: &str, removed: &mut Vec<String>) {
    let Some(table) = item.as_table_like_mut() else { return };
    let entries = table.len();
    strip_keys(table, layout, path, removed);
    let shrunk = table.len() < entries;
    // Written only as `users.alice.account = ...`, the user would vanish with that key.
    if table.is_empty() {
        table.set_dotted(false);
        item.as_table_mut().into_iter().for_each(|table| table.set_implicit(false));
    }
    // The space before the closing brace belonged to the last entry.
    if let Some(inline) = item.as_inline_table_mut().filter(|_| shrunk) {
        inline.fmt();
    }
}

fn strip_roles(group: &mut Table, removed: &mut Vec<String>) {
    for role in strings(group.get("roles")) {
        if let Some(feature) = unsupported::role(&role) {
            removed.push(format!("role {role} of {}: {}", names(group), feature.purpose));
            drop_role(group, &role);
        }
    }
}

fn keep_one_controller(groups: &mut ArrayOfTables, feature: &Feature, removed: &mut Vec<String>) {
    let mut demote = |mut group: Table| {
        removed.push(format!("role controller of {}: {}", names(&group), feature.purpose));
        drop_role(&mut group, "controller");
        group
    };
    let mut found = false;
    for mut group in std::mem::take(groups) {
        if !strings(group.get("roles")).iter().any(|role| role == "controller") {
            groups.push(group);
        } else if std::mem::replace(&mut found, true) {
            groups.push(demote(group));
        } else {
            let standbys = split_after_first(&mut group).map(&mut demote);
            groups.extend([group].into_iter().chain(standbys));
        }
    }
}

/// Leaves the first node in `group`, and returns a like group of the others, if any.
fn split_after_first(group: &mut Table) -> Option<Table> {
    members(group.get("names")).get(1)?;
    let mut others = group.clone();
    follow_previous_table(&mut others);
    others.decor_mut().clear();
    narrow(group, |all| nodeset::fold(all.iter().take(1)));
    narrow(&mut others, |all| nodeset::fold(all.iter().skip(1)));
    Some(others)
}

/// Rewrites each range that pairs up with the names.
fn narrow(group: &mut Table, part: impl Fn(&[String]) -> String) {
    let rewrite = |item: &mut Item| replace(item, part(&members(Some(item))).into());
    for (key, item) in group.iter_mut() {
        match (key.get(), item.as_table_like_mut()) {
            ("addresses", Some(addresses)) => addresses.iter_mut().for_each(|(_, item)| rewrite(item)),
            ("names" | "ssh_host", _) => rewrite(item),
            _ => {}
        }
    }
}

/// A copy would otherwise be printed at its original's place, ahead of that one's sub-tables.
fn follow_previous_table(table: &mut Table) {
    table.set_position(None);
    table.iter_mut().filter_map(|(_, item)| item.as_table_mut()).for_each(follow_previous_table);
}

/// A node left without a role becomes a login node, which runs no jobs.
fn drop_role(group: &mut Table, role: &str) {
    let Some(item) = group.get_mut("roles") else { return };
    let mut kept: Array = strings(Some(item)).into_iter().filter(|other| other != role).collect();
    if kept.is_empty() {
        kept.push("login");
    }
    replace(item, kept.into());
}

/// Keeps the comment after the value.
fn replace(item: &mut Item, mut new: Value) {
    if let Some(old) = item.as_value() {
        *new.decor_mut() = old.decor().clone();
    }
    *item = Item::Value(new);
}

fn names(group: &Table) -> String {
    strings(group.get("names")).join(",")
}

fn members(item: Option<&Item>) -> Vec<String> {
    strings(item).iter().flat_map(|range| nodeset::expand(range).unwrap_or_default()).collect()
}

fn strings(item: Option<&Item>) -> Vec<String> {
    match item.and_then(Item::as_value) {
        Some(Value::Array(all)) => all.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        one => one.and_then(Value::as_str).map(str::to_owned).into_iter().collect(),
    }
}
