//! Takes out of a cluster file what needs an adapter that the lab's nodes lack.

use toml_edit::{Array, DocumentMut, Item, TableLike, Value};

use super::node_groups;
use crate::layout::Kind;

const NO_ADAPTER: &str = "a lab's nodes have no InfiniBand adapter";
const SET_UP: [&str; 7] =
    ["driver", "ofed_archive", "routing", "take_over", "gpudirect", "qos", "partitions"];
const MANAGER: &str = "subnet-manager";

/// Returns a line on each thing removed.
pub fn strip(document: &mut DocumentMut, kind: Kind) -> Vec<String> {
    let mut left_out = Vec::new();
    if let Some(table) = document.get_mut("infiniband").and_then(Item::as_table_like_mut) {
        let present = SET_UP.into_iter().filter(|key| table.remove(key).is_some());
        left_out.extend(present.map(|key| format!("infiniband.{key}: {NO_ADAPTER}")));
    }
    let networks = document.get_mut("networks").and_then(Item::as_table_like_mut);
    for (name, network) in networks.into_iter().flat_map(TableLike::iter_mut) {
        left_out.extend(strip_kind(network, kind).map(|why| format!("networks.{}.kind: {why}", name.get())));
    }
    for group in node_groups(document) {
        let names = strings(group.get("names")).join(",");
        let present = ["rdma_ports", "port_modes"].into_iter().filter(|key| group.remove(key).is_some());
        left_out.extend(present.map(|key| format!("{key} of {names}: {NO_ADAPTER}")));
        if drop_role(group) {
            left_out.push(format!("role {MANAGER} of {names}: {NO_ADAPTER}"));
        }
    }
    left_out
}

fn strip_kind(network: &mut Item, lab: Kind) -> Option<&'static str> {
    let table = network.as_table_like_mut()?;
    let (why, keys): (_, &[_]) = match (table.get("kind")?.as_str()?, lab) {
        ("ipoib", _) => (NO_ADAPTER, &["kind", "mode"]),
        ("roce", Kind::Containers) => ("Soft-RoCE needs `lab up --vm`", &["kind", "version"]),
        _ => return None,
    };
    for key in keys {
        table.remove(key);
    }
    // The space before the closing brace belonged to the last entry.
    if let Some(inline) = network.as_inline_table_mut() {
        inline.fmt();
    }
    Some(why)
}

/// A node left without a role becomes a login node, which runs no jobs.
fn drop_role(group: &mut dyn TableLike) -> bool {
    let roles = strings(group.get("roles"));
    let has_it = roles.iter().any(|role| role == MANAGER);
    let Some(value) = group.get_mut("roles").and_then(Item::as_value_mut).filter(|_| has_it) else {
        return false;
    };
    let mut kept: Array = roles.into_iter().filter(|role| role != MANAGER).collect();
    if kept.is_empty() {
        kept.push("login");
    }
    let comment = value.decor().clone();
    *value = kept.into();
    *value.decor_mut() = comment;
    true
}

pub fn strings(item: Option<&Item>) -> Vec<String> {
    match item.and_then(Item::as_value) {
        Some(Value::Array(all)) => all.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        one => one.and_then(Value::as_str).map(str::to_owned).into_iter().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stripped(text: &str, kind: Kind) -> (spec::Cluster, String, Vec<String>) {
        let mut document = text.parse().unwrap();
        let left_out = strip(&mut document, kind);
        (
            spec::Source::new("cluster.toml", document.to_string()).parse().unwrap(),
            document.to_string(),
            left_out,
        )
    }

    #[test]
    fn only_infiniband_leaves_the_gpu_example() {
        let (cluster, text, left_out) = stripped(include_str!("../../../../examples/gpu-ib.toml"), Kind::Vms);
        let names: Vec<_> = left_out.iter().filter_map(|line| line.split(':').next()).collect();
        assert_eq!(
            names[..4],
            ["driver", "routing", "gpudirect", "qos"].map(|key| format!("infiniband.{key}"))
        );
        assert_eq!(names[4..], ["networks.ib.kind", "role subnet-manager of head[1-2]"]);
        assert!(text.contains("\"monitor\"] # first is primary") && !cluster.sets_up_infiniband());
    }

    #[test]
    fn roce_stays_in_virtual_machines() {
        let text =
            "name = 'x'\nnetworks.lan = { subnet = '10.0.0.0/24', kind = 'roce', version = 2 }\nnodes = [
            { names = 'm', roles = 'subnet-manager', addresses.lan = '10.0.0.1' },
            { names = 'n', roles = ['controller', 'compute'], addresses.lan = '10.0.0.2' }]";
        for (kind, is_rdma) in [(Kind::Vms, true), (Kind::Containers, false)] {
            let (cluster, ..) = stripped(text, kind);
            assert_eq!((cluster.networks[0].kind.is_rdma(), cluster.nodes[0].roles.login), (is_rdma, true));
        }
    }
}
