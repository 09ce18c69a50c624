//! Leases for a network's guests, from a dnsmasq of our own that answers on one interface and serves no names.

use platform::Software;
use protocol::Topic;
use spec::Dhcp;

use super::managed;
use crate::{NodePlan, Stage, blueprint::Context};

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
        let (name, leases) = (&network.name, at.platform.paths.dnsmasq_leases);
        // An option without a value is not sent. Left out, each would name this node.
        let router: String = network.gateway.iter().map(|gateway| format!(",{}", gateway.address)).collect();
        let dns: String = network.dns.iter().map(|server| format!(",{server}")).collect();
        let mtu: String = network.mtu.iter().map(|mtu| format!("dhcp-option=option:mtu,{mtu}\n")).collect();
        let settings = format!(
            "port=0\ninterface={interface}\nexcept-interface=lo\nbind-dynamic\n\
             dhcp-range={first},{last},{},12h\ndhcp-lease-max={}\ndhcp-leasefile={leases}/beowright-{name}.leases\n\
             dhcp-option=option:router{router}\ndhcp-option=option:dns-server{dns}\n{mtu}",
            network.subnet.netmask(),
            u64::from(last.to_bits() - first.to_bits()) + 1,
        );
        let (path, unit) =
            (format!("/etc/beowright/dhcp-{name}.conf"), format!("beowright-dhcp-{name}.service"));
        plan.section(Stage::Files, topic, |plan| {
            plan.file(&path, managed(&settings)).restarts(&[&unit]);
            // It forks only once it has its port, so a start that succeeds means something.
            let service = format!(
                "[Unit]\nDescription=DHCP on the network {name}\nWants=network-online.target\nAfter=network-online.target\n\n\
                 [Service]\nType=forking\nPIDFile=/run/{unit}.pid\n\
                 ExecStart=/usr/sbin/dnsmasq --conf-file={path} --pid-file=/run/{unit}.pid\n\
                 Restart=on-failure\nRestartSec=5\n\n[Install]\nWantedBy=multi-user.target\n"
            );
            plan.own_unit(&unit, &service);
        });
    }
}
