//! `[slurm]` and `[slurm.options]`.

use slurm::options::Scope;

use super::{
    nodes::Nodes,
    options::{self, Written},
    partitions,
};
use crate::{
    Slurm, SlurmOption,
    fault::{Fault, Faults},
    field::{Field, Table, Text},
    values::folder,
};

pub fn read(root: &Table, name: &Text, nodes: &Nodes) -> Result<Slurm, Faults> {
    let absent = toml_edit::Table::new();
    let table = root.optional("slurm", Field::table)?.unwrap_or(Table::root(&absent));
    let mut faults = Faults::default();
    let settings = faults.keep(settings(&table, name, nodes));
    let partitions = faults.keep(partitions::read(&table, nodes));
    let ((state_dir, options), partitions) = settings.zip(partitions).ok_or(faults)?;
    Ok(Slurm { state_dir, options, partitions })
}

fn settings(table: &Table, name: &Text, nodes: &Nodes) -> Result<(Option<String>, Vec<SlurmOption>), Faults> {
    let mut state_dir = table.optional("state_dir", |field| Ok((folder(&field.text()?)?, field.span())))?;
    let options = options::read(table, Scope::Global, |option| match option.name {
        "ClusterName" => {
            option.must_agree(option.value.eq_ignore_ascii_case(name.value), "`name`", &name.span)
        }
        "StateSaveLocation" => option.settle(folder(&option.text())?, "`state_dir`", &mut state_dir),
        "SlurmctldHost" | "ControlMachine" | "ControlAddr" | "BackupController" | "BackupAddr" => {
            names_controller(option, nodes)
        }
        "SlurmUser" => fixed(option, &["slurm"], "Slurm's files belong to the user `slurm`"),
        "AuthType" => fixed(option, &["auth/munge", "munge"], "the nodes authenticate with munge"),
        _ => Ok(true),
    })?;
    Ok((state_dir.map(|(path, _)| path), options))
}

fn names_controller(option: &Written, nodes: &Nodes) -> Result<bool, Fault> {
    let controller = &nodes.all[nodes.controller];
    let (name, address) = (controller.name.to_string(), controller.address.to_string());
    let value = &option.value;
    let agrees = match option.name {
        "SlurmctldHost" => *value == name || *value == format!("{name}({address})"),
        "ControlMachine" => *value == name,
        "ControlAddr" => *value == name || *value == address,
        _ => false,
    };
    let role = format!("the role `controller`, which only `{name}` at {address} has");
    option.must_agree(agrees, &role, &nodes.controller_span)
}

/// Drops an option that has only one workable value.
fn fixed(option: &Written, spellings: &[&str], why: &str) -> Result<bool, Fault> {
    if spellings.contains(&option.value.as_str()) {
        return Ok(false);
    }
    let message = format!("`{}` cannot be {}: {why}", option.name, option.text().quoted());
    Err(Fault::new(&option.key_span, message, "remove the option"))
}
