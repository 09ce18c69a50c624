use crate::{ResourceId, spelling::spelled};

spelled! {
    /// What a failure is about. These words are those of `--json` and of the records of runs.
    pub enum Subject {
        /// Nothing has failed: the run would do harm, and is not made.
        Refused = "refused",
        /// The node does not answer.
        Connection = "connection",
        Node = "node",
        Controller = "controller",
        Lock = "lock",
        Ledger = "ledger",
        Run = "run",
        Network = "network",
        /// Own files that logins rest on.
        Logins = "logins",
        Slurm = "slurm",
        Registration = "registration",
        /// The node lacks a program that `slurm.conf` names, so any job would fail there.
        Programs = "slurm.conf",
        /// `check` finds a fault that the node did not have before its update.
        Check = "check",
        ProofJob = "proof job",
        Share(path: String) = "share {}",
        SubnetManager = "subnet manager",
        PortMode = "port mode",
        Compiler = "mpicc",
        Resource(id: ResourceId) = "{}",
    }
}

impl From<ResourceId> for Subject {
    fn from(id: ResourceId) -> Self {
        Self::Resource(id)
    }
}

impl PartialEq<ResourceId> for Subject {
    fn eq(&self, other: &ResourceId) -> bool {
        matches!(self, Self::Resource(id) if id == other)
    }
}
