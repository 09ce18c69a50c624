//! The hardware that only a virtual machine has of its own.

use serde::{Deserialize, Serialize};
use spec::Cluster;

const GIB: u64 = 1 << 30;
const MAX_CPUS: u32 = 16;
const DEFAULT_CPUS: Cpus = Cpus { sockets: 1, cores: 6, threads: 1 };
/// LVM's own records and its rounding fit in this many times over.
const GROUP_OVERHEAD: u64 = GIB;

/// How QEMU runs a machine: on the processor, or emulated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Accelerator {
    Kvm,
    Tcg,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Vm {
    pub cpus: Cpus,
    pub memory_mib: u64,
    /// Only ever grows, as nobody pulls a disk because a share left the file.
    pub volume_groups: Vec<VolumeGroup>,
    /// The interfaces that have Soft-RoCE, in place of an adapter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub soft_roce: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Cpus {
    pub sockets: u32,
    /// Per socket.
    pub cores: u32,
    /// Per core.
    pub threads: u32,
}

impl Cpus {
    pub fn count(self) -> u32 {
        self.sockets.saturating_mul(self.cores).saturating_mul(self.threads)
    }
}

/// It has one disk to itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VolumeGroup {
    pub name: String,
    pub bytes: u64,
}

impl Vm {
    /// For the node at `index` in `Cluster::nodes`.
    pub(super) fn choose(
        cluster: &Cluster,
        index: usize,
        soft_roce: Vec<String>,
        before: Option<&Self>,
    ) -> Self {
        let hardware = cluster.nodes[index].hardware.as_ref();
        let cpus = hardware.and_then(|declared| {
            let (sockets, threads) = (declared.sockets, declared.threads);
            let cores = declared.cores_per_socket.min(MAX_CPUS.checked_div(sockets.checked_mul(threads)?)?);
            (cores > 0).then_some(Cpus { sockets, cores, threads })
        });
        let memory = hardware.map_or(2 * GIB, |declared| declared.memory.clamp(GIB, 4 * GIB));
        let earlier = before.map(|vm| vm.volume_groups.clone()).unwrap_or_default();
        Self {
            cpus: cpus.unwrap_or(DEFAULT_CPUS),
            memory_mib: memory >> 20,
            soft_roce,
            volume_groups: volume_groups(cluster, index, earlier),
        }
    }
}

fn volume_groups(cluster: &Cluster, server: usize, mut groups: Vec<VolumeGroup>) -> Vec<VolumeGroup> {
    let exports = cluster.shares.iter().filter_map(|share| share.export.as_ref());
    let volumes = exports.filter(|export| export.server == server).filter_map(|export| export.lvm.as_ref());
    for volume in volumes.clone() {
        let in_group = volumes.clone().filter(|other| other.group == volume.group);
        let needed = in_group.map(|other| other.size).fold(0, u64::saturating_add);
        let with_room = (needed.saturating_mul(2) / GIB * GIB).saturating_add(2 * GROUP_OVERHEAD);
        match groups.iter_mut().find(|group| group.name == volume.group) {
            Some(group) if group.bytes >= needed.saturating_add(GROUP_OVERHEAD) => {}
            Some(group) => group.bytes = with_room,
            None => groups.push(VolumeGroup { name: volume.group.clone(), bytes: with_room }),
        }
    }
    groups
}
