//! What a `NodeName` line says besides names, addresses and `Gres`.

use protocol::Hardware;
use slurm::{ConfNode, Setting, options::Scope};

use super::ledger::Ledger;
use crate::{file::Options, probe};

const LAYOUT: [&str; 5] = ["Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore"];
/// What Slurm counts without `RealMemory`.
const DEFAULT_MEMORY_MIB: u64 = 1;

#[derive(Clone, Default)]
pub struct Figures {
    pub hardware: Option<Hardware>,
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

    let mut options = Options::new();
    // Without this option Slurm is given one CPU for each core.
    if hardware.is_none_or(|hardware| hardware.cores() != node.cpus()) {
        options.push(("CPUs", node.cpus().to_string()));
    }
    let boards = node.settings.find("Boards").and_then(Setting::number).filter(|&boards| boards > 1);
    options.extend(boards.map(|boards| ("Boards", boards.to_string())));
    if hardware.is_none() {
        let layout =
            [("Sockets", sockets), ("CoresPerSocket", cores_per_socket), ("ThreadsPerCore", node.threads())];
        options.extend(layout.map(|(key, count)| (key, count.to_string())));
    }
    options.push(("RealMemory", memory_mib.unwrap_or(DEFAULT_MEMORY_MIB).to_string()));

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
        } else if setting.is("CPUs") || LAYOUT.iter().any(|key| setting.is(key)) {
            ledger.carry(setting);
        } else if setting.is("RealMemory") {
            match memory_mib {
                Some(_) => ledger.carry(setting),
                None => ledger.list(setting, "a node cannot have no memory, so it gets 1 MiB"),
            }
        } else if setting.is("State") && ["UNKNOWN", "IDLE"].contains(&&*setting.value.to_ascii_uppercase()) {
            ledger.list(setting, "not needed; a node's state follows from its registering");
        } else {
            options.extend(ledger.pass(Scope::Node, setting));
        }
    }
    Figures { hardware, options }
}
