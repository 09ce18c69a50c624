//! What the cluster file says of one node, in the form that probes and rules need.
//!
//! Nodes and bundles store these, so a new field needs a default.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use nodeset::NodeName;
use serde::{Deserialize, Serialize};

use crate::{
    Hardware, Rate,
    rdma::{IpoibMode, PortMode, PortName, RoceVersion},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub name: NodeName,
    pub duties: Duties,
    /// The cluster has no other node.
    pub is_alone: bool,
    /// The main network comes first.
    pub ports: Vec<ExpectedPort>,
    pub shares: Vec<ExpectedShare>,
    /// Names, with the uid where the file gives one.
    pub users: Vec<(String, Option<u32>)>,
    pub packages: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repositories: Vec<crate::repository::Repository>,
    pub hardware: Option<Hardware>,
    pub gpus: Option<u32>,
    pub scripts: Vec<SiteScript>,
    /// Ids of rules.
    pub silenced: Vec<String>,
    #[serde(default, skip_serializing_if = "ExpectedRdma::is_unsaid")]
    pub rdma: ExpectedRdma,
    /// On a node that sends mail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mail: Option<crate::mail::Mail>,
    /// With a directory: the groups whose members may log in or have a Slurm account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory_groups: Option<Vec<String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExpectedRdma {
    pub link: Option<Rate>,
    /// The file says that it is not on the InfiniBand fabric.
    pub is_absent: bool,
    pub manages_subnet: bool,
    pub gpudirect: bool,
    /// They must be up, as must those that carry the networks. Any other is a spare.
    pub ports: Vec<PortName>,
    pub networks: Vec<RdmaNetwork>,
    pub modes: Vec<ExpectedModes>,
}

impl ExpectedRdma {
    pub fn is_unsaid(&self) -> bool {
        *self == Self::default()
    }

    pub fn needs_infiniband(&self) -> bool {
        let has_ipoib = self.networks.iter().any(|network| matches!(network.kind, RdmaKind::Ipoib(_)));
        self.link.is_some() || self.manages_subnet || has_ipoib
    }

    pub fn needs_a_port(&self) -> bool {
        self.needs_infiniband() || !self.ports.is_empty() || !self.networks.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RdmaNetwork {
    pub name: String,
    pub kind: RdmaKind,
    pub address: Ipv4Addr,
    /// Where the file names it.
    pub interface: Option<String>,
}

/// Each with what the file asks for, if it does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RdmaKind {
    Ipoib(Option<IpoibMode>),
    Roce(Option<RoceVersion>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExpectedModes {
    /// An RDMA device's name or a PCI address. `None` is every card.
    pub adapter: Option<String>,
    /// Of ports 1 and 2.
    pub modes: [PortMode; 2],
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Duties {
    pub compute: bool,
    pub login: bool,
    /// The standby too.
    pub controller: bool,
    pub primary: bool,
    pub database: bool,
    /// It does NAT or DHCP.
    pub gateway: bool,
    /// The others are reached through it.
    pub jump: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub monitor: bool,
    /// Of the controller.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub holds_copies: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExpectedPort {
    pub network: String,
    /// The node's address, with the subnet's prefix.
    pub address: Ipv4Net,
    pub mtu: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExpectedShare {
    pub path: String,
    /// `None` for a share that exists already.
    pub server: Option<NodeName>,
    /// On its server it is a mount point.
    #[serde(default)]
    pub has_volume: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quota: Option<crate::quota::ExpectedQuota>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SiteScript {
    pub name: String,
    pub text: String,
    pub seconds: u32,
    pub only_warns: bool,
    pub fix: Option<String>,
}

impl SiteScript {
    /// The id under which it reports and can be silenced.
    pub fn rule(&self) -> String {
        format!("site-{}", self.name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct HealthPolicy {
    /// How many nodes the health check may hold drained at a time. With 0 it only reports.
    pub max_drained: u32,
    /// Clean runs in a row.
    pub resume_after: u32,
}

/// The file from which a node's health check works.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HealthSettings {
    pub policy: HealthPolicy,
    pub node: Expected,
}

impl HealthSettings {
    pub const PATH: &str = "/etc/beowright/health.json";
    pub const VERSION: u32 = 1;
    /// Under [`crate::STATE_DIR`]: a line of shell that starts the build which `apply` last brought.
    pub const LAUNCHER: &str = "health/launcher";
}

/// The file from which a node answers the monitor's key. The caller has no say in what is examined.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WatchSettings {
    pub node: Expected,
    /// The login that `check` would come in as.
    pub admin: Option<String>,
}

impl WatchSettings {
    pub const PATH: &str = "/etc/beowright/watch.json";
    pub const VERSION: u32 = 1;
    /// The name of the monitor's unit, and of its account.
    pub const MONITOR: &str = "beowright-monitor";
}
