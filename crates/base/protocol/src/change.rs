use std::{cell::RefCell, collections::HashSet, fmt, path::PathBuf, sync::Arc};

use ipnet::Ipv4Net;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Problem, ResourceId, Subject};

/// A difference on one node, as people see it. It never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    pub resource: ResourceId,
    pub action: Action,
    #[serde(deserialize_with = "shared")]
    pub diff: Arc<str>,
    /// They travel from the agent, but are neither stored nor part of `--json`.
    #[serde(skip)]
    pub effects: Vec<Effect>,
}

impl Change {
    /// One without effects.
    pub fn new(resource: ResourceId, action: Action, diff: impl Into<Arc<str>>) -> Self {
        Self { resource, action, diff: diff.into(), effects: Vec::new() }
    }
}

/// What a change does to those who use the node. The guard judges each of these before a run.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Effect {
    Starts(String),
    Restarts(String),
    Stops(String),
    /// This unit is stopped while its saved state is copied to another folder.
    MovesState(String),
    Mounts(PathBuf),
    Unmounts(PathBuf),
    /// This interface is set up anew, and its connections may drop.
    ResetsInterface(String),
    RemovesAddress(Ipv4Net),
    /// It may shut the admin out, so it is made on trial.
    ChangesLogins,
    LocksUser(String),
    InstallsPackage(String),
    RemovesPackage(String),
}

/// How changes cross the wire: each with its effects.
pub(crate) mod with_effects {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{Change, Effect};

    pub fn serialize<S: Serializer>(changes: &[Change], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(changes.iter().map(|change| (change, &change.effects)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Change>, D::Error> {
        let pairs = Vec::<(Change, Vec<Effect>)>::deserialize(deserializer)?;
        Ok(pairs.into_iter().map(|(change, effects)| Change { effects, ..change }).collect())
    }
}

/// A diff of a file that lists all nodes arrives from all nodes, so equal ones are held once.
fn shared<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<str>, D::Error> {
    thread_local!(static KNOWN: RefCell<HashSet<Arc<str>>> = RefCell::default());
    let diff = Arc::<str>::deserialize(deserializer)?;
    Ok(KNOWN.with_borrow_mut(|known| {
        let diff = known.get(&diff).cloned().unwrap_or(diff);
        known.insert(diff.clone());
        diff
    }))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Remove,
    Install,
    Lock,
    Start,
    Restart,
    Reload,
    Stop,
}

impl Action {
    pub fn takes_away(self) -> bool {
        matches!(self, Self::Remove | Self::Lock | Self::Stop)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Failure {
    pub resource: Subject,
    pub message: Problem,
}

impl Failure {
    pub fn new(resource: impl Into<Subject>, message: impl Into<Problem>) -> Self {
        Self { resource: resource.into(), message: message.into() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::wire::Outcome;

    #[test]
    fn effects_cross_the_wire_and_go_nowhere_else() {
        let effects = vec![Effect::Stops("slurmd".into())];
        let change = Change { effects, ..Change::new(ResourceId::service("slurmd"), Action::Stop, "") };
        assert_eq!(json!(change), json!({"resource": "service slurmd", "action": "stop", "diff": ""}));
        let sent = Outcome { changes: vec![change], ..Outcome::default() };
        assert_eq!(serde_json::from_value::<Outcome>(json!(sent)).unwrap().changes, sent.changes);
    }
}
