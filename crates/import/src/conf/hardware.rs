//! What a `NodeName` line says besides names and addresses.

use model::Hardware;
use slurm::{ConfNode, Setting, options::Scope};

use super::{gpus, ledger::Ledger};
use crate::{file::Options, probe};

const LAYOUT: [&str; 5] = ["Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore"];

#[derive(Default)]
pub struct Figures {
    pub hardware: Option<Hardware>,
    pub gpus: Option<String>,
    pub options: Options,
}

/// The `hardware` and `options` under which Slurm sees the node as it did before.
pub fn figures(node: &ConfNode, ledger: &mut Ledger) -> Figures {
    let memory_mib = node.settings.find("RealMemory").and_then(Setting::number).filter(|&mib| mib > 0);
    let (sockets, cores_per_socket) = node.layout();
    // RealMemory is the least that can be installed. As an option it escapes the margin for the system.
    let hardware = memory_mib
        .map(|mib| Hardware { sockets, cores_per_socket, threads: node.threads(), memory: mib << 20 })
        .filter(|hardware| probe::hardware(hardware).is_ok());

    // Without this option Slurm is given one CPU for each core.
    let counts_cores = node.cpus() == sockets.saturating_mul(cores_per_socket);
    let cores_are_known = hardware.is_some() || node.get("CoresPerSocket").is_some();
    let keeps_cpus = !counts_cores || (!cores_are_known && node.get("CPUs").is_some());
    let mut options = Options::new();
    options.extend(keeps_cpus.then(|| ("CPUs", node.cpus().to_string())));
    options.extend(memory_mib.map(|mib| ("RealMemory", mib.to_string())));

    for setting in node
        .settings
        .iter()
        .filter(|setting| !["NodeAddr", "NodeHostname", "Gres"].iter().any(|key| setting.is(key)))
    {
        if setting.is("CPUs") && setting.number() != Some(node.cpus().into()) {
            ledger.list(
                setting,
                format!("it does not fit the sockets and cores, so Slurm counts {}", node.cpus()),
            );
        } else if setting.is("CPUs") && keeps_cpus {
            ledger.carry(setting);
        } else if setting.is("CPUs") || LAYOUT.iter().any(|key| setting.is(key)) {
            match hardware {
                Some(_) => ledger.carry(setting),
                None => ledger.list(setting, "left to discovery, as `hardware` needs the node's memory too"),
            }
        } else if setting.is("RealMemory") {
            match memory_mib {
                Some(_) => ledger.carry(setting),
                None => ledger.list(setting, "left to discovery, as a node cannot have no memory"),
            }
        } else if setting.is("State") && ["UNKNOWN", "IDLE"].contains(&&*setting.value.to_ascii_uppercase()) {
            ledger.list(setting, "not needed; a node's state follows from its registering");
        } else {
            options.extend(ledger.pass(Scope::Node, setting));
        }
    }
    Figures { hardware, gpus: gpus::of_node(node, ledger), options }
}
