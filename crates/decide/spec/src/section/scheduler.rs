//! `[slurm]` and `[slurm.options]`.

use slurm::options::{Scope, Section};

use super::{
    accounts,
    limits::{self, Inherited},
    nodes::Nodes,
    notes::Notes,
    options::{self, Written},
    partitions, policy, slurm_lines, standby,
};
use crate::{
    Node, NodeAccess, Share, Sharing, Slurm, SlurmDefaults, SlurmOption, User,
    fault::{Fault, Faults, Span},
    field::{Field, Table, Text},
    layout::{NODE_ACCESS, SLURM_DEFAULTS},
    values::folder,
};

const SLURMDBD_PORT: &str = "6819";

/// `shares` is `None` when they have a fault of their own. Without accounting, `users` lose their accounts.
pub fn read(
    root: &Table,
    name: &Text,
    nodes: &Nodes,
    shares: Option<&[Share]>,
    users: &mut [User],
    notes: &mut Notes,
) -> Result<Slurm, Faults> {
    let absent = toml_edit::Table::new();
    let table = root.optional("slurm", Field::table)?.unwrap_or(Table::root(&absent));
    let mut keys = Keys::read(&table)?;
    let defaults = defaults(root)?;
    let inherited =
        Inherited { defaults, sharing: keys.sharing.clone(), accounting: keys.accounting.is_some() };
    let mut faults = Faults::default();
    let options = faults.keep(global_options(&table, &mut keys, name, nodes, defaults));
    let other_files = faults.keep(cgroup(&table)).zip(faults.keep(slurm_lines::of_slurm_conf(&table, nodes)));
    let accounts = faults.keep(accounts::declared(&table, inherited.accounting));
    let partitions = faults.keep(partitions::read(&table, nodes, &inherited));
    let (((options, accounts), partitions), (cgroup, lines)) =
        options.zip(accounts).zip(partitions).zip(other_files).ok_or(faults)?;
    if let Some(shares) = shares {
        standby::check_state_dir(keys.state_dir.as_ref(), nodes, shares)?;
    }
    policy::check_options(&table, &accounts, &partitions)?;
    policy::note_idle_preemption(&partitions, notes);
    if !inherited.accounting {
        accounts::set_aside(&accounts, users, notes);
    }
    Ok(Slurm {
        source: Default::default(),
        defaults,
        cgroup,
        lines,
        state_dir: keys.state_dir.map(|(path, _)| path),
        accounting: keys.accounting.map(|_| accounts::with_those_of_users(accounts, users)),
        node_access: keys.job_access.map_or(NodeAccess::Open, |(access, _)| access),
        options,
        partitions,
    })
}

pub fn defaults(root: &Table) -> Result<SlurmDefaults, Fault> {
    let choose =
        |field: &Field| field.choice(SLURM_DEFAULTS, [SlurmDefaults::Beowright, SlurmDefaults::Slurm]);
    let chosen = root.optional("slurm", |slurm| slurm.table()?.optional("defaults", choose))?;
    Ok(chosen.flatten().unwrap_or(SlurmDefaults::Beowright))
}

fn cgroup(slurm: &Table) -> Result<Option<Vec<SlurmOption>>, Faults> {
    let read =
        |table: Table| options::read_fields(&Vec::from_iter(table.fields()), Section::Cgroup, |_| Ok(true));
    slurm.optional("cgroup", Field::table)?.map(read).transpose()
}

/// The keys that an option can contradict, each with its place.
struct Keys {
    state_dir: Option<(String, Span)>,
    sharing: Option<(Sharing, Span)>,
    /// Only when it is on: otherwise the options may name a database elsewhere.
    accounting: Option<(bool, Span)>,
    /// Only when access is by job.
    job_access: Option<(NodeAccess, Span)>,
}

impl Keys {
    fn read(table: &Table) -> Result<Self, Fault> {
        let access = |field: &Field| field.choice(NODE_ACCESS, [NodeAccess::Open, NodeAccess::Jobs]);
        Ok(Self {
            state_dir: table.located("state_dir", |field| folder(&field.text()?))?,
            sharing: table.located("sharing", limits::sharing)?,
            accounting: table.located("accounting", Field::flag)?.filter(|(on, _)| *on),
            job_access: table
                .located("node_access", access)?
                .filter(|(access, _)| *access == NodeAccess::Jobs),
        })
    }
}

fn global_options(
    table: &Table,
    keys: &mut Keys,
    name: &Text,
    nodes: &Nodes,
    defaults: SlurmDefaults,
) -> Result<Vec<SlurmOption>, Faults> {
    let any_sharing = keys.sharing.clone().or_else(|| first_sharing_of_a_partition(table));
    let mut options = options::read(table, Scope::Global, |option| match option.name {
        "PowerAction" => Err(option.set_by("`lines` in [slurm]")),
        "ClusterName" => {
            option.must_agree(option.value.eq_ignore_ascii_case(name.value), "`name`", &name.span)
        }
        "StateSaveLocation" => option.settle(folder(&option.text())?, "`state_dir`", &mut keys.state_dir),
        "SlurmctldHost" | "ControlMachine" | "ControlAddr" | "BackupController" | "BackupAddr" => {
            names_controllers(option, nodes)
        }
        "SlurmUser" => fixed(option, &["slurm"], "Slurm's files belong to the user `slurm`"),
        "AuthType" if is_plugin(option, "auth/", "slurm") => Ok(true),
        "AuthType" => {
            fixed(option, &["auth/munge", "munge"], "the nodes authenticate with munge or auth/slurm")
        }
        "SelectType" => {
            option.yields_to(&any_sharing, "`sharing`", |_| is_plugin(option, "select/", "cons_tres"))
        }
        "ProctrackType" => {
            option.yields_to(&keys.job_access, "`node_access`", |_| is_plugin(option, "proctrack/", "cgroup"))
        }
        "AccountingStorageType" => option.yields_to(&keys.accounting, "`accounting`", |_| {
            is_plugin(option, "accounting_storage/", "slurmdbd")
        }),
        "AccountingStorageHost" => option.yields_to(&keys.accounting, "`accounting`", |_| {
            reaches(&option.value, &nodes.all[nodes.controller])
        }),
        "AccountingStoragePort" => {
            option.yields_to(&keys.accounting, "`accounting`", |_| option.value == SLURMDBD_PORT)
        }
        _ => Ok(true),
    })?;
    // `sharing` rests on it, and before 23.11 Slurm's own default is another.
    if defaults == SlurmDefaults::Slurm && any_sharing.is_some() {
        options.push(SlurmOption { key: "SelectType".to_owned(), value: "select/cons_tres".to_owned() });
    }
    Ok(options)
}

/// Its faults are reported with the partition.
fn first_sharing_of_a_partition(slurm: &Table) -> Option<(Sharing, Span)> {
    let partitions = slurm.fields_of("partitions").ok()?;
    partitions.iter().find_map(|field| field.table().ok()?.located("sharing", limits::sharing).ok()?)
}

fn is_plugin(option: &Written, prefix: &str, plugin: &str) -> bool {
    option.value.strip_prefix(prefix).unwrap_or(&option.value) == plugin
}

fn reaches(host: &str, node: &Node) -> bool {
    host == node.name.as_str() || host.parse() == Ok(node.address)
}

fn names_controllers(option: &Written, nodes: &Nodes) -> Result<bool, Fault> {
    let primary = &nodes.all[nodes.controller];
    let standby = nodes.standby.as_ref().map(|(index, _)| &nodes.all[*index]);
    let value = option.value.as_str();
    let is_host = |host: &str, Node { name, address, .. }: &Node| {
        host == name.as_str() || host == format!("{name}({address})")
    };
    let agrees = match (option.name, standby) {
        ("SlurmctldHost", Some(standby)) if value.contains(',') => value
            .split_once(',')
            .is_some_and(|(first, second)| is_host(first, primary) && is_host(second, standby)),
        ("SlurmctldHost", _) => is_host(value, primary),
        ("ControlMachine", _) => value == primary.name.as_str(),
        ("ControlAddr", _) => reaches(value, primary),
        ("BackupController", Some(standby)) => value == standby.name.as_str(),
        ("BackupAddr", Some(standby)) => reaches(value, standby),
        _ => false,
    };
    let at = |node: &Node| format!("`{}` at {}", node.name, node.address);
    let holders = match standby {
        Some(standby) => format!("{} and its standby {} have", at(primary), at(standby)),
        None => format!("only {} has", at(primary)),
    };
    option.must_agree(agrees, &format!("the role `controller`, which {holders}"), &nodes.controller_span)
}

/// Drops an option that has only one workable value.
fn fixed(option: &Written, spellings: &[&str], why: &str) -> Result<bool, Fault> {
    if spellings.contains(&option.value.as_str()) {
        return Ok(false);
    }
    let message = format!("`{}` cannot be {}: {why}", option.name, option.text().quoted());
    Err(Fault::new(&option.key_span, message, "remove the option"))
}
