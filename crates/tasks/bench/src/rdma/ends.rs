//! Which port of each node is measured against which.

use std::net::Ipv4Addr;

use checks::bench::rdma::RdmaPort;
use protocol::{
    Speed,
    rdma::{Adapter, Inventory, LinkLayer, Port, PortState, RoceVersion},
};
use spec::{Cluster, Network, NetworkKind, Node};

/// A node's end of a rail.
#[derive(Debug, Clone)]
pub struct End<'a> {
    pub node: &'a Node,
    pub port: RdmaPort,
    /// perftest's options that choose the port.
    pub options: Vec<String>,
    /// Those that choose the GPU, where its memory can be measured.
    pub gpu_options: Option<Vec<String>>,
}

/// What tells the ports that are meant from a node's others.
pub struct Wanted<'a> {
    pub cluster: &'a Cluster,
    pub network: Option<&'a Network>,
    pub layer: LinkLayer,
    /// Both ends of a RoCE pair must use the same.
    pub version: RoceVersion,
    /// `mlx5_0`, or `mlx5_0:1`. Empty is all.
    pub adapters: &'a [String],
}

/// `mlx5_0` names all of that adapter's ports.
fn answers_to(name: &str, adapter: &Adapter, port: &Port) -> bool {
    name == adapter.name || name == adapter.name_of(port).to_string()
}

impl Wanted<'_> {
    fn address(&self, node: &Node) -> Option<Ipv4Addr> {
        let network = self.network.filter(|network| matches!(network.kind, NetworkKind::Roce(_)))?;
        self.cluster.ports(node).find(|port| port.network.name == network.name).map(|port| port.address)
    }

    /// The index of the node's address on the network, or without one of any address, an IPv4 one first.
    fn gid(&self, node: &Node, port: &Port) -> Option<u16> {
        let address = self.address(node).map(|address| address.to_ipv6_mapped());
        let of_version = port.gids.iter().filter(|gid| gid.version == Some(self.version));
        let its = of_version.filter(|gid| address.is_none_or(|address| gid.address == address));
        its.min_by_key(|gid| gid.address.to_ipv4_mapped().is_none()).map(|gid| gid.index)
    }

    /// Those of `--adapter`, or else of the node's `rdma_ports`, that nothing can be measured on.
    pub fn lost_ports(&self, node: &Node, inventory: &Inventory) -> Vec<String> {
        let mut names = self.adapters.to_vec();
        if names.is_empty() && self.address(node).is_none() {
            names.extend(node.adapters.ports.iter().map(ToString::to_string));
        }
        names.retain(|name| {
            let own = || inventory.ports().filter(|(adapter, port)| answers_to(name, adapter, port));
            // `--adapter` may list the names of several kinds of node.
            let is_asked_for = self.adapters.is_empty() || own().next().is_some();
            is_asked_for && own().all(|(_, port)| port.state != PortState::Active)
        });
        names
    }

    /// The error says why the node has none.
    pub fn ends<'n>(&self, node: &'n Node, inventory: &Inventory) -> Result<Vec<End<'n>>, String> {
        let mut ports: Vec<_> = inventory.ports().collect();
        if ports.is_empty() {
            let has_card = inventory.devices.iter().any(|device| device.is_mellanox_adapter());
            return Err(if has_card {
                "its card's RDMA driver is not loaded"
            } else {
                "it has no RDMA adapter"
            }
            .to_owned());
        }
        let mut keep = |why: String, holds: &dyn Fn(&Adapter, &Port) -> bool| {
            ports.retain(|(adapter, port)| holds(adapter, port));
            if ports.is_empty() { Err(why) } else { Ok(()) }
        };
        let is_named = |adapter: &Adapter, port: &Port| {
            let declared = &node.adapters.ports;
            match self.adapters {
                [] => {
                    declared.is_empty()
                        || self.address(node).is_some()
                        || declared.contains(&adapter.name_of(port))
                }
                names => names.iter().any(|name| answers_to(name, adapter, port)),
            }
        };
        let names = if self.adapters.is_empty() {
            "that `rdma_ports` names".to_owned()
        } else {
            self.adapters.join(" or ")
        };
        keep(format!("it has no port {names}"), &is_named)?;
        keep(format!("it has no {} port", self.layer), &|_, port| port.layer == self.layer)?;
        keep("its ports have no link".to_owned(), &|_, port| port.has_link())?;
        keep("no subnet manager has made its port active".to_owned(), &|_, port| {
            port.state == PortState::Active
        })?;
        if let Some(address) = self.address(node) {
            keep(
                format!("no active RoCE v{} port has its address {address}", self.version.number()),
                &|_, port| self.gid(node, port).is_some(),
            )?;
        }
        // A card's virtual functions share its link.
        let is_virtual =
            |adapter: &Adapter| inventory.device_of(adapter).is_some_and(|device| device.is_virtual);
        if !ports.iter().all(|(adapter, _)| is_virtual(adapter)) {
            ports.retain(|(adapter, _)| !is_virtual(adapter));
        }
        Ok(ports.into_iter().map(|(adapter, port)| self.end(node, inventory, adapter, port)).collect())
    }

    fn end<'n>(&self, node: &'n Node, inventory: &Inventory, adapter: &Adapter, port: &Port) -> End<'n> {
        let (gid, device) = (self.gid(node, port), inventory.device_of(adapter));
        let (link, latency) = match (port.layer, port.rate) {
            (LinkLayer::Ethernet, _) => (format!("RoCE v{}", self.version.number()), 3e-6),
            (_, Some(rate)) if (Speed::Fdr..=Speed::Hdr).contains(&rate.speed) => (rate.to_string(), 1.5e-6),
            // Older chips are slower, and newer links spend time on correcting errors.
            (_, rate) => (rate.map_or("InfiniBand".to_owned(), |rate| rate.to_string()), 2e-6),
        };
        let speed = port
            .rate
            .map(|rate| rate.bytes_per_second() as f64)
            .or(port.megabits.map(|rate| rate as f64 * 125e3));
        let slot = device.and_then(|device| device.link);
        let mut options = vec![format!("--ib-dev={}", adapter.name), format!("--ib-port={}", port.number)];
        options.extend(gid.map(|index| format!("--gid-index={index}")));
        let port = RdmaPort {
            node: node.name.to_string(),
            rail: 0,
            adapter: adapter.name.clone(),
            port: port.number,
            link,
            link_speed: device.and(speed),
            pcie: slot.map(|link| link.to_string()),
            pcie_speed: slot.map(|link| link.bytes_per_second() as f64),
            expected_latency: device.map(|_| latency),
            gpu: None,
            gpu_pcie_speed: None,
        };
        End { node, port, options, gpu_options: None }
    }
}

/// perftest's further options for a node's GPU memory, or why it cannot be measured. `help` is perftest's.
pub fn gpu_direct(inventory: &Inventory, help: &str) -> Result<Option<&'static str>, &'static str> {
    let stack = &inventory.stack;
    if !help.contains("--use_cuda_bus_id") {
        Err("its perftest was built without CUDA, as Debian's is")
    } else if stack.has_module("nvidia_peermem") || stack.has_module("nv_peer_mem") {
        Ok(None)
    } else if stack.nvidia.as_ref().is_some_and(|driver| driver.is_open) && help.contains("--use_cuda_dmabuf")
    {
        Ok(Some("--use_cuda_dmabuf"))
    } else {
        Err("nvidia-peermem is not loaded, and DMA-BUF needs the open driver and a perftest that has it")
    }
}

impl End<'_> {
    pub fn take_nearest_gpu(&mut self, inventory: &Inventory, option: Option<&str>) {
        let adapter = inventory.adapters.iter().find(|adapter| adapter.name == self.port.adapter);
        let gpus = inventory.gpus.iter().filter_map(|gpu| Some((inventory.distance(gpu, adapter?)?, gpu)));
        let Some((_, gpu)) = gpus.min_by_key(|(distance, _)| *distance) else { return };
        // An idle GPU slows its link down, and keeps its width.
        let device = inventory.device(&gpu.pci);
        let link = device.and_then(|device| {
            Some(protocol::rdma::PciLink { width: device.link?.width, ..device.max_link? })
        });
        self.port.gpu_pcie_speed = link.map(|link| link.bytes_per_second() as f64);
        self.port.gpu = Some(gpu.pci.clone());
        self.gpu_options = Some(
            [format!("--use_cuda_bus_id={}", gpu.pci)].into_iter().chain(option.map(String::from)).collect(),
        );
    }
}

/// The nth ports of all nodes make a rail. A node with fewer is matched by name first, since a dead port leaves a gap.
pub fn rails(nodes: Vec<Vec<End>>) -> Vec<Vec<End>> {
    let fullest = nodes.iter().rev().max_by_key(|ends| ends.len());
    let names: Vec<_> = fullest.into_iter().flatten().map(|end| end.port.name()).collect();
    let mut rails = vec![Vec::new(); names.len()];
    for ends in nodes {
        let has_gap = ends.len() < names.len();
        let by_name = |end: &End| names.iter().position(|name| has_gap && *name == end.port.name());
        let taken: Vec<_> = ends.iter().filter_map(by_name).collect();
        let mut free = (0..names.len()).filter(|place| !taken.contains(place));
        for mut end in ends {
            let Some(place) = by_name(&end).or_else(|| free.next()) else { continue };
            end.port.rail = place + 1;
            rails[place].push(end);
        }
    }
    rails
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster() -> Cluster {
        let text = "name = \"c\"\n[networks.fast]\nkind = \"roce\"\nsubnet = \"10.0.0.0/24\"\n[[nodes]]\nnames = \"a,b\"\n\
             roles = [\"controller\", \"compute\"]\naddresses = { fast = \"10.0.0.[1-2]\" }\n[slurm]\nstate_dir = \"/srv/state\"\n\
             [shares.state]\npath = \"/srv/state\"\n";
        spec::Source::new("cluster.toml", text).load().unwrap()
    }

    #[test]
    fn roce_takes_the_gid_of_the_nodes_address_in_the_networks_version() {
        let mut machine = fixtures::gpu_server(1);
        machine.adapters[1].ports[0] = fixtures::roce(1, "eth8", [10, 0, 0, 1].into(), RoceVersion::V2);
        for (version, gid) in [(RoceVersion::V2, "--gid-index=3"), (RoceVersion::V1, "--gid-index=2")] {
            let cluster = cluster();
            let network = cluster.networks.first();
            let wanted =
                Wanted { cluster: &cluster, network, layer: LinkLayer::Ethernet, version, adapters: &[] };
            let ends = wanted.ends(&cluster.nodes[0], &machine).unwrap();
            assert_eq!(ends[0].options, ["--ib-dev=mlx5_1", "--ib-port=1", gid]);
            assert!(wanted.ends(&cluster.nodes[1], &machine).unwrap_err().contains("its address 10.0.0.2"));
        }
    }

    #[test]
    fn a_dead_port_is_lost_only_if_it_is_named() {
        let (cluster, mut lame) = (cluster(), fixtures::gpu_server(2));
        fixtures::unplug(&mut lame.adapters[0].ports[0]);
        let lost = |declared: &[&str], adapters: &[&str]| {
            let mut node = cluster.nodes[0].clone();
            std::sync::Arc::make_mut(&mut node.adapters).ports =
                declared.iter().map(|name| name.parse().unwrap()).collect();
            let adapters: &[_] = &Vec::from_iter(adapters.iter().map(|name| name.to_string()));
            let (layer, version) = (LinkLayer::Infiniband, RoceVersion::V2);
            Wanted { cluster: &cluster, network: None, layer, version, adapters }.lost_ports(&node, &lame)
        };
        assert_eq!(lost(&[], &[]), [""; 0]);
        assert_eq!(lost(&["mlx5_0", "mlx5_1", "mlx5_2"], &[]), ["mlx5_0:1", "mlx5_2:1"]);
        assert_eq!(lost(&[], &["mlx5_0", "mlx5_1", "mlx4_0"]), ["mlx5_0"]);
    }

    #[test]
    fn a_dead_port_leaves_a_gap_in_its_own_rail() {
        let (cluster, mut lame) = (cluster(), fixtures::gpu_server(2));
        fixtures::unplug(&mut lame.adapters[0].ports[0]);
        let wanted = Wanted {
            cluster: &cluster,
            network: None,
            layer: LinkLayer::Infiniband,
            version: RoceVersion::V2,
            adapters: &[],
        };
        let nodes = cluster.nodes.iter().zip([fixtures::gpu_server(1), lame]);
        let rails = rails(nodes.map(|(node, machine)| wanted.ends(node, &machine).unwrap()).collect());
        let names = |rail: &Vec<End>| rail.iter().map(|end| end.port.name()).collect::<Vec<_>>().join(" ");
        assert_eq!(Vec::from_iter(rails.iter().map(names)), ["mlx5_0:1", "mlx5_1:1 mlx5_1:1"]);
    }
}
