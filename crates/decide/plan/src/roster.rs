//! What the controller remembers from one run to the next. These types are part of the ledger's format.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use nodeset::NodeName;
use protocol::{Facts, Gpu, Hardware};
use serde::{Deserialize, Serialize};
use spec::Node;

use crate::derived::rdma::has_card;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    pub name: String,
    pub members: Vec<Member>,
    /// Each account's uid and gid. A user who has left keeps them, since files still bear them.
    pub ids: BTreeMap<String, (u32, u32)>,
    /// The file's users who come from LDAP or SSSD. While that is down, they must not be taken for new.
    pub directory_users: Vec<String>,
    /// `None` until the directory of the file has answered once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<LearnedDirectory>,
    /// The gid of each group that the file has named.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub groups: BTreeMap<String, u32>,
    /// The logins that apply the file, whom no node shuts out.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub admins: BTreeSet<String>,
    pub state_dir: String,
    pub spool_dir: String,
    /// Set once Slurm's state was lost, so that no job id is given twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_job_id: Option<u32>,
    /// The addresses of nodes that an export may list. That of a node that has left stays until none does.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub exported_to: BTreeSet<Ipv4Addr>,
}

/// What SSSD's settings take from the directory's content. They stay the same while it is down.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LearnedDirectory {
    pub schema: protocol::ldap::Schema,
    /// The share that holds all homes, where the directory has them in none.
    pub homes_in: Option<String>,
    /// Each has the uid of a local user.
    pub barred: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: NodeName,
    pub address: Ipv4Addr,
    /// Where it was last seen, until it has been seen at `address`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<Ipv4Addr>,
    /// Further addresses that it has on the main network. It may reach a file server from any of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<Ipv4Addr>,
    pub ssh_host: Option<String>,
    /// As found, whatever the file declares.
    pub hardware: Option<Hardware>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<Gpu>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_cgroup_v2: bool,
    pub host_key: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub thunderbolt_ids: Vec<String>,
    #[serde(default, skip_serializing_if = "SeenAdapters::is_unknown")]
    pub adapters: SeenAdapters,
}

/// What other nodes' files need to know of a node's RDMA adapters, also while it is off.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SeenAdapters {
    pub is_equipped: bool,
    /// Of its InfiniBand ports.
    pub port_guids: Vec<u64>,
    pub lacks_connected_mode: bool,
    pub lacks_roce_v2: bool,
}

impl SeenAdapters {
    fn is_unknown(&self) -> bool {
        !self.is_equipped
    }

    /// `None` where it shows no adapter. Until a driver runs, the model tells what it will allow.
    fn of(facts: &Facts) -> Option<Self> {
        let found = Some(&facts.rdma).filter(|found| has_card(found))?;
        let cards = || found.devices.iter().filter(|device| device.is_mellanox_adapter());
        let ports = || found.infiniband_ports().map(|(_, port)| port);
        let mut interfaces = ports().flat_map(|port| &port.interfaces).peekable();
        Some(Self {
            is_equipped: true,
            port_guids: ports().filter_map(|port| port.guid).collect(),
            lacks_connected_mode: match interfaces.peek() {
                Some(_) => interfaces.any(|interface| !interface.can_connect),
                None => cards().any(|card| !card.is_before_connectx_4()),
            },
            lacks_roce_v2: cards().any(|card| card.lacks_roce_v2()),
        })
    }
}

impl Member {
    /// A node of which nothing else is known.
    pub fn at(name: NodeName, address: Ipv4Addr) -> Self {
        Self {
            name,
            address,
            former: None,
            aliases: Vec::new(),
            ssh_host: None,
            hardware: None,
            gpus: Vec::new(),
            has_cgroup_v2: false,
            host_key: None,
            thunderbolt_ids: Vec::new(),
            adapters: SeenAdapters::default(),
        }
    }

    /// What cannot be seen today is as it was remembered.
    pub(crate) fn new(
        node: &Node,
        facts: Option<&Facts>,
        old: Option<&Self>,
        hardware: Option<Hardware>,
    ) -> Self {
        let has_arrived = facts.is_some_and(|facts| facts.has_address(node.address));
        let last_seen = old.map(|old| match old.former {
            Some(former) if facts.is_none_or(|facts| !facts.has_address(old.address)) => former,
            _ => old.address,
        });
        let remembered = old.map_or(&[][..], |old| &old.gpus);
        // A declared count accepts a loss, so then the devices that are left count.
        let is_enough = |gpus: &&Vec<Gpu>| {
            let declared =
                node.gpus.as_ref().map(|groups| groups.iter().map(|group| group.count as usize).sum());
            gpus.len() >= declared.unwrap_or(usize::MAX).min(remembered.len())
        };
        Self {
            name: node.name.clone(),
            address: node.address,
            former: last_seen.filter(|&address| address != node.address && !has_arrived),
            aliases: old.map(|old| old.aliases.clone()).unwrap_or_default(),
            ssh_host: node.ssh_host.clone(),
            hardware,
            gpus: facts.map(|facts| &facts.gpus).filter(is_enough).map_or(remembered, |gpus| gpus).to_vec(),
            has_cgroup_v2: facts
                .map_or(old.is_some_and(|old| old.has_cgroup_v2), |facts| facts.has_cgroup_v2),
            host_key: facts.map_or_else(|| old?.host_key.clone(), |facts| facts.host_key.clone()),
            thunderbolt_ids: (facts
                .map(|facts| &facts.networking.thunderbolt_ids)
                .filter(|ids| !ids.is_empty()))
            .or(old.map(|old| &old.thunderbolt_ids))
            .cloned()
            .unwrap_or_default(),
            adapters: match (facts.and_then(SeenAdapters::of), old.map(|old| &old.adapters)) {
                // A driver that is not loaded shows no ports, and they are still the same.
                (Some(seen), Some(old)) if seen.port_guids.is_empty() => {
                    SeenAdapters { port_guids: old.port_guids.clone(), ..seen }
                }
                (seen, old) => seen.or(old.cloned()).unwrap_or_default(),
            },
        }
    }
}
