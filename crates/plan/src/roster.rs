//! What the controller remembers from one run to the next. These types are part of the ledger's format.

use std::{collections::BTreeMap, net::Ipv4Addr};

use model::Hardware;
use nodeset::NodeName;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    pub name: String,
    pub members: Vec<Member>,
    /// Each account's uid and gid. A user who has left keeps them, since files still bear them.
    pub ids: BTreeMap<String, (u32, u32)>,
    /// The file's users who come from LDAP or SSSD. While that is down, they must not be taken for new.
    pub directory_users: Vec<String>,
    pub state_dir: String,
    pub spool_dir: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: NodeName,
    pub address: Ipv4Addr,
    pub ssh_host: Option<String>,
    /// As found, whatever the file declares.
    pub hardware: Option<Hardware>,
    pub host_key: Option<String>,
}
