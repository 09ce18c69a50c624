//! Which nodes run the monitor, and whether one has a Prometheus of the site's own.

use spec::{Cluster, Node};

use crate::template::managed;

pub(crate) const PROMETHEUS_CONF: &str = "/etc/prometheus/prometheus.yml";

pub fn monitor_nodes(cluster: &Cluster) -> impl Iterator<Item = &Node> {
    cluster.nodes.iter().filter(|node| node.roles.monitor)
}

/// Whether a `prometheus.yml` does more than the package's own, whose intervals and label may differ.
pub(crate) fn is_the_sites_prometheus(conf: &str) -> bool {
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
