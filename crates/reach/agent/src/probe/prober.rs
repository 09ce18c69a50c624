//! Answers the calls of `check` and of the monitor.

use protocol::{
    evidence::{CrossEvidence, CrossExamine, Examine, ExamineFabric, Examined, Probed},
    rdma::{FindManagers, FoundSubnets},
};

use crate::probe::{
    background::Pending, gpus, installation::Installation, managers, munge, node, peers, shares::TokenFile,
};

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

impl Prober {
    /// For a caller who is not root.
    pub(super) fn for_the_monitor(admin: Option<String>) -> Self {
        Self { withholds_credential: true, admin, ..Self::default() }
    }

    pub fn examine(&mut self, call: &Examine) -> Examined {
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

    pub fn cross_examine(&mut self, call: &CrossExamine) -> CrossEvidence {
        peers::cross_examine(call, &self.installation, self.munge_socket.as_deref())
    }

    pub fn examine_fabric(&mut self, call: &ExamineFabric) -> Probed<serde_json::Value> {
        // Between the two readings that tell rising counters from old counts.
        const WATCH: std::time::Duration = std::time::Duration::from_secs(2);
        let access = fabric::Access { simulator: call.simulator.clone(), ..Default::default() };
        let evidence = fabric::gather(&access, WATCH).map_err(|error| error.to_string())?;
        serde_json::to_value(evidence).map_err(|error| error.to_string())
    }

    pub fn find_managers(&mut self, call: &FindManagers) -> Probed<FoundSubnets> {
        managers::find(call).map_err(|error| error.to_string())
    }

    pub fn read_gpus(&mut self) -> Probed<Option<protocol::evidence::GpuText>> {
        gpus::read(&Installation::default().environment())
    }

    pub fn tidy(&mut self) {
        let removals: Vec<_> = self.tokens.drain(..).map(|file| Pending::of_files(|| drop(file))).collect();
        for removal in removals {
            let _ = removal.wait();
        }
    }
}
