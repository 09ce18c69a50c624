//! What the agent tells its copy, and what the copy's steps return.

use std::collections::BTreeMap;

use protocol::evidence::{Need, Step, StepOutcome};
use serde::{Deserialize, Serialize};

/// For all steps of one copy.
pub const SECONDS: u64 = 28;

/// What the copy is told.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub role: Role,
    pub user: User,
    /// Whose mounts and limits a job inherits.
    pub slurmd: Option<u32>,
    pub shares: Vec<String>,
    /// `None` where only the account is tried.
    pub node: Option<Stage>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// Uses files, folders and devices.
    Person,
    /// Runs scripts and programs.
    StandIn,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: BTreeMap<String, u32>,
    pub home: String,
    pub shell: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stage {
    /// With which root finds Slurm.
    pub environment: Vec<(String, String)>,
    pub conf: Option<String>,
    pub spool: Option<String>,
    /// The arguments that get a credential, where Slurm uses munge.
    pub munge: Option<Vec<String>>,
    /// Those that root can resolve.
    pub hosts: Vec<String>,
}

impl Part {
    /// With the person's groups and shell, so that it may run what the person may.
    pub fn for_stand_in(&self, account: User) -> Self {
        let user = User { groups: self.user.groups.clone(), shell: self.user.shell.clone(), ..account };
        Self { role: Role::StandIn, user, ..self.clone() }
    }
}

pub fn step(action: impl Into<String>, need: Need, outcome: StepOutcome) -> Step {
    Step { action: action.into(), need, place: None, outcome }
}

pub fn outcome_of<T>(result: std::io::Result<T>) -> StepOutcome {
    result.map_or_else(|error| StepOutcome::Failed(error.to_string()), |_| StepOutcome::Passed)
}

/// Some steps, and what they met.
#[derive(Default)]
pub struct Scene {
    pub steps: Vec<Step>,
    pub surroundings: BTreeMap<String, String>,
}

impl Scene {
    pub fn add(&mut self, other: Self) {
        self.steps.extend(other.steps);
        self.surroundings.extend(other.surroundings);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_has_the_persons_groups_and_shell_but_not_the_identity() {
        let user = |name: &str, uid: u32, shell: &str| User {
            name: name.to_owned(),
            uid,
            gid: uid,
            groups: [(name.to_owned(), uid)].into(),
            home: format!("/home/{name}"),
            shell: shell.to_owned(),
        };
        let alice = user("alice", 2001, "/bin/zsh");
        let part = Part { role: Role::Person, user: alice, slurmd: None, shares: Vec::new(), node: None };
        let second = part.for_stand_in(user("nobody", 65534, "/usr/sbin/nologin")).user;
        assert_eq!((second.name.as_str(), second.uid, second.shell.as_str()), ("nobody", 65534, "/bin/zsh"));
        assert_eq!(second.groups, part.user.groups);
    }
}
