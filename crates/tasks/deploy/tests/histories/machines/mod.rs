//! Four machines in memory, and a Slurm that runs on them. The first is the controller and the file server.

mod agent;
mod commands;
mod connections;
mod node;
mod passes;
mod slurm;
mod steps;
mod units;
mod updates;

use std::time::Duration;

pub use self::{
    connections::{Connections, Mishap},
    node::Node,
    slurm::{Cause, Loss, is_listed},
};

pub const NAMES: [&str; 4] = ["head", "n1", "n2", "n3"];
pub const HEAD: usize = 0;
pub const SLURM_CONF: &str = "/etc/slurm/slurm.conf";

#[derive(Clone)]
pub struct Fleet {
    pub nodes: Vec<Node>,
    pub slurm: slurm::Slurm,
    pub clock: Duration,
    /// Only their names. They keep no job from starting.
    pub reservations: Vec<String>,
}

/// What befalls a fleet through nobody's fault.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    PowerCut(usize),
    /// The node cannot be reached, and its jobs go on.
    SshDies(usize),
    DiskFills(usize),
    ControllerCrashes,
    /// slurmctld crashes, and its saved state is gone.
    StateLost,
}

impl Fleet {
    pub fn new() -> Self {
        Self {
            nodes: (0..NAMES.len()).map(Node::new).collect(),
            slurm: Default::default(),
            clock: Duration::ZERO,
            reservations: Vec::new(),
        }
    }

    pub fn pass(&mut self, time: Duration) {
        self.clock += time;
        for node in 0..NAMES.len() {
            if self.nodes[node].boots_at.is_some_and(|time| time <= self.clock) {
                self.boot(node);
            }
        }
        self.schedule();
    }

    pub fn suffer(&mut self, trouble: Trouble) {
        self.blamelessly(|fleet| match trouble {
            Trouble::PowerCut(node) => fleet.power_off(node),
            Trouble::SshDies(node) => fleet.nodes[node].has_ssh = false,
            Trouble::DiskFills(node) => fleet.nodes[node].is_full = true,
            Trouble::ControllerCrashes => fleet.stop_controller(),
            Trouble::StateLost => {
                fleet.stop_controller();
                fleet.lose_state();
            }
        });
    }

    /// Someone sees to the machine. A daemon that has crashed stays down.
    pub fn repair(&mut self, node: usize) {
        (self.nodes[node].has_ssh, self.nodes[node].is_full) = (true, false);
        if !self.nodes[node].is_on {
            self.blamelessly(|fleet| fleet.boot(node));
        }
        self.schedule();
    }

    /// The jobs that die meanwhile are not held against Beowright.
    pub fn blamelessly(&mut self, happen: impl FnOnce(&mut Self)) {
        let known = self.slurm.losses.len();
        happen(self);
        self.slurm.losses.truncate(known);
    }
}
