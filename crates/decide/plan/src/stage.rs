//! The order in which a cluster is changed.

use protocol::{Topic, wire::Leaving};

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
        match leaving.topic {
            Some(Topic::Interface(_)) => Self::Network,
            Some(Topic::Mount(_)) => Self::Volumes,
            // A subnet manager goes once its successors run.
            Some(Topic::Export(_) | Topic::FileServer | Topic::SubnetManager) => Self::Exports,
            Some(Topic::Volume(_)) => Self::Mounts,
            Some(Topic::Database | Topic::Accounts) => Self::Accounts,
            // Before its packages go, and before it sees the rest of the change as faults.
            Some(Topic::Monitor) => Self::Volumes,
            Some(Topic::Routing(_) | Topic::Drivers | Topic::Ofed | Topic::Unknown(_)) | None => Self::Files,
        }
    }
}
