//! Declared port modes that name no card, or that are not in force yet.

use std::collections::HashMap;

use protocol::{
    Facts,
    hca::{ModeStore, PortSetting},
    rdma::PortMode,
};
use spec::{Cluster, Node};

use super::{Known, Notes};
use crate::derived::port_modes::{cards, declared};

/// The ports that run in another mode than the declared one, each with that.
pub fn in_another_mode(node: &Node, facts: &Facts) -> Vec<(String, PortMode)> {
    let mut found = Vec::new();
    for card in cards(facts).filter(|card| card.mode_store != ModeStore::Fixed) {
        for port in &card.ports {
            let other = declared(node, &card, port)
                .filter(|&mode| mode != PortMode::Vpi && port.mode.is_some_and(|now| now != mode));
            found.extend(other.map(|mode| (PortSetting::port_name(&card.address, port.number), mode)));
        }
    }
    found
}

pub fn check(cluster: &Cluster, known: &Known, notes: &mut Notes) {
    let (mut unknown, mut waiting) = (Vec::new(), Vec::new());
    let known: HashMap<_, _> = known.iter().copied().collect();
    for node in cluster.nodes.iter().filter(|node| !node.adapters.modes.is_empty()) {
        let Some((&name, facts)) = known.get_key_value(&node.name) else { continue };
        let ports: Vec<_> = cards(facts).flat_map(|card| card.ports).collect();
        for entry in &node.adapters.modes {
            match &entry.adapter {
                Some(card) if !ports.iter().any(|port| port.is_called(card)) => {
                    unknown
                        .push((name, format!("`port_modes` names {card}, which is no ConnectX card there")));
                }
                None if ports.is_empty() => {
                    unknown.push((name, "it has no ConnectX card for `port_modes`".to_owned()))
                }
                _ => {}
            }
        }
        for (port, mode) in in_another_mode(node, facts) {
            waiting.push((
                name,
                format!(
                    "{port} runs as {mode} only after `apply` and a reboot; `beowright node reboot` does that"
                ),
            ));
        }
    }
    notes.warn(unknown.into_iter().chain(waiting));
}
