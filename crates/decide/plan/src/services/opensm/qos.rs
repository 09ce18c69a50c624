//! Quality of service. OpenSM's options fill the ports' tables, and its policy answers queries for paths.

use std::collections::BTreeSet;

use spec::{Cluster, QosLevel};

use super::guids;
use crate::Site;

const GUIDS_PER_LINE: usize = 4;

/// Lanes are given out from 1 on, since many ports have only four. All other levels share lane 0.
pub fn options(cluster: &Cluster) -> Option<String> {
    let mut classes: Vec<_> = cluster.infiniband.qos.iter().collect();
    classes.sort_by_key(|class| class.service_level);
    classes.first()?;
    let (mut lanes, mut weights) = ([0; 16], vec![QosLevel::DEFAULT_WEIGHT]);
    for class in classes {
        match class.service_level {
            0 => weights[0] = class.weight,
            level => {
                lanes[usize::from(level)] = weights.len();
                weights.push(class.weight);
            }
        }
    }
    let weights: Vec<_> =
        weights.iter().enumerate().map(|(lane, weight)| format!("{lane}:{weight}")).collect();
    Some(format!(
        "qos TRUE\nqos_max_vls 8\nqos_high_limit 0\nqos_vlarb_high 0:0\nqos_vlarb_low {}\nqos_sl2vl {}\n",
        weights.join(","),
        lanes.map(|lane| lane.to_string()).join(",")
    ))
}

pub fn policy(cluster: &Cluster, site: &Site) -> Option<String> {
    let classes = &cluster.infiniband.qos;
    classes.first()?;
    // The prefix keeps a name apart from OpenSM's `default` and from its keywords.
    let name = |class: &QosLevel| format!("class-{}", class.name);
    let group =
        |class| entry("port-group", &format!("name: {}\n{}", name(class), members(cluster, site, class)));
    let level = |class| entry("qos-level", &format!("name: {}\nsl: {}\n", name(class), class.service_level));
    let rule = |class| {
        entry("qos-match-rule", &format!("source: {0}\ndestination: {0}\nqos-level-name: {0}\n", name(class)))
    };
    let levels =
        entry("qos-level", "name: DEFAULT\nsl: 0\n") + &classes.iter().map(level).collect::<String>();
    Some(
        entry("port-groups", &classes.iter().map(group).collect::<String>())
            + &entry("qos-levels", &levels)
            + &entry("qos-match-rules", &classes.iter().map(rule).collect::<String>()),
    )
}

fn entry(kind: &str, body: &str) -> String {
    let indented: String = body.lines().map(|line| format!("    {line}\n")).collect();
    format!("{kind}\n{indented}end-{kind}\n")
}

fn members(cluster: &Cluster, site: &Site, class: &QosLevel) -> String {
    let Some(nodes) = &class.nodes else { return "node-type: CA\n".to_owned() };
    let by_guid = guids(site, nodes);
    let by_guid = by_guid.chunks(GUIDS_PER_LINE).map(|some| format!("port-guid: {}\n", some.join(", ")));
    by_guid.chain(unseen(cluster, site, nodes)).collect()
}

/// Until a node's ports have been seen, they go by the descriptions that they will most likely get.
fn unseen(cluster: &Cluster, site: &Site, nodes: &BTreeSet<usize>) -> Vec<String> {
    let unseen = nodes.iter().filter(|&&position| site.members()[position].adapters.port_guids.is_empty());
    let lines = |&position: &usize| {
        let node = &cluster.nodes[position];
        // Without the quotes, OpenSM would drop the space.
        let line = |adapter: &str, port: u8| format!("port-name: \"{} {adapter}/P{port}\"\n", node.name);
        match node.adapters.ports.as_slice() {
            [] => line("mlx5_0", 1),
            ports => ports.iter().map(|port| line(&port.adapter, port.number)).collect(),
        }
    };
    unseen.map(lines).collect()
}
