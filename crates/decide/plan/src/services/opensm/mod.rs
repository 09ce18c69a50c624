//! OpenSM, on each InfiniBand port of the nodes with the role `subnet-manager`.

mod partitions;
mod qos;

use std::collections::BTreeSet;

use askama::Template;
use platform::Software;
use protocol::{Bytes, Facts, Permissions, Topic, Wanted};
use spec::{Cluster, Node};

use crate::{
    NodePlan, Site, Stage,
    context::Context,
    node_plan::Daemon,
    template::{managed, managed_script, render},
};

const UNIT: &str = "beowright-opensm.service";
/// With the argument `ready`, it waits for the managers and prints the routing engine in use.
pub const SCRIPT: &str = "/etc/beowright/opensm";
/// The distribution's unit and OFED's. Each would start a second manager on the same port.
const OTHER_UNITS: [&str; 2] = ["opensm", "opensmd"];
const PARTITIONS: &str = "/etc/opensm/partitions.conf";
const POLICY: &str = "/etc/opensm/qos-policy.conf";
pub const HIGHEST_PRIORITY: u8 = 15;

/// Those that list all nodes, and are the same on every manager.
pub(crate) struct Files {
    partitions: Bytes,
    policy: Option<Bytes>,
}

impl Files {
    pub fn new(cluster: &Cluster, site: &Site) -> Option<Self> {
        cluster.subnet_managers().next()?;
        Some(Self {
            partitions: managed(&partitions::render(cluster, site)).into(),
            policy: qos::policy(cluster, site).map(|text| managed(&text).into()),
        })
    }
}

pub fn is_manager(unit: &str) -> bool {
    unit == UNIT || OTHER_UNITS.contains(&unit)
}

pub fn is_claimed(facts: &Facts) -> bool {
    Topic::SubnetManager.is_claimed(facts)
}

/// The highest is kept for taking over, so that it can also be done by hand.
fn priority(cluster: &Cluster, node: &Node) -> u8 {
    let rank = cluster.subnet_managers().take_while(|other| other.name != node.name).take(14).count() as u8;
    (HIGHEST_PRIORITY - u8::from(!cluster.infiniband.take_over) - rank).max(1)
}

/// `ftree` refuses a tree that has lost a cable. `updn` then still avoids credit loops, and `minhop` routes anything.
fn engines(cluster: &Cluster) -> Vec<&str> {
    let mut engines: Vec<_> = cluster.infiniband.routing.iter().map(String::as_str).collect();
    let fallbacks: &[_] = if engines.contains(&"ftree") { &["updn", "minhop"] } else { &["minhop"] };
    for fallback in fallbacks {
        if !engines.contains(fallback) {
            engines.push(fallback);
        }
    }
    engines
}

fn conf(at: &Context) -> String {
    render(Settings {
        priority: priority(at.cluster, at.node),
        engines: engines(at.cluster),
        lanes: qos::lanes(at.cluster),
    })
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context, files: Option<&Files>) {
    let Some(files) = files.filter(|_| at.node.roles.subnet_manager) else { return };
    plan.install(at.platform, &[Software::OpenSm]).held_units.extend(OTHER_UNITS.map(str::to_owned));
    plan.section(Stage::SubnetManagers, Topic::SubnetManager, |plan| {
        plan.file("/etc/opensm/opensm.conf", managed(&conf(at))).restarts(&[UNIT]);
        plan.file(PARTITIONS, files.partitions.clone()).restarts(&[UNIT]);
        if let Some(policy) = &files.policy {
            plan.file(POLICY, policy.clone()).restarts(&[UNIT]);
        }
        let script = managed_script(&render(Script { ports: &at.node.adapters.ports }));
        plan.file_as(SCRIPT, script, Permissions::of("root", 0o755)).restarts(&[UNIT]);
        for unit in OTHER_UNITS {
            plan.service(&Daemon::named(unit), Wanted::Off);
        }
        plan.own_unit(UNIT, &render(Unit {}));
    });
}

/// The port GUIDs of these nodes, as last seen.
fn guids(site: &Site, nodes: &BTreeSet<usize>) -> Vec<String> {
    let guids = nodes.iter().flat_map(|&position| &site.members()[position].adapters.port_guids);
    guids.map(|guid| format!("{guid:#018x}")).collect()
}

#[derive(Template)]
#[template(path = "etc/opensm/opensm.conf", escape = "none")]
struct Settings<'a> {
    priority: u8,
    engines: Vec<&'a str>,
    lanes: Option<qos::Lanes>,
}

#[derive(Template)]
#[template(path = "etc/beowright/opensm", escape = "none")]
struct Script<'a> {
    ports: &'a [protocol::rdma::PortName],
}

#[derive(Template)]
#[template(path = "etc/systemd/system/beowright-opensm.service", escape = "none")]
struct Unit {}
