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
    key_row(&ROOT, "infiniband", "InfiniBand set-up"),
    key_row(&ROOT, "health", "periodic health checks"),
    key_row(&ROOT, "alerts", "alerts"),
    key_row(&NETWORK, "kind", "IPoIB and RoCE networks"),
    key_row(&NETWORK, "interface", "interface set-up"),
    key_row(&NETWORK, "gateway", "gateways"),
    key_row(&NETWORK, "dns", "name server settings"),
    key_row(&NETWORK, "dhcp", "a DHCP server"),
    key_row(&NETWORK, "mtu", "MTU settings"),
    key_row(&NODES, "interfaces", "interface set-up"),
    key_row(&HARDWARE, "gpus", "GPU scheduling"),
    key_row(&SHARE, "server", "NFS exports and mounts"),
    key_row(&SHARE, "owner", "share permissions"),
    key_row(&SHARE, "group", "share permissions"),
    key_row(&SHARE, "mode", "share permissions"),
    key_row(&SHARE, "lvm", "logical volumes"),
    key_row(&USER, "account", "Slurm accounts"),
    key_row(&USER, "ssh_keys", "users' own SSH keys"),
    key_row(&USER, "groups", "group membership"),
    key_row(&SLURM, "sharing", "the choice of shared or exclusive nodes"),
    key_row(&SLURM, "accounting", "the accounting database"),
    key_row(&SLURM, "node_access", "SSH access by job"),
    key_row(&PARTITION, "sharing", "the choice of shared or exclusive nodes"),
    key_row(&PARTITION, "cpus_per_gpu", "GPU scheduling"),
    Feature { part: Part::Role("subnet-manager"), purpose: "OpenSM" },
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
        let help = format!("{step} for now; a later release adds {}", self.purpose);
        Err(Fault::new(span, format!("{what} is not supported yet"), help))
    }
}
