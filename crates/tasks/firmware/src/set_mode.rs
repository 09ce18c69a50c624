//! `hca set-mode`. It writes the next boot's mode, and restarts nothing.

use connection::{Access, Error, NodeChange, NodeFailure, Plan, folded_lines};
use nodeset::NodeName;
use plan::derived::port_modes::declared;
use platform::Software;
use protocol::{
    Problem, ResourceId, Subject, Warnings,
    hca::{Card, CardPort, Cards, Depth, ModeChange, ModeStore, PortSetting, SetModes},
    rdma::PortMode,
};
use serde::Serialize;

use super::{Scope, hosts::Hosts, no_card};

pub struct ModeOptions {
    pub mode: PortMode,
    /// A PCI address, an RDMA device or an interface.
    pub device: Option<String>,
    pub port: Option<u8>,
}

#[derive(Debug, Default, Serialize)]
pub struct ModesSet {
    pub changes: Vec<NodeChange>,
    /// Nodes with a chosen port that does not run in the mode yet.
    pub restart: Vec<NodeName>,
    pub failures: Vec<NodeFailure>,
    pub warnings: Warnings,
}

impl ModeOptions {
    /// With a port, a device stands for its whole card.
    fn ports<'c>(&self, cards: &'c Cards) -> Vec<(&'c Card, &'c CardPort)> {
        let is_named = |port: &CardPort| self.device.as_ref().is_none_or(|name| port.is_called(name));
        let is_chosen = |(card, port): &(&Card, &CardPort)| match self.port {
            Some(number) => port.number == number && card.ports.iter().any(is_named),
            None => is_named(port),
        };
        cards
            .physical()
            .flat_map(|card| card.ports.iter().map(move |port| (card, port)))
            .filter(is_chosen)
            .collect()
    }
}

pub fn set_mode(scope: Scope, options: &ModeOptions, access: &Access) -> Result<ModesSet, Error> {
    scope.need_root()?;
    let hosts = Hosts::open(scope, access, false)?;
    let (found, failures) = hosts.cards(Depth::Settings);
    if found.is_empty() {
        return Err(Error::Nodes { failures, unreachable: Vec::new() });
    }
    let mut plan = Plan { failures, ..Plan::default() };
    let calls = decide(&hosts, &found, options, &mut plan)?;
    if !plan.changes.is_empty() {
        access.console.confirm(&plan)?;
    }

    let mut set = ModesSet { failures: plan.failures, warnings: plan.warnings, ..ModesSet::default() };
    for (node, answer) in hosts.call_each(calls) {
        let (made, failure) = answer.unwrap_or_else(|fault| (Vec::new(), Some(fault.into())));
        set.changes
            .extend(made.iter().map(|change| NodeChange { node: node.clone(), change: change.describe() }));
        set.failures.extend(failure.map(|why| NodeFailure::new(&node, Subject::PortMode, why)));
    }
    for (node, cards) in &found {
        let differs = |(card, port): &(&Card, &CardPort)| {
            let is_new = set.changes.iter().any(|made| {
                made.node == *node
                    && made.change.resource == ResourceId::PortMode(port.number, card.address.clone())
            });
            let runs_so = port.mode == Some(options.mode) || options.mode == PortMode::Vpi && !is_new;
            !runs_so && (is_new || port.next_mode == Some(options.mode))
        };
        if options.ports(cards).iter().any(differs) {
            set.restart.push(node.clone());
        }
    }
    Ok(set)
}

/// One refusal keeps all nodes as they are.
fn decide(
    hosts: &Hosts,
    found: &[(NodeName, Cards)],
    options: &ModeOptions,
    plan: &mut Plan,
) -> Result<Vec<(NodeName, SetModes)>, Error> {
    let (mut calls, mut warnings, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
    if found.iter().all(|(_, cards)| cards.physical().next().is_none()) {
        return Err(no_card(found));
    }
    for (node, cards) in found {
        let (ports, ssh_addresses) = (options.ports(cards), hosts.ssh_addresses(node));
        let mut refuse = |why: Problem| refusals.push(NodeFailure::new(node, Subject::Node, why));
        if cards.burn.as_ref().is_some_and(|state| state.is_running) {
            refuse(Problem::new("firmware is being burnt there", "wait until it has ended"));
            continue;
        }
        if cards.physical().any(|card| card.mode_store == ModeStore::Unknown) {
            refuse(Problem::new(
                "mstconfig is not installed",
                format!("install the package {}", Software::Mstflint.in_advice()),
            ));
            continue;
        }
        if ports.is_empty() {
            warnings.push((node.clone(), "it has no such port".to_owned()));
        }
        let has_a_choice = ports.iter().any(|(card, _)| card.mode_store != ModeStore::Fixed);
        let mut changes = Vec::new();
        for (card, port) in ports {
            match card.mode_change(port, Some(options.mode), &ssh_addresses) {
                Ok(change) => changes.extend(change),
                Err(refusal) if card.mode_store == ModeStore::Fixed && has_a_choice => {
                    warnings.push((node.clone(), refusal.cause))
                }
                Err(refusal) => refuse(refusal),
            }
            let declared = hosts.declared(node).and_then(|(_, node)| declared(node, card, port));
            if let Some(mode) = declared.filter(|&mode| mode != options.mode) {
                warnings.push((
                    node.clone(),
                    format!("the cluster file declares {mode}, which the next apply sets again"),
                ));
            }
        }
        plan.add_changes(node, &changes.iter().map(ModeChange::describe).collect::<Vec<_>>());
        let setting = |ModeChange { address, port, ssh_addresses, .. }| PortSetting {
            address,
            port,
            mode: options.mode,
            only_if_it_can: false,
            ssh_addresses,
        };
        calls.extend(
            (!changes.is_empty())
                .then(|| (node.clone(), SetModes(changes.into_iter().map(setting).collect()))),
        );
    }
    if !refusals.is_empty() {
        refusals.dedup();
        return Err(Error::Nodes {
            failures: [plan.failures.clone(), refusals].concat(),
            unreachable: Vec::new(),
        });
    }
    if found.iter().all(|(_, cards)| options.ports(cards).is_empty()) {
        return Err(Error::Usage(Problem::new(
            "no card has such a port",
            "`beowright hca list` shows the devices and ports",
        )));
    }
    warnings.dedup();
    plan.warnings.extend(folded_lines(&warnings));
    Ok(calls)
}
