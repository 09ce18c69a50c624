//! A node group's `hardware`, and the `options` that must fit it.

use model::Hardware;
use slurm::options::Scope;

use super::options::{self, Written};
use crate::{
    SlurmOption,
    fault::{Fault, Faults, Span},
    field::{Field, Table},
    layout::{CORES_PER_SOCKET, SOCKETS, THREADS},
    values,
};

/// 1024T.
pub const MAX_MEMORY_MIB: u64 = 1 << 30;
const MIN_MEMORY_MIB: u64 = 64;

pub fn read(group: &Table) -> Result<(Option<Hardware>, Vec<SlurmOption>), Faults> {
    let declared = group.optional("hardware", |field| Ok((hardware(field)?, field.span())))?;
    let options = options::read(group, Scope::Node, |option| passes(option, declared.as_ref()))?;
    Ok((declared.map(|(hardware, _)| hardware), options))
}

fn hardware(field: &Field) -> Result<Hardware, Fault> {
    let table = field.table()?;
    let hardware = Hardware {
        sockets: table.optional("sockets", |field| field.number(&SOCKETS))?.unwrap_or(1),
        cores_per_socket: table.require("cores_per_socket", "8")?.number(&CORES_PER_SOCKET)?,
        threads: table.optional("threads", |field| field.number(&THREADS))?.unwrap_or(1),
        memory: values::memory(&table.require("memory", "\"32G\"")?, MIN_MEMORY_MIB..=MAX_MEMORY_MIB)?,
    };
    // Slurm counts them in 16 bits and keeps the two highest numbers for itself.
    if threads(&hardware) >= u64::from(u16::MAX - 1) {
        let message = format!("{} hardware threads are more than Slurm can count", threads(&hardware));
        return Err(Fault::new(&table.span, message, "`threads` is per core, and cores are per socket"));
    }
    Ok(hardware)
}

fn threads(hardware: &Hardware) -> u64 {
    u64::from(hardware.cores()) * u64::from(hardware.threads)
}

fn passes(option: &Written, declared: Option<&(Hardware, Span)>) -> Result<bool, Fault> {
    let (installed, unit): (fn(&Hardware) -> u64, _) = match option.name {
        "NodeHostname" => return Err(option.set_by("`names`")),
        "NodeAddr" => return Err(option.set_by("`addresses`")),
        "Sockets" | "CoresPerSocket" | "ThreadsPerCore" | "Boards" | "SocketsPerBoard" => {
            return Err(option.set_by("`hardware`"));
        }
        "CPUs" | "Procs" => (threads, "hardware threads"),
        "RealMemory" => (Hardware::memory_mib, "MiB"),
        _ => return Ok(true),
    };
    let claimed = option.value.parse::<u64>().ok().filter(|&claimed| claimed > 0).ok_or_else(|| {
        let message = format!("`{}` must be a number of {unit}", option.name);
        Fault::new(&option.value_span, message, "write a whole number above 0, without a unit")
    })?;
    match declared {
        Some((hardware, span)) if claimed > installed(hardware) => {
            Err(option.contradicts(&format!("`hardware`, which has {} {unit}", installed(hardware)), span))
        }
        _ => Ok(true),
    }
}
