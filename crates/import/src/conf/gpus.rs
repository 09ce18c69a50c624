//! A node's `Gres`, and `GresTypes`.

use slurm::{Conf, ConfNode};

use super::ledger::Ledger;
use crate::probe;

/// For a node on which Slurm has no GPUs. Discovered ones would be closed to jobs that do not ask for them.
pub const NONE: &str = "0";

const ONLY_GPUS: &str = "of the generic resources, only GPUs are carried over";

/// The node's `gpus`, or `None` where they are left to discovery.
pub fn of_node(node: &ConfNode, ledger: &mut Ledger) -> Option<String> {
    let Some(setting) = node.settings.find("Gres") else { return Some(NONE.to_owned()) };
    let entries = setting.value.split(',').filter(|entry| !entry.is_empty());
    let (groups, others): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry.split(':').next() == Some("gpu"));
    let groups: Vec<_> = groups.into_iter().map(group).collect();
    let gpus = if groups.is_empty() { NONE.to_owned() } else { groups.join(",") };
    if let Err(reason) = probe::gpus(&gpus) {
        ledger.list(setting, format!("left to discovery, as {reason}"));
        return None;
    }
    if others.is_empty() {
        ledger.carry(setting);
    } else {
        ledger.list(setting, ONLY_GPUS);
    }
    Some(gpus)
}

/// Slurm counts one where the last field does not start with a digit.
fn group(entry: &str) -> String {
    let Some(rest) = entry.strip_prefix("gpu:") else { return "1".to_owned() };
    let has_count =
        rest.rsplit(':').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_digit()));
    if has_count { rest.to_owned() } else { format!("{rest}:1") }
}

/// `GresTypes=gpu` follows from the nodes' GPUs, so it needs no line.
pub fn account_for_types(conf: &Conf, ledger: &mut Ledger) {
    match conf.setting("GresTypes") {
        Some(setting) if setting.value == "gpu" => ledger.carry(setting),
        Some(setting) => ledger.list(setting, ONLY_GPUS),
        None => {}
    }
}

pub fn are_on(node: &ConfNode) -> bool {
    node.get("Gres").is_some_and(|gres| gres.split(',').any(|entry| entry.split(':').next() == Some("gpu")))
}
