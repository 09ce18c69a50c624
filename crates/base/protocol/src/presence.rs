//! What a user who leaves still runs on a node.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FindPresence {
    pub users: Vec<String>,
}

/// Ends each process of these users. The answer has those who still run something afterwards.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Evict {
    pub users: Vec<String>,
}

/// Of a user who has an account on the node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    pub user: String,
    pub is_locked: bool,
    pub processes: Vec<Process>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    pub program: String,
    pub kind: ProcessKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ProcessKind {
    /// sshd's end of one.
    Login,
    Other,
    /// In one of Slurm's cgroups.
    OfJob,
    /// `systemd --user` itself, which holds nobody's work.
    Manager,
}
