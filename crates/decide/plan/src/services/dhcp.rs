//! Leases for a network's guests, from a dnsmasq of our own that answers on one interface and serves no names.

use std::net::Ipv4Addr;

use askama::Template;
use platform::Software;
use protocol::Topic;
use spec::{Dhcp, Network};

use crate::{
    NodePlan, Stage,
    context::Context,
    template::{managed, render},
};

pub fn plan(plan: &mut NodePlan, at: &Context) {
    for port in at.cluster.ports(at.node) {
        let (network, topic) = (port.network, Topic::Routing(port.network.name.clone()));
        let Some(interface) = port.interface else {
            plan.spare(topic);
            plan.spare_packages(at.platform, &[Software::Dnsmasq]);
            continue;
        };
        let Some(Dhcp { first, last, .. }) = network.dhcp.filter(|dhcp| dhcp.server == at.position) else {
            continue;
        };
        plan.install(at.platform, &[Software::Dnsmasq]);
        let name = &network.name;
        let settings = render(Settings {
            network,
            interface,
            first,
            last,
            count: u64::from(last.to_bits() - first.to_bits()) + 1,
            leases: at.platform.paths.dnsmasq_leases,
        });
        let (path, unit) =
            (format!("/etc/beowright/dhcp-{name}.conf"), format!("beowright-dhcp-{name}.service"));
        plan.section(Stage::Files, topic, |plan| {
            plan.file(&path, managed(&settings)).restarts(&[&unit]);
            plan.own_unit(&unit, &render(Unit { name, unit: &unit, settings: &path }));
        });
    }
}

#[derive(Template)]
#[template(path = "etc/beowright/dhcp-NETWORK.conf", escape = "none")]
struct Settings<'a> {
    network: &'a Network,
    interface: &'a str,
    first: Ipv4Addr,
    last: Ipv4Addr,
    count: u64,
    leases: &'a str,
}

#[derive(Template)]
#[template(path = "etc/systemd/system/beowright-dhcp-NETWORK.service", escape = "none")]
struct Unit<'a> {
    name: &'a str,
    unit: &'a str,
    settings: &'a str,
}
