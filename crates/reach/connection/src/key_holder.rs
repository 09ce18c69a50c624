use std::collections::BTreeSet;

use nodeset::NodeName;
use plan::{Member, derived::munge::fingerprint};
use protocol::Bytes;
use serde::{Deserialize, Serialize};

/// A node that has left and is not known to be clean. It is part of the ledger's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyHolder {
    pub name: NodeName,
    pub host_key: Option<String>,
    /// Fingerprints. They stay after a change of the key, which may be undone.
    pub keys: BTreeSet<String>,
}

impl KeyHolder {
    pub fn new<'a>(member: &Member, keys: impl IntoIterator<Item = &'a Bytes>) -> Self {
        let keys = keys.into_iter().map(|key| fingerprint(key)).collect();
        Self { name: member.name.clone(), host_key: member.host_key.clone(), keys }
    }

    pub fn machine(&self) -> Identity<'_> {
        (&self.name, &self.host_key)
    }
}

/// Another machine may come to bear a name.
pub type Identity<'a> = (&'a NodeName, &'a Option<String>);
