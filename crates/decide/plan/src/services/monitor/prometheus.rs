//! The distribution's Prometheus on each monitor node, and its node exporter on all nodes.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use askama::Template;
use platform::Software;
use protocol::{Topic, Wanted};
use spec::{Cluster, SecretFile};

use super::fingerprint;
use crate::{
    NodePlan, Stage,
    context::Context,
    derived::monitor::PROMETHEUS_CONF,
    node_plan::Daemon,
    template::{managed, render},
};

pub const RULES: &str = include_str!("../../../../../../examples/prometheus/beowright-rules.yml");
const PROMETHEUS: &str = "prometheus";
const EXPORTER: &str = "prometheus-node-exporter";
const EXPORTER_PORT: u16 = 9100;
/// Prometheus's own copy of the token or the password.
const CREDENTIAL: &str = "/run/prometheus-beowright/credential";

pub(super) fn plan(plan: &mut NodePlan, at: &Context) {
    let Some(address) = at.cluster.monitor.prometheus else { return };
    plan.section(Stage::Monitor, Topic::Monitor, |plan| {
        plan.install(at.platform, &[Software::NodeExporter]);
        daemon(
            plan,
            Unit { name: EXPORTER, address: (at.node.address, EXPORTER_PORT).into(), credential: None },
        );
        if !at.node.roles.monitor {
            return;
        }
        plan.file(PROMETHEUS_CONF, managed(&settings(at, address))).restarts(&[PROMETHEUS]);
        plan.file("/etc/prometheus/beowright-rules.yml", managed(RULES)).restarts(&[PROMETHEUS]);
        let monitor = &at.cluster.monitor;
        let credential = monitor.token_file.as_ref().or(monitor.password_file.as_ref());
        let credential = credential.map(|file| (file, fingerprint(at, file)));
        plan.install(at.platform, &[Software::Prometheus]);
        daemon(plan, Unit { name: PROMETHEUS, address, credential });
    });
}

/// Left alone, each would listen on all addresses. `ARGS` in `/etc/default` stays the site's.
fn daemon(plan: &mut NodePlan, unit: Unit) {
    let Unit { name, address, .. } = unit;
    plan.packages().held_units.push(name.to_owned());
    plan.file(format!("/etc/systemd/system/{name}.service.d/beowright.conf"), managed(&render(unit)))
        .restarts(&[name]);
    plan.service(&Daemon { port: Some(address.port()), ..Daemon::new(name, Stage::Monitor) }, Wanted::On);
}

fn settings(at: &Context, own_address: SocketAddr) -> String {
    let monitor = &at.cluster.monitor;
    render(Settings {
        cluster: at.cluster,
        name: at.node.name.as_str(),
        // Rates over five minutes need several samples, however seldom it sweeps.
        seconds: monitor.interval_seconds.map_or(30, |seconds| u64::from(seconds).min(30)),
        serve: reachable(monitor.listen),
        prometheus: reachable(own_address),
        is_local: own_address.ip().is_loopback(),
    })
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

#[derive(Template)]
#[template(path = "etc/systemd/system/PROMETHEUS.service.d/beowright.conf", escape = "none")]
struct Unit<'a> {
    name: &'static str,
    address: SocketAddr,
    /// With its fingerprint.
    credential: Option<(&'a SecretFile, String)>,
}

#[derive(Template)]
#[template(path = "etc/prometheus/prometheus.yml", escape = "none")]
struct Settings<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    seconds: u64,
    serve: SocketAddr,
    prometheus: SocketAddr,
    /// No other machine can reach this Prometheus.
    is_local: bool,
}
