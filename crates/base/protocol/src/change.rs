use std::{cell::RefCell, collections::HashSet, fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize};

use crate::Problem;

/// A difference on one node, as people see it. It never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    pub resource: String,
    pub action: Action,
    #[serde(deserialize_with = "shared")]
    pub diff: Arc<str>,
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
    pub resource: String,
    pub message: Problem,
}

impl Failure {
    pub fn new(resource: impl Into<String>, message: impl Into<Problem>) -> Self {
        Self { resource: resource.into(), message: message.into() }
    }
}
