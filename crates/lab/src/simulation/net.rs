//! The fabric to simulate, in a form that ibsim takes.

use std::path::PathBuf;

use fabric::{Node, Rate, Snapshot, Speed, Topology, Width, generate};

use crate::error::Error;

const BEST: Rate = Rate { width: Width::X4, speed: Speed::Hdr };
const USUAL_HOSTS: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shape {
    /// Two hosts back to back.
    Pair,
    FatTree(usize),
    /// A fat tree of this cluster file's nodes.
    Cluster(PathBuf),
    /// A dump or a snapshot.
    File(PathBuf),
}

impl Shape {
    pub fn parse(text: &str, cluster_file: PathBuf) -> Result<Self, Error> {
        Ok(match (text, text.strip_prefix("fat-tree:")) {
            ("pair", _) => Self::Pair,
            ("fat-tree", _) => Self::FatTree(USUAL_HOSTS),
            ("cluster", _) => Self::Cluster(cluster_file),
            (_, Some(hosts)) => Self::FatTree(hosts.parse().unwrap_or(0)),
            _ if text == "-" || std::path::Path::new(text).exists() => Self::File(text.into()),
            _ => {
                let next = "name pair, fat-tree, fat-tree:HOSTS, cluster, or a dump or snapshot";
                return Err(Error::input(format!("`{text}` is neither a shape of fabric nor a file"), next));
            }
        })
    }

    /// With the hosts that are to run the subnet managers, where a cluster file names some.
    pub(super) fn topology(&self) -> Result<(Topology, Vec<String>), Error> {
        let check = |hosts: usize| match (2..=generate::MOST_HOSTS).contains(&hosts) {
            true => Ok(()),
            false => Err(Error::input(
                format!("a simulated fat tree has 2 to {} hosts", generate::MOST_HOSTS),
                "ask for a number in between",
            )),
        };
        let mut managers = Vec::new();
        let topology = match self {
            Self::Pair => generate::pair(&["node1", "node2"].map(str::to_owned), BEST),
            &Self::FatTree(hosts) => {
                check(hosts)?;
                let digits = hosts.to_string().len();
                let names: Vec<_> = (1..=hosts).map(|number| format!("node{number:0digits$}")).collect();
                generate::fat_tree(&names, BEST)
            }
            Self::Cluster(file) => {
                let cluster = spec::read(file)?.parse()?;
                let nodes: Vec<_> =
                    cluster.nodes.iter().filter(|node| node.link != spec::NodeLink::Absent).collect();
                check(nodes.len())?;
                let names: Vec<_> = nodes.iter().map(|node| node.name.to_string()).collect();
                let mut topology = generate::fat_tree(&names, cluster.infiniband.switch_link.unwrap_or(BEST));
                // The hosts come first, in the order of their names.
                let cables: Vec<_> = topology.cables().map(|cable| cable.ends).collect();
                for (ends, node) in cables.into_iter().zip(nodes) {
                    for end in ends {
                        topology
                            .port_mut(end)
                            .into_iter()
                            .for_each(|port| port.rate = cluster.link_of(node).or(Some(BEST)));
                    }
                }
                managers.extend(cluster.subnet_managers().map(|node| node.name.to_string()));
                topology
            }
            Self::File(path) => Snapshot::read(path)?.topology,
        };
        Ok((topology, managers))
    }
}

/// Also returns a line on each thing that had to change.
pub fn simulable(topology: Topology) -> Result<(Topology, Vec<String>), Error> {
    let is_too_fast = |rate: &Rate| rate.speed > BEST.speed;
    let too_fast = topology.cables().filter(|cable| cable.rate().as_ref().is_some_and(is_too_fast)).count();
    let fitted = |node: &Node| {
        // In a port's line, ibsim takes `=` for an option. A description has 63 bytes.
        let name = node.name().replace(['=', '"'], "-");
        let description =
            name.char_indices().take_while(|(at, c)| at + c.len_utf8() < 64).map(|(_, c)| c).collect();
        let mut fitted = Node { description, alias: String::new(), ..node.clone() };
        for (end, _) in node.cabled() {
            let rate = topology.cable(end).and_then(|cable| cable.rate()).unwrap_or(BEST);
            fitted.ports[usize::from(end.port)].rate =
                Some(Rate { speed: rate.speed.min(BEST.speed), ..rate });
        }
        fitted
    };
    let mut fitted: Topology = topology.nodes().iter().map(fitted).collect();
    if fitted.cables().next().is_none() {
        return Err(Error::input(
            "that fabric has no cable, so there is nothing to simulate",
            "name another file",
        ));
    }
    // A client attaches at the first node, unless it names another.
    let rank = |node: &Node| (!is_seat(node), !node.is_switch());
    fitted.sort_by(|a, b| {
        rank(a).cmp(&rank(b)).then_with(|| fabric::natural_order(&a.description, &b.description))
    });
    let left_out = (too_fast > 0).then(|| format!("NDR and XDR: ibsim runs those {too_fast} links at HDR"));
    Ok((fitted, left_out.into_iter().collect()))
}

/// ibsim attaches a client only at a host's first port.
pub fn is_seat(node: &Node) -> bool {
    node.is_in_a_machine() && node.port(1).is_some_and(|port| port.peer.is_some())
}

/// Where subnet managers may run, in the order in which they are used.
pub fn seats(topology: &Topology) -> impl Iterator<Item = &Node> {
    let has_hosts = topology.nodes().iter().any(is_seat);
    topology.nodes().iter().filter(move |node| if has_hosts { is_seat(node) } else { node.is_switch() })
}
