use std::collections::{BTreeMap, HashMap};

use ipnet::Ipv4Net;
use protocol::evidence::Interface;

use crate::{
    Finding, Rule,
    cluster::{
        MpiOutcome,
        case::{Case, Effect, Seen},
        words::listed,
    },
};

pub const RULE: Rule = Rule {
    id: "mpi-wrong-interface",
    summary: "Open MPI would use an interface that does not lead to the other nodes",
    effect: "MPI hangs, or reports a failed TCP connection to an address such as 172.17.0.1. Open MPI \
        tries every interface that is up, Docker's bridge too.",
    detection: "One address is on several nodes and Open MPI's parameters do not keep it off that \
        interface, or they name none of the node's interfaces. With `--deep`, a job that fails \
        and then passes on the cluster's subnet proves it.",
    fix: "Set `btl_tcp_if_include` and `oob_tcp_if_include` to the cluster's subnet. `apply` does \
        that.",
};

pub fn judge(case: &mut Case) {
    let workers: Vec<_> = case.nodes.iter().copied().filter(|node| node.expected.duties.compute).collect();
    let mut holders: HashMap<_, Vec<&str>> = HashMap::new();
    for node in &workers {
        for address in node.found.interfaces.iter().flat_map(|interface| &interface.addresses) {
            holders.entry(address.addr()).or_default().push(node.name);
        }
    }
    let shared: HashMap<_, _> = holders
        .into_iter()
        .filter(|(_, nodes)| nodes.len() > 1)
        .map(|(address, nodes)| (address, nodeset::fold(nodes)))
        .collect();
    let mut proofs = HashMap::new();
    for trial in case.evidence.trials.iter().flatten() {
        if let MpiOutcome::PassedOnSubnet(why) = &trial.outcome {
            proofs.extend(trial.nodes.iter().map(|node| (node.as_str(), why)));
        }
    }
    let suspicions: Vec<_> = workers.iter().map(|node| (*node, suspicion(*node, &shared))).collect();
    let has_suspects =
        suspicions.iter().any(|(node, lines)| !lines.is_empty() && proofs.contains_key(node.name));
    for (node, lines) in suspicions {
        let proof = proofs.get(node.name);
        if lines.is_empty() && (proof.is_none() || has_suspects) {
            continue;
        }
        let message = "Open MPI would use an interface that does not lead to the other nodes";
        let finding: Finding = match proof {
            Some(why) => RULE
                .error(message)
                .seen(format!("a job passes only when held to the cluster's subnet; otherwise: {why}")),
            None => RULE.warning(message),
        };
        let subnet = listed(node.expected.ports.first().map(|port| port.address.trunc()));
        let fix = format!(
            "set btl_tcp_if_include and oob_tcp_if_include to {subnet} in openmpi-mca-params.conf, or run `beowright apply`"
        );
        case.blame(
            node.name,
            finding.seen(lines.join("\n")).fix(fix),
            vec![Effect::mention("_if_include"), Effect::mention("_if_exclude")],
        );
    }
}

fn suspicion(node: Seen, shared: &HashMap<std::net::Ipv4Addr, String>) -> Vec<String> {
    let Some(parameters) = node.inventory().and_then(|inventory| inventory.mpi_parameters.as_ref()) else {
        return Vec::new();
    };
    let used: Vec<_> =
        node.found.interfaces.iter().filter(|interface| is_used(interface, parameters)).collect();
    if let Some(list) =
        parameters.get("btl_tcp_if_include").filter(|_| used.is_empty() && !node.expected.is_alone)
    {
        return vec![format!("btl_tcp_if_include = {list} matches none of its interfaces")];
    }
    let addresses = used
        .iter()
        .flat_map(|interface| interface.addresses.iter().map(|address| (&interface.name, address.addr())));
    let line = |(name, address)| {
        Some(format!(
            "{name} has {address}, which is on {}; Open MPI is not kept off it",
            shared.get(&address)?
        ))
    };
    addresses.filter_map(line).collect()
}

fn is_used(interface: &Interface, parameters: &BTreeMap<String, String>) -> bool {
    let matches = |item: &str| match item.trim().parse::<Ipv4Net>() {
        Ok(subnet) => interface.addresses.iter().any(|address| subnet.contains(&address.addr())),
        Err(_) => item.trim() == interface.name,
    };
    let is_in = |key: &str| parameters.get(key).map(|list| list.split(',').any(matches));
    is_in("btl_tcp_if_include").unwrap_or_else(|| is_in("btl_tcp_if_exclude") != Some(true))
}
