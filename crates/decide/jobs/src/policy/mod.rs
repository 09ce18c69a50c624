//! Nodes and scheduling rules, as far as a replay models them.
//!
//! A cluster file is first turned into the `slurm.conf` that `apply` would write, so both are read in one way.

mod conf;
mod file;
mod settings;

pub(crate) use conf::{Exclusive, is_cons_res, is_exclusive, is_linear};
pub(crate) use file::Text;
pub use file::{PolicyFile, Syntax};
pub use spec::UserLimits;

#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    pub name: String,
    /// In the order in which idle ones are handed out.
    pub nodes: Vec<Node>,
    /// Never empty.
    pub partitions: Vec<Partition>,
    pub default_partition: usize,
    /// Whether jobs on a node must fit into its memory together.
    pub counts_memory: bool,
    /// `None` is first in, first out.
    pub fair_share: Option<FairShare>,
    pub scheduling: Scheduling,
    /// Its one node is a pool of processors, and jobs need nothing else.
    pub is_flat: bool,
    /// The release whose default decided the `SelectType`, where the file has none.
    pub select_type_of: Option<slurm::Version>,
    /// Settings that bear on waits, and that a replay leaves out.
    pub unmodelled: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub cpus: u32,
    /// Jobs get whole cores, so their CPUs come in multiples of this.
    pub cpus_per_core: u32,
    /// `None` where the file does not say.
    pub memory_mib: Option<u32>,
    /// At most [`MOST_GPU_MODELS`].
    pub gpus: Vec<spec::GpuGroup>,
}

pub const MOST_GPU_MODELS: usize = 4;

impl Node {
    pub fn gpu_count(&self) -> u32 {
        self.gpus.iter().map(|group| group.count).sum()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Partition {
    pub name: String,
    /// Indexes in `Policy::nodes`, in order.
    pub nodes: Vec<usize>,
    pub is_exclusive: bool,
    /// Jobs of a higher one always go first.
    pub tier: u16,
    pub max_seconds: Option<u32>,
    pub default_seconds: Option<u32>,
    pub max_nodes: Option<u32>,
    pub max_cpus_per_node: Option<u32>,
    pub cpus_per_gpu: Option<u32>,
    pub default_memory: Memory,
    pub per_user: Option<UserLimits>,
}

/// In MiB.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Memory {
    /// Whatever a node has.
    #[default]
    All,
    PerCpu(u32),
    PerGpu(u32),
    PerNode(u32),
}

#[derive(Debug, Clone, PartialEq)]
pub struct FairShare {
    pub weight: f64,
    pub age_weight: f64,
    /// These three are seconds. Without a half-life, usage never fades.
    pub max_age: i64,
    pub half_life: Option<i64>,
    pub period: i64,
    /// Any other account has one share.
    pub shares: Vec<(String, u32)>,
}

/// As `apply` sets it up with accounting.
impl Default for FairShare {
    fn default() -> Self {
        const WEEK: i64 = 7 * 86_400;
        Self {
            weight: 10_000.0,
            age_weight: 1000.0,
            max_age: WEEK,
            half_life: Some(WEEK),
            period: 300,
            shares: Vec::new(),
        }
    }
}

/// Slurm's `SchedulerParameters`. Times are seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scheduling {
    pub queue_depth: usize,
    pub batch_delay: i64,
    pub full_interval: i64,
    pub backfills: bool,
    pub backfill_interval: i64,
    pub backfill_depth: usize,
    pub backfill_window: i64,
    pub backfill_resolution: i64,
}

impl Default for Scheduling {
    fn default() -> Self {
        Self {
            queue_depth: 100,
            batch_delay: 3,
            full_interval: 60,
            backfills: true,
            backfill_interval: 30,
            backfill_depth: 500,
            backfill_window: 1440 * 60,
            backfill_resolution: 60,
        }
    }
}

impl Policy {
    pub fn flat(processors: u32) -> Self {
        let pool = Node {
            name: "pool".to_owned(),
            cpus: processors,
            cpus_per_core: 1,
            memory_mib: None,
            gpus: Vec::new(),
        };
        Self {
            name: format!("{processors} processors"),
            nodes: vec![pool],
            partitions: vec![Partition { name: "all".to_owned(), nodes: vec![0], ..Partition::default() }],
            default_partition: 0,
            counts_memory: false,
            fair_share: None,
            scheduling: Scheduling::default(),
            is_flat: true,
            select_type_of: None,
            unmodelled: Vec::new(),
        }
    }

    /// A name may be a list, as that of a job which could have run in several.
    pub fn partition_named(&self, name: &str) -> Option<usize> {
        let is_it = |name: &str, partition: &Partition| match name.strip_suffix('+') {
            Some(beginning) => partition.name.starts_with(beginning),
            None => partition.name == name,
        };
        name.split(',').find_map(|name| self.partitions.iter().position(|partition| is_it(name, partition)))
    }

    pub fn nodes_of<'a>(&'a self, partition: &'a Partition) -> impl Iterator<Item = &'a Node> + Clone {
        partition.nodes.iter().map(|&index| &self.nodes[index])
    }

    pub fn cpus(&self) -> u64 {
        self.nodes.iter().map(|node| u64::from(node.cpus)).sum()
    }

    pub fn gpus(&self) -> u64 {
        self.nodes.iter().map(|node| u64::from(node.gpu_count())).sum()
    }

    pub fn has_gpus(&self) -> bool {
        self.nodes.iter().any(|node| !node.gpus.is_empty())
    }
}
