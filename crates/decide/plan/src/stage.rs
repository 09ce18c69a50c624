//! The order in which a cluster is changed, and the parts of the cluster file that resources serve.

use std::fmt;

use protocol::wire::Leaving;

/// All nodes finish one stage before any starts the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// It may cut SSH, so each node makes it on trial.
    Network,
    /// Before the homes that lie on them.
    Volumes,
    /// NAT, before the other nodes need packages.
    Uplink,
    /// Names, accounts and packages: slow, and of no consequence to a running Slurm.
    Base,
    /// The modules that those packages brought.
    Drivers,
    /// One node at a time, the master last.
    SubnetManagers,
    /// IPoIB and RoCE addresses, which need those two. On trial, like `Network`.
    RdmaNetwork,
    Exports,
    Mounts,
    /// Quick, so that nodes differ in `slurm.conf` only for a moment.
    Files,
    Database,
    Standby,
    Controller,
    Workers,
    /// After slurmctld has entered its cluster in the database.
    Accounts,
    /// Last, so that it does not find a cluster that is half built.
    Monitor,
}

impl Stage {
    pub const ALL: [Self; 16] = [
        Self::Network,
        Self::Volumes,
        Self::Uplink,
        Self::Base,
        Self::Drivers,
        Self::SubnetManagers,
        Self::RdmaNetwork,
        Self::Exports,
        Self::Mounts,
        Self::Files,
        Self::Database,
        Self::Standby,
        Self::Controller,
        Self::Workers,
        Self::Accounts,
        Self::Monitor,
    ];

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Network => "addresses",
            Self::Volumes => "volumes",
            Self::Uplink => "the gateway",
            Self::Base => "names, users and packages",
            Self::Drivers => "drivers",
            Self::SubnetManagers => "a subnet manager",
            Self::RdmaNetwork => "RDMA addresses",
            Self::Exports => "exports",
            Self::Mounts => "mounts",
            Self::Files => "files and helper services",
            Self::Database => "the accounting database",
            Self::Standby => "the standby controller",
            Self::Controller => "the controller",
            Self::Workers => "the compute nodes",
            Self::Accounts => "Slurm's accounts",
            Self::Monitor => "the monitor",
        }
    }

    /// A share goes in the opposite order to how it came, and slurmdbd once slurmctld no longer needs it.
    pub fn of_leaving(leaving: &Leaving) -> Self {
        match leaving.topic.as_deref().and_then(Topic::parse) {
            Some(Topic::Interface(_)) => Self::Network,
            Some(Topic::Mount(_)) => Self::Volumes,
            // A subnet manager goes once its successors run.
            Some(Topic::Export(_) | Topic::FileServer | Topic::SubnetManager) => Self::Exports,
            Some(Topic::Volume(_)) => Self::Mounts,
            Some(Topic::Database | Topic::Accounts) => Self::Accounts,
            // Before its packages go, and before it sees the rest of the change as faults.
            Some(Topic::Monitor) => Self::Volumes,
            Some(Topic::Routing(_) | Topic::Drivers | Topic::Ofed) | None => Self::Files,
        }
    }
}

/// Each holds the name of its network or share. Their words are part of the journal's format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic<'a> {
    Interface(&'a str),
    /// NAT and DHCP.
    Routing(&'a str),
    Volume(&'a str),
    Export(&'a str),
    Mount(&'a str),
    FileServer,
    Drivers,
    Ofed,
    SubnetManager,
    Database,
    Accounts,
    Monitor,
}

impl<'a> Topic<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        Some(match text.split_once(' ').unwrap_or((text, "")) {
            ("interface", name) => Self::Interface(name),
            ("routing", name) => Self::Routing(name),
            ("volume", name) => Self::Volume(name),
            ("export", name) => Self::Export(name),
            ("mount", name) => Self::Mount(name),
            ("nfs", _) => Self::FileServer,
            ("drivers", _) => Self::Drivers,
            ("ofed", _) => Self::Ofed,
            ("subnet-manager", _) => Self::SubnetManager,
            ("database", _) => Self::Database,
            ("accounts", _) => Self::Accounts,
            ("monitor", _) => Self::Monitor,
            _ => return None,
        })
    }

    pub fn is_claimed(self, facts: &protocol::Facts) -> bool {
        facts.topics.contains(&self.to_string())
    }
}

impl fmt::Display for Topic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interface(name) => write!(f, "interface {name}"),
            Self::Routing(name) => write!(f, "routing {name}"),
            Self::Volume(name) => write!(f, "volume {name}"),
            Self::Export(name) => write!(f, "export {name}"),
            Self::Mount(name) => write!(f, "mount {name}"),
            Self::FileServer => f.write_str("nfs"),
            Self::Drivers => f.write_str("drivers"),
            Self::Ofed => f.write_str("ofed"),
            Self::SubnetManager => f.write_str("subnet-manager"),
            Self::Database => f.write_str("database"),
            Self::Accounts => f.write_str("accounts"),
            Self::Monitor => f.write_str("monitor"),
        }
    }
}
