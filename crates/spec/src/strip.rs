//! Edits what is not supported yet out of a file whose other parts have been checked.

use toml_edit::{Array, DocumentMut, Item, Table, Value};

use crate::{
    layout::{INFINIBAND, ROOT},
    unsupported,
};

/// Returns a line on each thing removed.
pub fn strip(document: &mut DocumentMut) -> Vec<String> {
    let mut removed = Vec::new();
    if let Some(table) = document.get_mut("infiniband").and_then(Item::as_table_like_mut) {
        let present = unsupported::keys(&INFINIBAND).filter(|(name, _)| table.remove(name).is_some());
        removed.extend(present.map(|(name, feature)| format!("infiniband.{name}: {}", feature.purpose)));
    }
    for (name, feature) in unsupported::keys(&ROOT) {
        if document.remove(name).is_some() {
            removed.push(format!("{name}: {}", feature.purpose));
        }
    }
    if let Some(networks) = document.get_mut("networks").and_then(Item::as_table_like_mut) {
        networks.iter_mut().for_each(|(name, network)| strip_kind(name.get(), network, &mut removed));
    }
    if let Some((mut key, nodes)) = document.get_key_value_mut("nodes").filter(|(_, nodes)| nodes.is_array())
    {
        key.fmt();
        *nodes = std::mem::take(nodes).into_array_of_tables().map_or_else(|same| same, Item::ArrayOfTables);
    }
    if let Some(groups) = document.get_mut("nodes").and_then(Item::as_array_of_tables_mut) {
        groups.iter_mut().for_each(|group| strip_roles(group, &mut removed));
    }
    removed
}

fn strip_kind(name: &str, network: &mut Item, removed: &mut Vec<String>) {
    let Some(table) = network.as_table_like_mut() else { return };
    let Some(feature) = table.get("kind").and_then(Item::as_str).and_then(unsupported::network_kind) else {
        return;
    };
    table.remove("kind");
    removed.push(format!("networks.{name}.kind: {}", feature.purpose));
    // The space before the closing brace belonged to the last entry.
    if let Some(inline) = network.as_inline_table_mut() {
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

fn strings(item: Option<&Item>) -> Vec<String> {
    match item.and_then(Item::as_value) {
        Some(Value::Array(all)) => all.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        one => one.and_then(Value::as_str).map(str::to_owned).into_iter().collect(),
    }
}
