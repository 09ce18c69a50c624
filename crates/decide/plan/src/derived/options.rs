//! What the cluster file's options for Slurm mean to us.

use protocol::Hardware;
use slurm::gres::resources_in;
use spec::{Cluster, Node, SlurmDefaults, SlurmOption};

pub fn option<'a>(options: &'a [SlurmOption], key: &str) -> Option<&'a str> {
    options.iter().find(|option| option.key == key).map(|option| option.value.as_str())
}

pub(crate) fn overrides_hardware(cluster: &Cluster) -> bool {
    let options = &cluster.slurm.options;
    option(options, "SlurmdParameters")
        .is_some_and(|list| list.to_ascii_lowercase().contains("config_overrides"))
        || option(options, "FastSchedule") == Some("2")
}

/// Whether the node's own `Gres` option names its GPUs.
pub(crate) fn names_own_gpus(node: &Node) -> bool {
    option(&node.options, "Gres")
        .is_some_and(|gres| resources_in(gres).any(|item| item.name.eq_ignore_ascii_case("gpu")))
}

/// Nodes may then fetch Slurm's files from the controller, and not read their own.
pub(crate) fn is_configless(cluster: &Cluster) -> bool {
    option(&cluster.slurm.options, "SlurmctldParameters").is_some_and(slurm::configless::is_enabled_by)
}

/// `auth/slurm`, which needs no munge.
pub(crate) fn uses_slurm_auth(cluster: &Cluster) -> bool {
    option(&cluster.slurm.options, "AuthType").is_some_and(|kind| kind.ends_with("slurm"))
}

/// Whether `TaskPlugin` is to have `task/cgroup`, where the nodes can.
pub(crate) fn uses_cgroups(cluster: &Cluster) -> bool {
    let chosen = option(&cluster.slurm.options, "TaskPlugin").unwrap_or_default().to_ascii_lowercase();
    !chosen.contains("none")
        && (chosen.contains("cgroup") || cluster.slurm.defaults == SlurmDefaults::Beowright)
}

/// What Slurm may hand out on a node.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Size {
    pub cpus: u64,
    pub memory_mib: u64,
}

impl Size {
    /// With as many CPUs as cores, a task gets a whole core and `-c` counts cores, hyper-threads or not.
    pub fn of(node: &Node, hardware: Hardware) -> Self {
        let number = |key| option(&node.options, key).and_then(|value| value.parse().ok());
        Self {
            cpus: number("CPUs").unwrap_or(hardware.cores().into()),
            memory_mib: number("RealMemory").unwrap_or(hardware.job_memory_mib()),
        }
    }
}
