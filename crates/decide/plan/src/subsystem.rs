//! The headings under which a plan is summed up.

use std::fmt;

/// What a resource is for. A plan lists them in this order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subsystem {
    Slurm,
    Munge,
    Accounting,
    Network,
    Infiniband,
    Shares,
    Users,
    Names,
    Packages,
    Mpi,
    Ssh,
    /// Time, sleep and logins.
    System,
    Monitor,
    Health,
    Guide,
    #[default]
    Other,
}

impl fmt::Display for Subsystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Slurm => "Slurm",
            Self::Munge => "munge",
            Self::Accounting => "accounting",
            Self::Network => "network",
            Self::Infiniband => "InfiniBand",
            Self::Shares => "shares",
            Self::Users => "users",
            Self::Names => "host names",
            Self::Packages => "packages",
            Self::Mpi => "MPI",
            Self::Ssh => "SSH",
            Self::System => "system",
            Self::Monitor => "monitor",
            Self::Health => "health",
            Self::Guide => "user guide",
            Self::Other => "other",
        })
    }
}
