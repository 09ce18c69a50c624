//! What a job would meet on a node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Probed;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobConditions {
    /// Those of `slurm.conf` that would run on this node.
    pub programs: Vec<NamedProgram>,
    /// What slurmd has lately logged of prologs and epilogs that failed.
    pub script_failures: Vec<String>,
    /// Where logind is set to delete a user's shared memory at logout: who says so.
    pub removes_ipc: Option<String>,
    /// The jobs that have a step here, by id, with their owners where a process shows them.
    pub running: BTreeMap<String, Option<String>>,
    pub strays: Vec<Stray>,
    /// `None` where nobody asked for them, or the node has no users.
    pub rehearsals: Option<Probed<Vec<Rehearsal>>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NamedProgram {
    /// As Slurm's manual spells it.
    pub option: String,
    pub path: String,
    pub stake: Stake,
    /// Why it cannot be started.
    pub fault: Option<String>,
}

/// What is lost while a program of `slurm.conf` cannot be started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stake {
    /// No job starts.
    Start,
    /// The node is drained when a job ends.
    Node,
    /// Only what the program itself does.
    OwnWork,
}

/// A process that keeps a CPU busy and belongs to no job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stray {
    pub pid: u32,
    /// The kernel's name for it. Its arguments are its owner's business.
    pub program: String,
    pub user: String,
    pub is_persons: bool,
    /// How many it uses, or waits for.
    pub cpus: f64,
    pub seconds: u64,
}

/// What a job does, tried as one user and without Slurm.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rehearsal {
    pub user: String,
    /// The user's groups by name.
    pub groups: BTreeMap<String, u32>,
    /// A step comes before those that rest on it.
    pub steps: Vec<Step>,
    /// Modes, mounts, limits and variables that the steps met, to be held against another node's.
    pub surroundings: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// It follows "cannot", and is the same on all nodes.
    pub action: String,
    pub need: Need,
    /// The file or folder that it is about, if it needs nothing else.
    pub place: Option<String>,
    pub outcome: StepOutcome,
}

/// When a step's failure is a fault, and not the site's choice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Need {
    Always,
    /// Where it passes on another node.
    LikePeers,
    /// Where it passes on most nodes. Many jobs do without it.
    Comfort,
    /// A user may have no home, but must be able to write in one that exists.
    Home,
    /// A share may be for others, but a job needs one to write in.
    Share,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum StepOutcome {
    Passed,
    /// There is no such program or folder.
    Absent(String),
    /// In the system's words.
    Failed(String),
    /// It was still at work when its time was up, which says nothing.
    Slow,
}
