//! Keeps Slurm's saved queue within its reach: the same name, folder, owner and controller.

use std::path::Path;

use model::{Facts, PathInfo};
use slurm::Conf;
use spec::Cluster;

use super::{Known, Machine, Observed, Refusal};
use crate::{
    Release, Roster,
    services::{
        slurm::{SLURMCTLD, SLURMD},
        slurm_conf::option,
    },
    survey::state_files,
};

/// Where the controller keeps its state now, if Slurm was ever set up.
pub fn state_folder_in_use<'a>(roster: Option<&'a Roster>, conf: Option<&'a Conf>) -> Option<&'a str> {
    let configured = conf.map(|conf| conf.get("StateSaveLocation").unwrap_or("/var/spool"));
    roster.map(|roster| roster.state_dir.as_str()).or(configured)
}

fn is_temporary(folder: &str) -> bool {
    ["/tmp", "/var/tmp", "/run", "/var/run", "/dev/shm"].iter().any(|top| Path::new(folder).starts_with(top))
}

/// The state and spool folders of a new cluster.
pub fn usual_folders(cluster: &Cluster, release: &Release) -> (String, String) {
    (
        cluster.slurm.state_dir.clone().unwrap_or_else(|| release.slurm_state(SLURMCTLD)),
        option(&cluster.slurm.options, "SlurmdSpoolDir")
            .map_or_else(|| release.slurm_state(SLURMD), str::to_owned),
    )
}

pub fn settle(
    cluster: &Cluster,
    seen: &Observed,
    controller: &Machine,
    slurm_uid: u32,
    refusals: &mut Vec<Refusal>,
    warnings: &mut Vec<String>,
) -> (String, String) {
    let head = &cluster.controller().name;
    let holds_state = |folder: &str| state_files(folder).iter().any(|file| seen.state.exists(file));
    let running = seen.controller.runs(SLURMCTLD);
    let in_use = state_folder_in_use(seen.roster, seen.conf)
        .filter(|folder| seen.roster.is_some() || running || holds_state(folder));
    let (mut state_dir, mut spool_dir) = usual_folders(cluster, controller.release);

    if let Some(old) = in_use {
        if cluster.slurm.state_dir.is_none() {
            old.clone_into(&mut state_dir);
        } else if Path::new(old) != Path::new(&state_dir)
            && holds_state(old)
            && (running || !holds_state(&state_dir))
        {
            refusals.push(Refusal::new(
                format!("Slurm keeps its queue in {old} on {head}, and `state_dir` names {state_dir}: the queue would be lost"),
                format!("set state_dir = \"{old}\"; or stop slurmctld, copy its files with `cp -a`, and apply again"),
            ));
        }
        let configured = seen.conf.map(|conf| conf.get("SlurmdSpoolDir").unwrap_or("/var/spool/slurmd"));
        let old_spool = seen.roster.map(|roster| roster.spool_dir.as_str()).or(configured);
        if let Some(old) = old_spool
            .filter(|old| !is_temporary(old) && option(&cluster.slurm.options, "SlurmdSpoolDir").is_none())
        {
            old.clone_into(&mut spool_dir);
        }
    }
    if is_temporary(&state_dir) {
        warnings.push(format!(
            "Slurm's queue stays in {state_dir} on {head}, where a reboot can erase it. To move it: stop slurmctld, \
             copy its files to a lasting folder with `cp -a`, set `state_dir`, and apply"
        ));
    }

    let [name_file, job_file] = state_files(&state_dir);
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
    (state_dir, spool_dir)
}

/// A node that answers to another controller shows that the queue lives elsewhere.
pub fn other_controller(cluster: &Cluster, known: &Known) -> Option<Refusal> {
    let head = &cluster.controller().name;
    let own = known.iter().find(|(name, _)| *name == head).map(|(_, facts)| *facts)?;
    let is_head = |host: &str| {
        host.split('.').next().is_some_and(|short| short == head.as_str() || short == own.hostname)
            || host == "localhost"
    };
    let primary = |facts: &Facts| {
        let text = facts.sight.content(&Release::of(&facts.os)?.slurm_conf())?.text();
        let conf = Conf::parse("slurm.conf", &text, &mut |_| Ok(String::new())).ok()?;
        let is_ours = conf.get("ClusterName").is_some_and(|name| name.eq_ignore_ascii_case(&cluster.name));
        let counts = is_ours || facts.runs(SLURMCTLD) || facts.runs(SLURMD);
        conf.controllers().first().filter(|host| counts && !is_head(host)).map(|&host| host.to_owned())
    };
    // A worker that still has another cluster's file is simply taken over.
    let mut witnesses = known.iter().filter(|(name, facts)| *name == head || facts.runs(SLURMCTLD));
    let (node, primary) = witnesses.find_map(|(name, facts)| Some((name, primary(facts)?)))?;
    Some(Refusal::new(
        format!(
            "Slurm on {node} has {primary} as its controller, and the file says {head}: the queue would be left behind"
        ),
        format!(
            "give {primary} the role \"controller\"; or, to start afresh, stop Slurm on {node} and move its slurm.conf away"
        ),
    ))
}
