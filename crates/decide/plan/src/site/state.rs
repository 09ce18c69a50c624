//! Keeps Slurm's saved queue within its reach: the same name, folder, owner and controller.

use std::{collections::HashMap, path::Path};

use platform::Platform;
use protocol::{Facts, PathInfo, Warnings, evidence::Daemon};
use slurm::Conf;
use spec::Cluster;

use super::{Known, NodeProfile, Observed, Refusal, grouped};
use crate::{
    Roster,
    derived::{
        options::option,
        slurm_state::{script_folders, state_files},
    },
};

const STATE: &str = "clustername, *_state, hash.* and job-history.txt";

/// Where the controller keeps its state now, if Slurm was ever set up.
pub fn state_folder_in_use<'a>(roster: Option<&'a Roster>, conf: Option<&'a Conf>) -> Option<&'a str> {
    let configured = conf.map(|conf| conf.get("StateSaveLocation").unwrap_or("/var/spool"));
    roster.map(|roster| roster.state_dir.as_str()).or(configured)
}

/// A share is another machine's disk, wherever it is mounted.
fn is_temporary(cluster: &Cluster, folder: &str) -> bool {
    let lies_in = |top: &str| Path::new(folder).starts_with(top);
    ["/tmp", "/var/tmp", "/run", "/var/run", "/dev/shm"].into_iter().any(lies_in)
        && !cluster.shares.iter().any(|share| lies_in(&share.path))
}

/// The file's `state_dir`, unless a reboot can erase it.
fn declared(cluster: &Cluster) -> Option<&str> {
    cluster.slurm.state_dir.as_deref().filter(|folder| !is_temporary(cluster, folder))
}

fn holds_state(seen: &Observed, folder: &str) -> bool {
    state_files(folder).iter().any(|file| seen.state.exists(file))
}

/// The temporary folder from which the state must move. `slurm.conf` counts first, since a run that was cut off
/// has already written the new folder into the roster.
pub fn folder_to_leave(cluster: &Cluster, seen: &Observed) -> Option<String> {
    let named = [state_folder_in_use(None, seen.conf), state_folder_in_use(seen.roster, None)];
    let is_live = |folder: &&str| seen.controller.runs(Daemon::Slurmctld.unit()) || holds_state(seen, folder);
    named
        .into_iter()
        .flatten()
        .filter(|folder| is_temporary(cluster, folder))
        .find(is_live)
        .map(str::to_owned)
}

/// The state and spool folders of a new cluster.
pub fn usual_folders(cluster: &Cluster, platform: &Platform) -> (String, String) {
    (
        declared(cluster).map_or_else(|| platform.slurm_state(Daemon::Slurmctld.unit()), str::to_owned),
        option(&cluster.slurm.options, "SlurmdSpoolDir")
            .map_or_else(|| platform.slurm_state(Daemon::Slurmd.unit()), str::to_owned),
    )
}

pub fn settle(
    cluster: &Cluster,
    seen: &Observed,
    controller: &NodeProfile,
    slurm_uid: u32,
    refusals: &mut Vec<Refusal>,
    warnings: &mut Warnings,
) -> (String, String) {
    let head = &cluster.controller().name;
    let holds_state = |folder: &str| holds_state(seen, folder);
    let parts = |folder: &str| -> Vec<_> {
        script_folders(folder).chain(state_files(folder)).map(|path| seen.state.exists(&path)).collect()
    };
    let is_copy = |old: &str, new: &str| parts(old).into_iter().zip(parts(new)).all(|(old, new)| new || !old);
    let running = seen.controller.runs(Daemon::Slurmctld.unit());
    let in_use = state_folder_in_use(seen.roster, seen.conf)
        .filter(|folder| seen.roster.is_some() || running || holds_state(folder));
    let (mut state_dir, mut spool_dir) = usual_folders(cluster, controller.platform);

    if let Some(old) = in_use {
        let lasts = !is_temporary(cluster, old);
        if lasts && declared(cluster).is_none() {
            old.clone_into(&mut state_dir);
        } else if lasts
            && Path::new(old) != Path::new(&state_dir)
            && holds_state(old)
            && (running || !is_copy(old, &state_dir))
        {
            refusals.push(Refusal::new(
                format!("Slurm keeps its queue in {old} on {head}, and `state_dir` names {state_dir}: the queue would be lost"),
                format!("set state_dir = \"{old}\"; or stop slurmctld, copy {STATE} with `cp -a`, and apply again"),
            ));
        }
        let configured = seen.conf.map(|conf| conf.get("SlurmdSpoolDir").unwrap_or("/var/spool/slurmd"));
        let old_spool = seen.roster.map(|roster| roster.spool_dir.as_str()).or(configured);
        if let Some(old) = old_spool.filter(|old| {
            !is_temporary(cluster, old) && option(&cluster.slurm.options, "SlurmdSpoolDir").is_none()
        }) {
            old.clone_into(&mut spool_dir);
        }
    }
    if let Some(folder) = cluster.slurm.state_dir.as_ref().filter(|_| declared(cluster).is_none()) {
        warnings.push(format!(
            "a reboot can erase {folder}, so Slurm's queue is kept in {state_dir} on {head}; take `state_dir` out of the file"
        ));
    }
    for folder in folder_to_leave(cluster, seen).iter().chain([&state_dir]) {
        check_saved(cluster, seen, folder, slurm_uid, refusals);
    }
    (state_dir, spool_dir)
}

/// What is saved in this folder must be this cluster's, and readable.
fn check_saved(
    cluster: &Cluster,
    seen: &Observed,
    state_dir: &str,
    slurm_uid: u32,
    refusals: &mut Vec<Refusal>,
) {
    let head = &cluster.controller().name;
    let [name_file, job_file] = state_files(state_dir);
    // From 24.11 on, a cluster id follows the name.
    let saved_name = seen
        .state
        .content(&name_file)
        .map(|saved| saved.text().split('|').next().unwrap_or_default().trim().to_lowercase());
    if let Some(saved) = saved_name.filter(|saved| !saved.is_empty() && *saved != cluster.name) {
        refusals.push(Refusal::new(
            format!("the state in {state_dir} on {head} belongs to the cluster {saved}, and the file says {}: its queue would be lost", cluster.name),
            format!("set name = \"{saved}\"; or, to start afresh, stop slurmctld and move its files out of {state_dir}"),
        ));
    }
    match seen.state.get(&job_file) {
        PathInfo::File { uid, .. } if *uid != slurm_uid => refusals.push(Refusal::new(
            format!("the state in {state_dir} on {head} belongs to uid {uid}, and the user slurm ({slurm_uid}) could not read it"),
            "stop slurmctld, give its files and their folder to slurm with `chown`, and apply again",
        )),
        PathInfo::Unknown(why) => refusals.push(Refusal::new(format!("cannot look at {job_file} on {head}: {why}"), "repair that first")),
        _ => {}
    }
}

/// A node that answers to another controller shows that the queue lives elsewhere.
pub fn other_controller(cluster: &Cluster, head_facts: &Facts, known: &Known) -> Vec<Refusal> {
    let head = &cluster.controller().name;
    let is_head = |host: &str| {
        let short = |host: &str| host.split('.').next().unwrap_or_default().to_owned();
        [head.as_str(), &head_facts.hostname, "localhost"].map(short).contains(&short(host))
    };
    // For each different file: its controller if that is another, and whether it bears our name.
    let mut verdicts = HashMap::new();
    let mut witnesses = Vec::new();
    for &(name, facts) in known {
        let Some(text) = crate::installed_slurm::content_in_use(facts, "slurm.conf") else {
            continue;
        };
        let verdict = verdicts.entry(&**text).or_insert_with(|| {
            let conf = Conf::parse("slurm.conf", &text.text(), &mut |_| Ok(String::new())).ok()?;
            let is_ours =
                conf.get("ClusterName").is_some_and(|name| name.eq_ignore_ascii_case(&cluster.name));
            Some((conf.controllers().first().filter(|host| !is_head(host))?.to_string(), is_ours))
        });
        let Some((primary, is_ours)) = verdict else { continue };
        // A machine that only has an old file lying about is simply taken over.
        if facts.runs(Daemon::Slurmctld.unit())
            || facts.runs(Daemon::Slurmd.unit())
            || name == head && *is_ours
        {
            witnesses.push((name, primary.clone()));
        }
    }
    let refusal = |(nodes, primary)| {
        Refusal::new(
            format!(
                "Slurm on {nodes} has {primary} as its controller, and the file says {head}: its jobs would be lost"
            ),
            format!(
                "give {primary} the role \"controller\"; or move it with `beowright restore`; or, to start afresh, stop Slurm on {nodes} and move its slurm.conf away"
            ),
        )
    };
    grouped(witnesses).into_iter().map(refusal).collect()
}
