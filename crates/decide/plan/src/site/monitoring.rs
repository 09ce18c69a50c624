//! What would keep `serve` or Prometheus from working on a monitor node.

use std::net::IpAddr;

use protocol::Facts;
use spec::{Cluster, FabricPartition, SecretFile};

use super::{Known, Refusal, notes::Notes};
use crate::derived::{
    monitor::{PROMETHEUS_CONF, is_the_sites_prometheus, monitor_nodes},
    rdma::is_on_infiniband,
};

pub fn check(cluster: &Cluster, known: &Known, notes: &mut Notes) {
    let monitors: Vec<_> = monitor_nodes(cluster).collect();
    if monitors.is_empty() {
        if cluster.monitor.prometheus.is_some() {
            notes
                .warnings
                .push("`prometheus` has no effect, since no node has the role `monitor`".to_owned());
        }
        return;
    }
    let known: Vec<_> =
        known.iter().filter(|(name, _)| monitors.iter().any(|node| node.name == **name)).copied().collect();

    check_membership(cluster, notes);

    for file in cluster.access_files().chain(cluster.webhook_files()) {
        if !is_plain(file) {
            notes.refusals.push(Refusal::new(
                format!(
                    "`{}` names a file on the monitor nodes, so its path must be absolute and plain",
                    file.key
                ),
                "write one such as /etc/beowright/secret, of letters, digits and `/._-+@`",
            ));
        } else if cluster.access_files().any(|needed| needed == file) {
            notes.refuse_each(&known, |facts| lack(facts, file), "write it there, for root's eyes only");
        } else {
            let next = "no alert goes there until you write it and apply again";
            notes.warn_each(&known, |facts| lack(facts, file).map(|lack| format!("{lack}; {next}")));
        }
    }

    let addresses =
        [("listen", Some(cluster.monitor.listen)), ("prometheus_listen", cluster.monitor.prometheus)];
    for (key, ip) in addresses.into_iter().filter_map(|(key, address)| Some((key, address?.ip()))) {
        let IpAddr::V4(ip) = ip else { continue };
        let lacks_it = |node: &&&spec::Node| {
            let facts = known.iter().find(|(name, _)| **name == node.name);
            !ip.is_loopback()
                && !ip.is_unspecified()
                && cluster.ports(node).all(|port| port.address != ip)
                && facts.is_some_and(|(_, facts)| !facts.has_address(ip))
        };
        let cause = format!("`{key}` in [monitor] names {ip}, which is not its address");
        let causes = monitors.iter().filter(lacks_it).map(|node| (&node.name, cause.clone()));
        notes.refuse(causes, "write 0.0.0.0 for all of each node's addresses");
    }

    if cluster.monitor.prometheus.is_some() {
        let has_own = |facts: &Facts| {
            let conf = facts.paths.content(PROMETHEUS_CONF)?.text();
            is_the_sites_prometheus(&conf)
                .then(|| format!("{PROMETHEUS_CONF} has settings of your own, which would be lost"))
        };
        notes.refuse_each(
            &known,
            has_own,
            "remove `prometheus` from [monitor], and add `serve` to that file yourself",
        );
    }
}

/// Two limited members of the default partition do not reach each other, not even for counters.
fn check_membership(cluster: &Cluster, notes: &mut Notes) {
    let mut partitions = cluster.infiniband.partitions.iter();
    let Some(default) = partitions.find(|partition| partition.key == FabricPartition::DEFAULT_KEY) else {
        return;
    };
    let managers = cluster.subnet_managers().count();
    let is_limited = |&(position, node): &(usize, &spec::Node)| {
        let is_listed = default.nodes.as_ref().is_none_or(|nodes| nodes.contains(&position));
        // The master is always a full member.
        let is_always_master = managers == 1 && node.roles.subnet_manager;
        is_on_infiniband(cluster, node)
            && !is_always_master
            && (!is_listed || default.limited_nodes.contains(&position))
    };
    let limited: Vec<_> = cluster.nodes.iter().enumerate().filter(is_limited).map(|(_, node)| node).collect();
    if managers > 0 && limited.len() > 1 {
        let cause = "it is only a limited member of the default partition, so its monitor would get no counters from \
                     the other limited hosts";
        notes.refuse(
            limited.iter().filter(|node| node.roles.monitor).map(|node| (&node.name, cause.to_owned())),
            &format!(
                "list it in `nodes` of [infiniband.partitions.{}], and not in `limited_nodes`",
                default.name
            ),
        );
    }
}

/// It goes into a script and a unit as it is.
fn is_plain(file: &SecretFile) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/._-+@".contains(c);
    !file.is_relative && file.path.to_string_lossy().chars().all(is_allowed)
}

fn lack(facts: &Facts, file: &SecretFile) -> Option<String> {
    let path = file.path.to_string_lossy();
    let state = match facts.paths.content(&path) {
        None => "missing",
        Some(content) if content.trim_ascii().is_empty() => "empty",
        Some(_) => return None,
    };
    Some(format!("the `{}` {path} is {state}", file.key))
}
