//! Quality of service. OpenSM's options fill the ports' tables, and its policy answers queries for paths.

use std::collections::BTreeSet;

use askama::Template;
use spec::{Cluster, QosLevel};

use super::guids;
use crate::{Site, template::render};

const GUIDS_PER_LINE: usize = 4;

pub struct Lanes {
    /// By service level.
    pub of_level: [usize; 16],
    /// By lane.
    pub weights: Vec<u8>,
}

/// Lanes are given out from 1 on, since many ports have only four. All other levels share lane 0.
pub fn lanes(cluster: &Cluster) -> Option<Lanes> {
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
    Some(Lanes { of_level: lanes, weights })
}

pub fn policy(cluster: &Cluster, site: &Site) -> Option<String> {
    let classes = &cluster.infiniband.qos;
    classes.first()?;
    Some(render(Policy { classes: classes.iter().map(|class| Class::new(cluster, site, class)).collect() }))
}

struct Class<'a> {
    level: &'a QosLevel,
    guid_lines: Vec<String>,
    /// Until a node's ports have been seen, they go by the descriptions that they will most likely get.
    unseen_ports: Vec<String>,
}

impl<'a> Class<'a> {
    fn new(cluster: &Cluster, site: &Site, level: &'a QosLevel) -> Self {
        let none = BTreeSet::new();
        let nodes = level.nodes.as_ref().unwrap_or(&none);
        let unseen =
            nodes.iter().filter(|&&position| site.members()[position].adapters.port_guids.is_empty());
        let descriptions = |&position: &usize| {
            let node = &cluster.nodes[position];
            let description = |adapter: &str, port: u8| format!("{} {adapter}/P{port}", node.name);
            match node.adapters.ports.as_slice() {
                [] => vec![description("mlx5_0", 1)],
                ports => ports.iter().map(|port| description(&port.adapter, port.number)).collect(),
            }
        };
        Self {
            level,
            guid_lines: guids(site, nodes).chunks(GUIDS_PER_LINE).map(|some| some.join(", ")).collect(),
            unseen_ports: unseen.flat_map(descriptions).collect(),
        }
    }
}

#[derive(Template)]
#[template(path = "etc/opensm/qos-policy.conf", escape = "none")]
struct Policy<'a> {
    classes: Vec<Class<'a>>,
}
