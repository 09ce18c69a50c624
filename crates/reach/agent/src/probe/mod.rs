//! Gathers evidence on a node, for `check` and for the health check. It judges nothing.
//!
//! Every probe that can hang has a thread and a time limit of its own, and they all run side by side.

mod background;
mod conf;
mod daemons;
pub mod devices;
mod equipment;
mod files;
mod folders;
pub mod gpus;
mod installation;
mod inventory;
mod jobs;
mod loss;
mod managers;
mod mounts;
mod mpi;
mod munge;
mod network;
mod node;
mod peers;
mod ping;
mod processes;
mod roce;
mod scripts;
mod shares;
mod units;
mod view;
pub mod watch;

use protocol::{
    evidence::{CrossEvidence, CrossExamine, Examine, ExamineFabric, Examined, NodeEvidence, Probed},
    expected::Expected,
    rdma::{FindManagers, FoundSubnets},
};

pub use crate::probe::{
    background::Pending,
    installation::{is_in_path, run},
    jobs::rehearse,
};
use crate::probe::{installation::Installation, shares::TokenFile};

/// What the health check looks at. It asks no daemon and writes in no share.
pub fn examine_locally(expected: &Expected) -> NodeEvidence {
    let mut expected = expected.clone();
    // A controller's own troubles are no reason to keep jobs off it.
    (expected.duties.controller, expected.duties.database) = (false, false);
    node::examine(&expected, None).evidence
}

/// The agent's side of a check.
#[derive(Default)]
pub struct Prober {
    installation: Installation,
    munge_socket: Option<String>,
    tokens: Vec<TokenFile>,
    /// A credential of root's is not for everyone who may ask.
    withholds_credential: bool,
    /// In place of the account that we came in as.
    admin: Option<String>,
}

impl crate::Probes for Prober {
    fn examine(&mut self, call: &Examine) -> Examined {
        let mut found = node::examine(&call.expected, Some(call));
        if let Some((inventory, admin)) = found.evidence.inventory.as_mut().zip(self.admin.clone()) {
            inventory.login = Some(admin);
        }
        let tokens = found.tokens.iter().map(|file| file.token.clone()).collect();
        self.tokens.extend(found.tokens);
        self.installation = found.installation;
        self.munge_socket = munge::socket(found.evidence.conf.as_ref().ok());
        let credential = found.credential.filter(|_| !self.withholds_credential);
        Examined { evidence: found.evidence, credential, tokens }
    }

    fn cross_examine(&mut self, call: &CrossExamine) -> CrossEvidence {
        peers::cross_examine(call, &self.installation, self.munge_socket.as_deref())
    }

    fn examine_fabric(&mut self, call: &ExamineFabric) -> Probed<serde_json::Value> {
        // Between the two readings that tell rising counters from old counts.
        const WATCH: std::time::Duration = std::time::Duration::from_secs(2);
        let access = fabric::Access { simulator: call.simulator.clone(), ..Default::default() };
        let evidence = fabric::gather(&access, WATCH).map_err(|error| error.to_string())?;
        serde_json::to_value(evidence).map_err(|error| error.to_string())
    }

    fn find_managers(&mut self, call: &FindManagers) -> Probed<FoundSubnets> {
        managers::find(call).map_err(|error| error.to_string())
    }

    fn read_gpus(&mut self) -> Probed<Option<protocol::evidence::GpuText>> {
        gpus::read(&Installation::default().environment())
    }

    fn tidy(&mut self) {
        let removals: Vec<_> = self.tokens.drain(..).map(|file| Pending::of_files(|| drop(file))).collect();
        for removal in removals {
            let _ = removal.wait();
        }
    }
}

/// The same cases on every run, so that a failure can be repeated.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(6818);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
