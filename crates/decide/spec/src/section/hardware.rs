//! A node group's `hardware`, and the `options` that must fit it.

use std::sync::Arc;

use protocol::Hardware;
use slurm::{gres::resources_in, options::Scope};

use super::{
    gpus,
    options::{self, Written},
    slurm_lines,
};
use crate::{
    GpuGroup, SlurmDefaults, SlurmLine, SlurmOption,
    fault::{Fault, Faults, Span},
    field::{Field, Table},
    layout::{CORES_PER_SOCKET, CPUS_OF_A_NODE, SOCKETS, THREADS},
    values,
};

/// 1024T.
pub const MAX_MEMORY_MIB: u64 = 1 << 30;
const MIN_MEMORY_MIB: u64 = 64;

/// What all nodes of a group have in common.
pub struct Declared {
    pub hardware: Option<Hardware>,
    pub gpus: Option<Arc<[GpuGroup]>>,
    pub options: Arc<[SlurmOption]>,
    pub gres: Option<Arc<[SlurmLine]>>,
}

pub fn read(group: &Table, defaults: SlurmDefaults) -> Result<Declared, Faults> {
    let table = group.optional("hardware", Field::table)?;
    let gpus = table.as_ref().map(|table| table.located("gpus", gpus::read)).transpose()?.flatten();
    let beyond_gpus = table.filter(|table| gpus.is_none() || table.fields().count() > 1);
    let declared =
        beyond_gpus.map(|table| hardware(&table).map(|hardware| (hardware, table.span))).transpose()?;
    let options = options::read(group, Scope::Node, |option| match option.name {
        "Gres" => gres_passes(option, gpus.as_ref(), defaults),
        // `hardware` has no boards, needs the memory, and holds only figures that a real machine may have.
        "Boards" if defaults == SlurmDefaults::Slurm => Ok(true),
        "Sockets" | "CoresPerSocket" | "ThreadsPerCore"
            if defaults == SlurmDefaults::Slurm && declared.is_none() =>
        {
            Ok(true)
        }
        _ => passes(option, declared.as_ref()),
    })?;
    Ok(Declared {
        hardware: declared.map(|(hardware, _)| hardware),
        gpus: gpus.map(|(gpus, _)| gpus.into()),
        options: options.into(),
        gres: slurm_lines::gres(group)?.map(Into::into),
    })
}

/// Beside `gpus`, it names the same GPUs or none, and may add other resources.
fn gres_passes(
    option: &Written,
    gpus: Option<&(Vec<GpuGroup>, Span)>,
    defaults: SlurmDefaults,
) -> Result<bool, Fault> {
    let Some((gpus, span)) = gpus else { return Ok(true) };
    let (named, others): (Vec<_>, Vec<_>) = resources_in(&option.value).partition(|item| item.name == "gpu");
    let only_adds = named.is_empty() && !others.is_empty();
    option.must_agree(only_adds || gpus::are_all_of(&named, gpus), "`gpus`", span)?;
    Ok(!others.is_empty() || defaults == SlurmDefaults::Slurm)
}

fn hardware(table: &Table) -> Result<Hardware, Fault> {
    let hardware = Hardware {
        sockets: table.optional("sockets", |field| field.number(&SOCKETS))?.unwrap_or(1),
        cores_per_socket: table.require("cores_per_socket", "8")?.number(&CORES_PER_SOCKET)?,
        threads: table.optional("threads", |field| field.number(&THREADS))?.unwrap_or(1),
        memory: values::size(&table.require("memory", "\"32G\"")?, MIN_MEMORY_MIB..=MAX_MEMORY_MIB)?,
    };
    if threads(&hardware) > u64::from(*CPUS_OF_A_NODE.end()) {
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
