//! The options that hold for the whole cluster.

use std::{collections::HashMap, path::Path};

use slurm::{Conf, Setting, options::Scope};

use super::{accounting, controllers, gpus, ledger::Ledger};
use crate::{file::Options, probe};

pub fn name(conf: &Conf, ledger: &mut Ledger) -> String {
    if let Some(setting) = conf.setting("ClusterName") {
        match probe::cluster_name(&setting.value) {
            Ok(()) => {
                ledger.carry(setting);
                return setting.value.to_ascii_lowercase();
            }
            Err(reason) => ledger.list(setting, reason),
        }
    }
    ledger.note("slurm.conf has no usable ClusterName, so the cluster is named \"cluster\"");
    "cluster".to_owned()
}

/// The folder stays where it is, however badly chosen, because the queue is in it.
pub fn state_dir(conf: &Conf, ledger: &mut Ledger) -> Option<String> {
    let Some(setting) = conf.setting("StateSaveLocation") else {
        ledger.note("state_dir is /var/spool, where Slurm keeps its queue when slurm.conf names no folder");
        return Some("/var/spool".to_owned());
    };
    let (_, path) = ledger.pass(Scope::Global, setting)?;
    if is_temporary(&path) {
        ledger.note(format!(
            "{}: state_dir {path} is a temporary folder, where the queue may not survive a reboot; \
             it is kept because the queue is there now",
            setting.place
        ));
    }
    Some(path)
}

pub fn is_temporary(folder: &str) -> bool {
    ["/tmp", "/var/tmp", "/run", "/var/run", "/dev/shm"].iter().any(|top| Path::new(folder).starts_with(top))
}

pub fn options(conf: &Conf, accounting: bool, ledger: &mut Ledger) -> Options {
    let lower = |setting: &Setting| setting.key.to_ascii_lowercase();
    let last: HashMap<String, usize> =
        conf.globals().map(|setting| (lower(setting), setting.index)).collect();
    let has_own_key = |setting: &Setting| {
        let always = controllers::KEYS.iter().chain(&["ClusterName", "StateSaveLocation", "GresTypes"]);
        always.chain(accounting::KEYS.iter().filter(|_| accounting)).any(|key| setting.is(key))
    };
    let in_force =
        conf.globals().filter(|setting| last[&lower(setting)] == setting.index && !has_own_key(setting));
    let mut options = in_force.filter_map(|setting| option(setting, ledger)).collect();
    keep_overrides(conf, &mut options, ledger);
    gpus::account_for_types(conf, ledger);
    list_other_lines(conf, ledger);
    note_defaults(conf, ledger);
    options
}

fn option(setting: &Setting, ledger: &mut Ledger) -> Option<(&'static str, String)> {
    let Setting { place, value, .. } = setting;
    if setting.is("SelectType") && value == "select/cons_res" {
        ledger.carry(setting);
        ledger.note(format!(
            "{place}: select/cons_res became select/cons_tres, which replaces it in Slurm 23.11; jobs survive that"
        ));
        return Some(("SelectType", "select/cons_tres".to_owned()));
    }
    if setting.is("MpiDefault") && !value.starts_with("pmix") {
        ledger.note(format!("{place}: remove MpiDefault to let a plain `srun` start Open MPI programs"));
    }
    // These two pass only with the value that every cluster gets, which needs no line.
    ledger.pass(Scope::Global, setting).filter(|(key, _)| !["SlurmUser", "AuthType"].contains(key))
}

/// Nodes that claim more than they have rely on `FastSchedule=2`, and would be drained without its successor.
fn keep_overrides(conf: &Conf, options: &mut Options, ledger: &mut Ledger) {
    let Some(setting) = conf.setting("FastSchedule").filter(|setting| setting.value == "2") else { return };
    ledger.list(setting, "Slurm dropped it in 20.02; SlurmdParameters=config_overrides takes its place");
    match options.iter_mut().find(|(key, _)| *key == "SlurmdParameters") {
        Some((_, list)) if list.contains("config_overrides") => {}
        Some((_, list)) => list.push_str(",config_overrides"),
        None => options.push(("SlurmdParameters", "config_overrides".to_owned())),
    }
}

fn list_other_lines(conf: &Conf, ledger: &mut Ledger) {
    for line in conf.other_lines() {
        let reason = if line.head().is("NodeSet") {
            "node sets are written out in the partitions that use them"
        } else if line.head().is("DownNodes") {
            "a node's state is not part of a cluster file; use `beowright node drain`"
        } else {
            "front-end nodes are not supported"
        };
        ledger.list_line(line, reason);
    }
}

/// What the old file leaves to Slurm, but a cluster file leaves to Beowright.
fn note_defaults(conf: &Conf, ledger: &mut Ledger) {
    if conf.get("SelectType").is_none() {
        ledger.note(
            "slurm.conf has no SelectType, so before Slurm 23.11 every job gets whole nodes; to keep that, \
             and the queue, set SelectType = \"select/linear\" under [slurm.options]",
        );
    }
    if conf.get("SlurmUser").is_none() {
        ledger.note("slurm.conf has no SlurmUser, so slurmctld runs as root; Beowright runs it as slurm");
    }
    let chosen = ["MpiDefault", "ProctrackType", "ReturnToService", "SelectTypeParameters", "TaskPlugin"];
    let unset: Vec<&str> = chosen.into_iter().filter(|key| conf.get(key).is_none()).collect();
    if !unset.is_empty() {
        let unset = unset.join(", ");
        ledger.note(format!("Beowright's default replaces Slurm's for {unset}; `beowright plan` shows it"));
    }
}
