//! What belongs to the file's format but does not work yet. Supporting one deletes its row.

use std::ptr;

use crate::{
    fault::{Fault, Span},
    layout::{HARDWARE, Layout, NETWORK, NODES, PARTITION, ROOT, SHARE, SLURM, USER},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unsupported {
    Refuse,
    /// Only for checking a file that is about to lose those parts.
    Skip,
}

enum Part {
    Key(&'static Layout, &'static str),
    Role(&'static str),
    SecondController,
}

pub struct Feature {
    part: Part,
    pub purpose: &'static str,
}

const fn key_row(table: &'static Layout, name: &'static str, purpose: &'static str) -> Feature {
    Feature { part: Part::Key(table, name), purpose }
}

static FEATURES: &[Feature] = &[
    key_row(&ROOT, "infiniband", "setting up InfiniBand"),
    key_row(&ROOT, "health", "periodic health checks"),
    key_row(&ROOT, "alerts", "sending alerts"),
    key_row(&NETWORK, "kind", "IPoIB and RoCE networks"),
    key_row(&NETWORK, "interface", "configuring interfaces"),
    key_row(&NETWORK, "gateway", "routing through a gateway"),
    key_row(&NETWORK, "dns", "setting name servers"),
    key_row(&NETWORK, "dhcp", "serving DHCP"),
    key_row(&NETWORK, "mtu", "setting the MTU"),
    key_row(&NODES, "interfaces", "configuring interfaces"),
    key_row(&HARDWARE, "gpus", "scheduling GPUs"),
    key_row(&SHARE, "server", "exporting and mounting a share"),
    key_row(&SHARE, "owner", "setting a share's owner"),
    key_row(&SHARE, "group", "setting a share's group"),
    key_row(&SHARE, "mode", "setting a share's mode"),
    key_row(&SHARE, "lvm", "creating a logical volume"),
    key_row(&USER, "account", "Slurm accounts"),
    key_row(&USER, "ssh_keys", "installing a user's SSH keys"),
    key_row(&USER, "groups", "a user's further groups"),
    key_row(&SLURM, "sharing", "choosing how jobs share a node"),
    key_row(&SLURM, "accounting", "the accounting database"),
    key_row(&SLURM, "node_access", "limiting SSH to a user's jobs"),
    key_row(&PARTITION, "sharing", "choosing how jobs share a node"),
    key_row(&PARTITION, "cpus_per_gpu", "scheduling GPUs"),
    Feature { part: Part::Role("subnet-manager"), purpose: "running OpenSM" },
    Feature { part: Part::Role("monitor"), purpose: "monitoring" },
    Feature { part: Part::SecondController, purpose: "a standby controller" },
];

pub fn keys(table: &Layout) -> impl Iterator<Item = (&'static str, &'static Feature)> {
    FEATURES.iter().filter_map(move |feature| match feature.part {
        Part::Key(home, name) if ptr::eq(home, table) => Some((name, feature)),
        _ => None,
    })
}

pub fn key(table: &Layout, name: &str) -> Option<&'static Feature> {
    keys(table).find(|&(known, _)| known == name).map(|(_, feature)| feature)
}

pub fn role(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| matches!(feature.part, Part::Role(known) if known == name))
}

pub fn second_controller() -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| matches!(feature.part, Part::SecondController))
}

impl Feature {
    pub fn meet(&self, span: &Span, unsupported: Unsupported) -> Result<(), Fault> {
        if unsupported == Unsupported::Skip {
            return Ok(());
        }
        let (what, step) = match self.part {
            Part::Key(_, name) => (format!("`{name}`"), "remove it"),
            Part::Role(name) => (format!("the role `{name}`"), "remove it"),
            Part::SecondController => ("a second controller".to_owned(), "give that role to one node"),
        };
        let help = format!("{step}; this release does not cover {}", self.purpose);
        Err(Fault::new(span, format!("{what} is not supported yet"), help))
    }
}
