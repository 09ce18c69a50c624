//! The modes that the file declares for the ports of ConnectX cards.

use platform::Software;
use protocol::{Resource, hca::PortSetting};

use crate::{
    NodePlan, Stage,
    context::Context,
    derived::port_modes::{cards, declared, entry},
};

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    if at.node.adapters.modes.is_empty() {
        return;
    }
    plan.install(at.platform, &[Software::Mstflint]);
    for card in at.facts().into_iter().flat_map(cards) {
        for port in &card.ports {
            let Some(mode) = declared(at.node, &card, port) else { continue };
            plan.add(Resource::PortMode(PortSetting {
                address: card.address.clone(),
                port: port.number,
                mode,
                only_if_it_can: entry(at.node, &card, port).is_some_and(|entry| entry.adapter.is_none()),
                ssh_addresses: vec![at.node.address.into()],
            }))
            .in_stage(Stage::Drivers);
        }
    }
}
