//! Which nodes are asked for their GPUs, and whose answer counts.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use agent::probe::smi::tells_of_no_gpu;
use protocol::evidence::{GpuText, Probed};

use crate::{feed::Slurm, lock};

/// How long to wait before asking a node again that has no GPU and should have none.
const REST: Duration = Duration::from_secs(3600);
/// The same for one that cannot be reached, since each try holds up the others.
const AWAY_REST: Duration = Duration::from_secs(300);

/// The nodes to which Slurm gives GPUs. The Slurm feed writes this, and the GPU feed reads it.
#[derive(Clone, Default)]
pub struct GpuNodes(Arc<Mutex<HashSet<String>>>);

impl GpuNodes {
    pub fn take_from(&self, slurm: &Slurm) {
        let with_gpus = slurm.nodes.iter().filter(|node| node.gpus > Some(0));
        *lock(&self.0) = with_gpus.map(|node| node.name.clone()).collect();
    }
}

#[derive(Default)]
pub struct PollSchedule {
    of_slurm: GpuNodes,
    /// Those that the file gives GPUs, or that have shown some.
    expected: HashSet<String>,
    rests_until: HashMap<String, Instant>,
}

impl PollSchedule {
    pub fn new(declared: HashSet<String>, of_slurm: GpuNodes) -> Self {
        Self { of_slurm, expected: declared, ..Self::default() }
    }

    fn expects(&self, node: &str) -> bool {
        self.expected.contains(node) || lock(&self.of_slurm.0).contains(node)
    }

    pub fn is_due(&self, node: &str) -> bool {
        self.expects(node) || self.rests_until.get(node).is_none_or(|&until| until <= Instant::now())
    }

    /// Whether the answer counts. A node without GPUs is not asked again for a while, unless it should have some.
    pub fn takes(&mut self, node: &str, answer: &Probed<Option<GpuText>>) -> bool {
        let rest = match answer {
            Ok(None) => REST,
            // Node health tells of a node that is away. nvidia-smi also fails where there is no GPU.
            Err(_) => AWAY_REST,
            Ok(Some(GpuText::Smi(text))) if tells_of_no_gpu(text) => AWAY_REST,
            Ok(Some(_)) => {
                self.expected.insert(node.to_owned());
                return true;
            }
        };
        self.rests_until.insert(node.to_owned(), Instant::now() + rest);
        self.expects(node)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::feed::Node;

    #[test]
    fn a_node_without_gpus_rests_unless_slurm_or_the_file_gives_it_some() {
        let (of_slurm, none) = (GpuNodes::default(), Ok(Some(GpuText::Smi("No devices were found".into()))));
        let mut schedule = PollSchedule::new(["c".to_owned()].into(), of_slurm.clone());
        let mut round = || ["a", "b", "c"].map(|node| (schedule.is_due(node), schedule.takes(node, &none)));
        assert_eq!(round(), [(true, false), (true, false), (true, true)]);
        let node =
            |(name, gpus): (&str, u32)| Node { name: name.into(), gpus: Some(gpus), ..Node::default() };
        of_slurm.take_from(&Slurm { nodes: [("a", 0), ("b", 2)].map(node).into(), ..Slurm::default() });
        assert_eq!(round(), [(false, false), (true, true), (true, true)]);
    }
}
