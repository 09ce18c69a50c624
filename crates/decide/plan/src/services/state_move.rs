//! Takes slurmctld's state out of a folder that a reboot may empty.

use protocol::{Resource, StateMove};

use super::slurm::SLURMCTLD;
use crate::{NodePlan, context::Context};

/// What slurmctld keeps in `StateSaveLocation`. That may be `/tmp` itself, so nothing else is taken along.
/// Each also has a copy that ends in `.old`.
const FILES: [&str; 18] = [
    "assoc_mgr_state",
    "assoc_usage",
    "burst_buffer_cray_state",
    "burst_buffer_lua_state",
    "fed_mgr_state",
    "front_end_state",
    "last_config_lite",
    "last_tres",
    "node_state",
    "nonstop_state",
    "part_state",
    "priority_last_decay_ran",
    "qos_usage",
    "resv_state",
    "slingshot_state",
    "switch_cray_state",
    "trigger_state",
    "dbd.messages",
];
const OTHERS: [&str; 8] = [
    "clustername",
    "job_state.old",
    "heartbeat",
    "jwt_hs256.key",
    "crontab",
    "env_cache",
    "job-history.txt",
    "beowright-budgets",
];

/// It comes after the new folder and right before `slurm.conf`, which must name a folder that holds the state.
pub fn plan(plan: &mut NodePlan, at: &Context) {
    let Some(from) = at.site.state_leaves.clone().filter(|_| at.is_primary()) else { return };
    let files = FILES.into_iter().flat_map(|name| [name.to_owned(), format!("{name}.old")]);
    let scripts = (0..10).map(|digit| format!("hash.{digit}"));
    let moved = StateMove {
        unit: SLURMCTLD.to_owned(),
        owner: "slurm".to_owned(),
        from,
        to: at.site.roster.state_dir.clone(),
        witness: "job_state".to_owned(),
        names: files.chain(OTHERS.map(str::to_owned)).chain(scripts).collect(),
    };
    plan.add(Resource::StateMove(moved)).restarts(&[SLURMCTLD]);
}
