//! Made-up fabrics, for the lab, the tests and the benchmark.

use crate::{End, Guid, Kind, Node, Rate, Topology};

/// Each switch has twice as many ports.
const HALF: usize = 18;
/// Three levels of 36-port switches hold no more.
pub const MOST_HOSTS: usize = 2 * HALF * HALF * HALF;

struct Builder {
    topology: Topology,
    rate: Rate,
}

impl Builder {
    fn new(hosts: &[String], rate: Rate) -> (Self, Vec<Guid>) {
        let mut builder = Self { topology: Topology::default(), rate };
        let hosts: Vec<_> =
            hosts.iter().map(|name| builder.add(Kind::Host, format!("{name} mlx5_0"))).collect();
        builder.topology.origin = hosts.first().map(|&guid| End { guid, port: 1 });
        (builder, hosts)
    }

    fn add(&mut self, kind: Kind, description: String) -> Guid {
        let (base, ports, device_id) = match kind {
            Kind::Switch => (0x0002_c902_0000_0000, 2 * HALF as u8, 0xd2f0),
            _ => (0x0002_c903_0000_0000, 1, 0x101b),
        };
        // The simulator numbers an adapter's ports on from its GUID.
        let guid = Guid(base + 2 * (self.topology.nodes().len() as u64 + 1));
        self.topology.add(Node { description, vendor_id: 0x2c9, device_id, ..Node::new(guid, kind, ports) });
        guid
    }

    fn switches(&mut self, name: &str, count: usize) -> Vec<Guid> {
        (1..=count).map(|number| self.add(Kind::Switch, format!("{name}{number}"))).collect()
    }

    /// Ports count from 0 here.
    fn cable(&mut self, a: (Guid, usize), b: (Guid, usize)) {
        let ends = [a, b].map(|(guid, port)| End { guid, port: port as u8 + 1 });
        self.topology.connect(ends[0], ends[1]);
        for end in ends {
            if let Some(port) = self.topology.port_mut(end) {
                port.rate = Some(self.rate);
            }
        }
    }

    /// Every lower switch to every upper one, `parallel` times.
    fn mesh(&mut self, lower: &[Guid], upper: &[Guid], parallel: usize) {
        for (row, &low) in lower.iter().enumerate() {
            for (column, &high) in upper.iter().enumerate() {
                for lane in 0..parallel {
                    self.cable((low, HALF + column * parallel + lane), (high, row * parallel + lane));
                }
            }
        }
    }
}

/// Two hosts back to back.
pub fn pair(hosts: &[String; 2], rate: Rate) -> Topology {
    let (mut builder, hosts) = Builder::new(hosts, rate);
    builder.cable((hosts[0], 0), (hosts[1], 0));
    builder.topology
}

/// A fat tree of 36-port switches without oversubscription, for up to [`MOST_HOSTS`].
///
/// Up to 648 hosts it has two levels. A few hosts are spread over several leaves, so that there is a tree to see.
pub fn fat_tree(hosts: &[String], rate: Rate) -> Topology {
    let (mut builder, hosts) = Builder::new(&hosts[..hosts.len().min(MOST_HOSTS)], rate);
    let per_leaf = hosts.len().div_ceil(4).clamp(2, HALF);
    let leaves = builder.switches("leaf", hosts.len().div_ceil(per_leaf));
    for (number, &host) in hosts.iter().enumerate() {
        builder.cable((host, 0), (leaves[number / per_leaf], number % per_leaf));
    }
    if leaves.len() <= 2 * HALF {
        let spines = builder.switches("spine", per_leaf);
        builder.mesh(&leaves, &spines, 1);
        return builder.topology;
    }
    let pods = leaves.len().div_ceil(HALF);
    let spines = builder.switches("spine", pods * HALF);
    for (leaves, spines) in leaves.chunks(HALF).zip(spines.chunks(HALF)) {
        builder.mesh(leaves, spines, 1);
    }
    let parallel =
        (1..=HALF).rfind(|lanes| HALF.is_multiple_of(*lanes) && lanes * pods <= 2 * HALF).unwrap_or(1);
    let cores = builder.switches("core", HALF * HALF / parallel);
    for (plane, cores) in cores.chunks(HALF / parallel).enumerate() {
        let of_plane: Vec<_> = spines.iter().copied().skip(plane).step_by(HALF).collect();
        builder.mesh(&of_plane, cores, parallel);
    }
    builder.topology
}
