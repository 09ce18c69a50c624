//! The distribution's Prometheus on each monitor node, and its node exporter on all nodes.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use platform::Software;
use protocol::{Topic, Wanted};
use spec::Cluster;

use super::{fingerprint, managed};
use crate::{NodePlan, Stage, blueprint::Context, node_plan::Daemon};

pub const CONF: &str = "/etc/prometheus/prometheus.yml";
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
        daemon(plan, EXPORTER, (at.node.address, EXPORTER_PORT).into(), "");
        if !at.node.roles.monitor {
            return;
        }
        plan.file(CONF, managed(&settings(at, address))).restarts(&[PROMETHEUS]);
        plan.file("/etc/prometheus/beowright-rules.yml", managed(RULES)).restarts(&[PROMETHEUS]);
        let monitor = &at.cluster.monitor;
        let credential = monitor.token_file.as_ref().or(monitor.password_file.as_ref()).map(|file| {
            format!(
                "RuntimeDirectory=prometheus-beowright\n# {}\n\
                 ExecStartPre=+/usr/bin/install -m 400 -o prometheus {} {CREDENTIAL}\n",
                fingerprint(at, file),
                file.path.display()
            )
        });
        plan.install(at.platform, &[Software::Prometheus]);
        daemon(plan, PROMETHEUS, address, &credential.unwrap_or_default());
    });
}

/// Left alone, each would listen on all addresses. `ARGS` in `/etc/default` stays the site's.
fn daemon(plan: &mut NodePlan, name: &'static str, address: SocketAddr, more: &str) {
    plan.packages().held_units.push(name.to_owned());
    let unit = format!(
        "[Unit]\nWants=network-online.target\nAfter=network-online.target\n\n[Service]\n{more}ExecStart=\n\
         ExecStart=/usr/bin/{name} --web.listen-address={address} $ARGS\nRestart=on-failure\nRestartSec=5\n"
    );
    plan.file(format!("/etc/systemd/system/{name}.service.d/beowright.conf"), managed(&unit))
        .restarts(&[name]);
    plan.service(&Daemon { port: Some(address.port()), ..Daemon::new(name, Stage::Monitor) }, Wanted::On);
}

fn settings(at: &Context, own_address: SocketAddr) -> String {
    let (cluster, monitor) = (at.cluster, &at.cluster.monitor);
    let target = |address: SocketAddr, name: &dyn std::fmt::Display| {
        format!("      - {{ targets: ['{}'], labels: {{ instance: '{name}' }} }}\n", reachable(address))
    };
    // Rates over five minutes need several samples, however seldom it sweeps.
    let seconds = monitor.interval_seconds.unwrap_or(30).min(30);
    let mut text = format!(
        "global:\n  scrape_interval: {seconds}s\n  evaluation_interval: {seconds}s\n  \
         external_labels: {{ cluster: '{}' }}\n\nrule_files:\n  - beowright-rules.yml\n  - rules/*.yml\n{}\n\
         scrape_configs:\n  - job_name: beowright\n",
        cluster.name,
        alerting(cluster)
    );
    if monitor.tls.is_some() {
        text +=
            "    scheme: https\n    # It is this machine, under a name that its certificate need not have.\n";
        text += "    tls_config: { insecure_skip_verify: true }\n";
    }
    if monitor.token_file.is_some() {
        text += &format!("    bearer_token_file: {CREDENTIAL}\n");
    } else if monitor.password_file.is_some() {
        text += &format!("    basic_auth: {{ username: prometheus, password_file: {CREDENTIAL} }}\n");
    }
    text += &without_secrets(own_address);
    text += &format!("    static_configs:\n{}", target(monitor.listen, &at.node.name));
    text += &format!("  - job_name: prometheus\n    static_configs:\n{}", target(own_address, &at.node.name));
    text += "  - job_name: node\n    static_configs:\n";
    text.extend(cluster.nodes.iter().map(|node| target((node.address, EXPORTER_PORT).into(), &node.name)));
    text + "  - job_name: site\n    file_sd_configs:\n      - files: ['targets/*.yml']\n"
}

/// Prometheus asks nobody for a password, and keeps its data after Slurm has made jobs private. So it gets a guest's
/// view and no names. Other machines, whose users may have no account here, learn of no single job.
fn without_secrets(own_address: SocketAddr) -> String {
    let mut text = "    params: { view: [guest] }\n    metric_relabel_configs:\n".to_owned();
    if !own_address.ip().is_loopback() {
        text += "      - { action: drop, source_labels: [job_id], regex: '.+' }\n";
    }
    text + "      - { action: labeldrop, regex: 'user|job_name' }\n"
}

fn alerting(cluster: &Cluster) -> String {
    let Some(spec::Url { scheme, host, path }) = &cluster.alerts.alertmanager else { return String::new() };
    format!(
        "\nalerting:\n  # `serve` sends these itself, with the jobs that they hurt.\n  \
         alert_relabel_configs:\n    - {{ source_labels: [sent_by], regex: serve, action: drop }}\n  \
         alertmanagers:\n    - scheme: {scheme}\n      path_prefix: '{path}/'\n      \
         static_configs:\n        - targets: ['{host}']\n"
    )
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

/// Whether a `prometheus.yml` does more than the package's own, whose intervals and label may differ.
pub(crate) fn is_the_sites(conf: &str) -> bool {
    let is_stock = |line: &str| {
        let (key, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.trim_matches([' ', '\'', '"', '[', ']']);
        match key {
            "" | "global" | "external_labels" | "alerting" | "alertmanagers" | "rule_files"
            | "scrape_configs" | "static_configs" => value.is_empty(),
            "scrape_interval" | "scrape_timeout" | "evaluation_interval" | "monitor" => true,
            "job_name" => ["prometheus", "node"].contains(&value),
            "targets" => ["localhost:9090", "localhost:9093", "localhost:9100"].contains(&value),
            _ => false,
        }
    };
    let mut lines = conf.lines().map(|line| line.split('#').next().unwrap_or_default());
    !conf.starts_with(&managed("")) && !lines.all(|line| is_stock(line.trim().trim_start_matches(['-', ' '])))
}
