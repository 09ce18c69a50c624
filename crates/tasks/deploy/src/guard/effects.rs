//! Judges each effect of a run's changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::Path,
};

use connection::NodeChange;
use nodeset::NodeName;
use plan::services::{
    own::units,
    slurm::{SLURMCTLD, SLURMD},
};
use protocol::Effect;

/// What no job that runs on the node survives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Slurmd,
    Share,
    Address,
    Network,
    Directory,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Slurmd => "slurmd stops",
            Self::Share => "a share is unmounted",
            Self::Network => "the network is restarted or stopped",
            Self::Address => "an address is taken away",
            Self::Directory => "SSSD stops, and its users become unknown",
        })
    }
}

/// What a run's effects mean for Slurm and its jobs.
#[derive(Debug, Default, PartialEq)]
pub struct Consequences<'a> {
    /// Each with its nodes.
    pub losses: BTreeMap<Loss, BTreeSet<String>>,
    pub controller_stops: bool,
    pub controller_starts: bool,
    /// slurmctld's state goes to another folder.
    pub moves_state: bool,
    pub file_servers_stop: Vec<String>,
    mounted_on_controller: Vec<&'a Path>,
    unmounted_on_controller: Vec<&'a Path>,
}

impl<'a> Consequences<'a> {
    pub fn of(controller: &NodeName, changes: &'a [NodeChange]) -> Self {
        let mut all = Self::default();
        for NodeChange { node, change } in changes {
            change.effects.iter().for_each(|effect| all.judge(node, node == controller, effect));
        }
        all
    }

    /// There is no wildcard here, so a new effect does not compile until it is judged.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn judge(&mut self, node: &NodeName, on_controller: bool, effect: &'a Effect) {
        let mut lose = |loss| {
            self.losses.entry(loss).or_default().insert(node.to_string());
        };
        match effect {
            Effect::Restarts(unit) | Effect::Stops(unit) if units::is_network(unit) => lose(Loss::Network),
            // Its clients wait through a restart.
            Effect::Stops(unit) if units::is_file_server(unit) => {
                self.file_servers_stop.push(node.to_string())
            }
            Effect::Starts(unit) | Effect::Restarts(unit) => {
                self.controller_starts |= on_controller && unit == SLURMCTLD;
            }
            Effect::Stops(unit) if unit == SLURMD => lose(Loss::Slurmd),
            Effect::Stops(unit) if unit == protocol::ldap::SSSD => lose(Loss::Directory),
            Effect::Stops(unit) => self.controller_stops |= on_controller && unit == SLURMCTLD,
            Effect::MovesState(unit) => self.moves_state |= unit == SLURMCTLD,
            Effect::Mounts(folder) => {
                self.mounted_on_controller.extend(on_controller.then_some(folder.as_path()))
            }
            Effect::Unmounts(folder) => {
                lose(Loss::Share);
                self.unmounted_on_controller.extend(on_controller.then_some(folder.as_path()));
            }
            Effect::RemovesAddress(_) => lose(Loss::Address),
            // Jobs outlive a short gap, and the node goes back by itself if it is cut off.
            Effect::ResetsInterface(_) | Effect::ChangesLogins => {}
            // `departure` refuses it while the user has jobs or processes, which it asks each node for.
            Effect::LocksUser(_) => {}
            // The agent refuses to upgrade Slurm on the way, and a daemon that goes has an effect of its own.
            Effect::InstallsPackage(_) | Effect::RemovesPackage(_) => {}
        }
    }

    /// Whether the controller gets a share in which `path` lies.
    pub fn mounts_over(&self, path: &str) -> bool {
        self.mounted_on_controller.iter().any(|folder| Path::new(path).starts_with(folder))
    }

    /// Whether the controller loses a share in which `path` lies.
    pub fn unmounts_over(&self, path: &str) -> bool {
        self.unmounted_on_controller.iter().any(|folder| Path::new(path).starts_with(folder))
    }
}

#[cfg(test)]
mod tests {
    use protocol::{Action, Change, ResourceId};

    use super::*;

    /// Its id, action and diff say nothing of the effect.
    fn on(node: &str, effect: Effect) -> NodeChange {
        let change =
            Change { effects: vec![effect], ..Change::new(ResourceId::Hostname, Action::Update, "") };
        NodeChange { node: node.parse().unwrap(), change }
    }

    fn judged(changes: &[NodeChange]) -> Consequences<'_> {
        Consequences::of(&"head".parse().unwrap(), changes)
    }

    #[test]
    fn each_loss_has_its_own_nodes() {
        let changes = [
            on("n1", Effect::RemovesAddress("10.0.0.1/24".parse().unwrap())),
            on("n2", Effect::Stops(SLURMD.into())),
            on("n3", Effect::Unmounts("/srv".into())),
            on("n4", Effect::Restarts(SLURMD.into())),
        ];
        let losses = [(Loss::Slurmd, "n2"), (Loss::Share, "n3"), (Loss::Address, "n1")];
        let losses = losses.map(|(loss, node)| (loss, [node.to_owned()].into())).into();
        assert_eq!(judged(&changes), Consequences { losses, ..Consequences::default() });
    }

    #[test]
    fn a_standby_is_not_the_controller() {
        let stop = |node| [on(node, Effect::Stops(SLURMCTLD.into()))];
        assert!(judged(&stop("head")).controller_stops && !judged(&stop("standby")).controller_stops);
    }

    #[test]
    fn a_share_holds_only_what_lies_beneath_it() {
        let changes = [on("head", Effect::Unmounts("/srv/slurm".into()))];
        assert!(judged(&changes).unmounts_over("/srv/slurm/state"));
        assert!(!judged(&changes).unmounts_over("/srv/slurm2"));
    }
}
