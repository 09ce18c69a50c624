//! The mode that the file declares for each port of a ConnectX card.

use protocol::{
    Facts,
    hca::{Card, CardPort},
    rdma::PortMode,
};
use spec::{CardModes, Node};

/// A name stands for the ports of its own function, and with two different modes for the whole card.
pub(crate) fn entry<'n>(node: &'n Node, card: &Card, port: &CardPort) -> Option<&'n CardModes> {
    let entries = || node.adapters.modes.iter();
    let names =
        |entry: &CardModes, port: &CardPort| entry.adapter.as_ref().is_none_or(|name| port.is_called(name));
    let spans_it = |entry: &&CardModes| {
        entry.modes[0] != entry.modes[1] && card.ports.iter().any(|port| names(entry, port))
    };
    entries().find(|entry| names(entry, port)).or_else(|| entries().find(spans_it))
}

pub fn declared(node: &Node, card: &Card, port: &CardPort) -> Option<PortMode> {
    entry(node, card, port)?.modes.get(usize::from(port.number).checked_sub(1)?).copied()
}

/// Only the node itself can tell how many ports a ConnectX-3 without its driver has.
pub(crate) fn cards(facts: &Facts) -> impl Iterator<Item = Card> {
    Card::all(&facts.rdma).into_iter().filter(Card::is_physical).map(|mut card| {
        if card.ports.is_empty() {
            card.ports = [1, 2]
                .map(|number| CardPort { number, address: card.address.clone(), ..CardPort::default() })
                .into();
        }
        card
    })
}
