//! One page for the cluster's users, and a job script for each partition.

use std::collections::BTreeSet;

use protocol::Bytes;
use slurm::format_minutes;
use spec::{Cluster, NodeAccess, Partition};
use text::size;

use super::{
    confinement::limits_memory,
    partitions::{Defaults, gives_whole_nodes, offers},
    slurm_conf::{history_file, option},
};
use crate::{NodePlan, Site, blueprint::Context};

const GUIDE: &str = "/etc/beowright/guide.md";

pub struct Files(Vec<(String, Bytes)>);

fn script_path(partition: &Partition) -> String {
    format!("/etc/beowright/jobs/{}.sbatch", partition.name)
}

impl Files {
    pub fn new(cluster: &Cluster, site: &Site) -> Self {
        let (mut page, mut files) = (introduction(cluster, site), Vec::new());
        for partition in &cluster.slurm.partitions {
            let script = script(cluster, site, partition);
            page += &format!(
                "\n{}\n`sbatch {}`:\n\n```sh\n{script}```\n",
                facts(cluster, site, partition),
                script_path(partition)
            );
            files.push((script_path(partition), script.into()));
        }
        files.push((GUIDE.to_owned(), page.into()));
        files.push((
            "/etc/motd.d/beowright".to_owned(),
            format!("How to run jobs on {}: {GUIDE}\n", cluster.name).into(),
        ));
        Self(files)
    }
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context, files: &Files) {
    if at.node.roles.login || at.node.roles.controller {
        for (path, content) in &files.0 {
            plan.file(path, content.clone());
        }
    }
}

fn introduction(cluster: &Cluster, site: &Site) -> String {
    // Some releases let only root run `sacct -c`.
    let has_database = cluster.slurm.accounting.is_some()
        || option(&cluster.slurm.options, "AccountingStorageType")
            .is_some_and(|kind| kind.ends_with("slurmdbd"));
    let history = match history_file(cluster, site) {
        _ if has_database => "`sacct` the jobs that have ended".to_owned(),
        Some(file) => {
            format!("`grep $USER {file}` on {} the jobs that have ended", cluster.controller().name)
        }
        None => "`squeue --me -t all` the jobs that have just ended".to_owned(),
    };
    let stopped =
        if limits_memory(cluster, site) { " A job that goes over its memory is stopped." } else { "" };
    let mut text = format!(
        "# Running jobs on {}\n\n`sbatch FILE` submits a job, `squeue --me` lists yours, and `scancel ID` ends one.\n\
         `sinfo` shows the nodes, and {history}.\n\n\
         - Ask for the time that you need with `--time`: a short job can start in a gap before a large one.\n\
         - `--mem` asks for more memory than the default.{stopped}\n",
        cluster.name
    );
    let shares: Vec<_> =
        cluster.shares.iter().filter(|share| Some(&share.path) != cluster.slurm.state_dir.as_ref()).collect();
    if !shares.is_empty() {
        let paths: Vec<_> = shares.iter().map(|share| share.path.as_str()).collect();
        text += &format!("- Submit from a folder that all nodes share: under {}.\n", paths.join(" or "));
    }
    if cluster.slurm.node_access == NodeAccess::Jobs {
        text += "- SSH to a compute node works only while a job of yours runs there.\n";
    }
    text
}

fn facts(cluster: &Cluster, site: &Site, partition: &Partition) -> String {
    let mib = |mib: u64| size::in_words(mib.saturating_mul(1 << 20));
    let time = |minutes: Option<u32>| minutes.map_or("no limit".to_owned(), |_| format_minutes(minutes));
    let kinds: BTreeSet<_> = offers(cluster, site, partition)
        .iter()
        .map(|offer| (offer.cpus, offer.memory_mib, offer.gpus))
        .collect();
    let kind = |&(cpus, memory, gpus): &(u64, u64, u64)| {
        format!(
            "{cpus} CPUs, {}{}",
            mib(memory),
            if gpus > 0 { format!(", {gpus} GPUs") } else { String::new() }
        )
    };
    let Defaults { memory_per_cpu_mib, cpus_per_gpu } = Defaults::of(cluster, site, partition);
    let defaults = [
        Some(format!("time {}", time(partition.default_minutes.or(partition.max_minutes)))),
        memory_per_cpu_mib.map(|memory| format!("{} for each CPU", mib(memory))),
        cpus_per_gpu.map(|cpus| format!("{cpus} CPUs for each GPU")),
    ];
    let limits = partition.per_user.unwrap_or_default();
    let counts = [
        (limits.running_jobs, "running jobs"),
        (limits.submitted_jobs, "jobs in the queue"),
        (limits.nodes, "nodes"),
        (limits.cpus, "CPUs"),
        (limits.gpus, "GPUs"),
    ];
    let counts = counts.into_iter().filter_map(|(count, what)| Some(format!("{} {what}", count?)));
    let sharing = if gives_whole_nodes(cluster, site, partition) {
        "a job gets whole nodes"
    } else {
        "jobs share nodes"
    };
    let lines = [
        (
            "Nodes",
            format!(
                "{}; {sharing}",
                nodeset::fold(partition.nodes.iter().map(|&position| &cluster.nodes[position].name))
            ),
        ),
        ("Each has", kinds.iter().map(kind).collect::<Vec<_>>().join("; or ")),
        ("Longest job", time(partition.max_minutes)),
        ("Defaults", defaults.into_iter().flatten().collect::<Vec<_>>().join(", ")),
        ("Most for one user", counts.chain(limits.memory_mib.map(mib)).collect::<Vec<_>>().join(", ")),
    ];
    let lines = lines
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(what, text)| format!("- {what}: {text}\n"));
    format!(
        "## Partition {}{}\n\n{}",
        partition.name,
        if partition.default { " (the default)" } else { "" },
        lines.collect::<String>()
    )
}

/// The smallest job, so that it is within every limit.
fn script(cluster: &Cluster, site: &Site, partition: &Partition) -> String {
    let has_gpus = offers(cluster, site, partition).iter().any(|offer| offer.gpus > 0);
    let (gpu, shown) =
        if has_gpus { ("#SBATCH --gres=gpu:1\n", " with GPU $CUDA_VISIBLE_DEVICES") } else { ("", "") };
    let most_cpus = partition.per_user.and_then(|limits| limits.cpus).map_or(u64::MAX, u64::from);
    let is_too_wide =
        Defaults::of(cluster, site, partition).cpus_per_gpu.is_some_and(|cpus| cpus > most_cpus);
    let gpu = gpu.to_owned() + if is_too_wide { "#SBATCH --cpus-per-task=1\n" } else { "" };
    format!(
        "#!/bin/bash\n#SBATCH --partition={}\n#SBATCH --ntasks=1\n{gpu}#SBATCH --time={}\n\n\
         # Put your program after srun. For MPI, raise --ntasks; for threads, add --cpus-per-task.\n\
         srun bash -c 'echo \"task $SLURM_PROCID on $(hostname){shown}\"'\n",
        partition.name,
        format_minutes(Some(partition.max_minutes.unwrap_or(10).min(10)))
    )
}
