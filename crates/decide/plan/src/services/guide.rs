//! One page for the cluster's users, and a job script for each partition.

use std::collections::BTreeSet;

use askama::Template;
use protocol::Bytes;
use slurm::format_minutes;
use spec::{Budget, Cluster, NodeAccess, Partition, SlurmDefaults};
use text::size;

use super::{confinement::limits_memory, end_dates, mail, slurm_conf::history_file, submission};
use crate::{
    NodePlan, Site,
    context::Context,
    derived::options::option,
    site::partitions::{Defaults, gives_whole_nodes, offers},
    template::render,
};

const GUIDE: &str = "/etc/beowright/guide.md";

pub struct Files(Vec<(String, Bytes)>);

fn script_path(partition: &Partition) -> String {
    format!("/etc/beowright/jobs/{}.sbatch", partition.name)
}

impl Files {
    pub fn new(cluster: &Cluster, site: &Site) -> Self {
        let sections = cluster.slurm.partitions.iter().map(|partition| Section {
            partition,
            facts: facts(cluster, site, partition),
            script_path: script_path(partition),
            script: script(cluster, site, partition),
        });
        let guide = guide(cluster, site, sections.collect());
        let scripts =
            guide.sections.iter().map(|section| (section.script_path.clone(), section.script.clone().into()));
        let mut files: Vec<(String, Bytes)> = scripts.collect();
        files.push((GUIDE.to_owned(), render(guide).into()));
        files.push(("/etc/motd.d/beowright".to_owned(), render(Greeting { cluster: &cluster.name }).into()));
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

fn guide<'a>(cluster: &'a Cluster, site: &Site, sections: Vec<Section<'a>>) -> Guide<'a> {
    // Some releases let only root run `sacct -c`.
    let has_database = cluster.slurm.accounting.is_some()
        || option(&cluster.slurm.options, "AccountingStorageType")
            .is_some_and(|kind| kind.ends_with("slurmdbd"));
    let shares = cluster.shares.iter().filter(|share| Some(&share.path) != cluster.slurm.state_dir.as_ref());
    Guide {
        cluster,
        has_database,
        history_file: history_file(cluster, site),
        limits_memory: limits_memory(cluster),
        shares: shares.map(|share| share.path.as_str()).collect(),
        quotas: cluster
            .shares
            .iter()
            .filter_map(|share| Some((&*share.path, size::in_words(share.export.as_ref()?.quota?))))
            .collect(),
        ssh_needs_a_job: cluster.slurm.node_access == NodeAccess::Jobs,
        rejects_misfits: option(&cluster.slurm.options, "EnforcePartLimits")
            .map_or(cluster.slurm.defaults == SlurmDefaults::Beowright, slurm::impact::rejects_misfits),
        has_mail: mail::is_set_up(cluster),
        has_end_dates: end_dates::all(cluster).next().is_some(),
        has_accounts: cluster.slurm.accounting.as_ref().is_some_and(|all| all.accounts.len() > 1)
            || cluster.has_budgets(),
        budgets: cluster.budgets().map(|(account, budget)| (account, budget_in_words(budget))).collect(),
        sections,
    }
}

fn budget_in_words(budget: Budget) -> String {
    let hours = [(budget.gpu_hours, "GPU"), (budget.core_hours, "core")].into_iter();
    let hours =
        hours.filter_map(|(hours, of)| Some(text::words::counted(hours? as usize, &format!("{of} hour"))));
    format!("{} each {}", hours.collect::<Vec<_>>().join(" and "), budget.period.name())
}

fn facts(cluster: &Cluster, site: &Site, partition: &Partition) -> Vec<(&'static str, String)> {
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
        (cluster.has_budgets() && submission::is_untimed(partition))
            .then(|| format!("or {} with a budget", time(Some(submission::BUDGETED_MINUTES)))),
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
    let preemption = "a job here is stopped when a job of another partition needs its nodes. A batch job then waits \
        and starts again from its beginning, so save checkpoints. Any other job ends";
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
        ("Preemptible", if partition.preemptible { preemption.to_owned() } else { String::new() }),
    ];
    lines.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}

/// The smallest job, so that it is within every limit.
fn script(cluster: &Cluster, site: &Site, partition: &Partition) -> String {
    let has_gpus = offers(cluster, site, partition).iter().any(|offer| offer.gpus > 0);
    let most_cpus = partition.per_user.and_then(|limits| limits.cpus).map_or(u64::MAX, u64::from);
    let is_too_wide =
        Defaults::of(cluster, site, partition).cpus_per_gpu.is_some_and(|cpus| cpus > most_cpus);
    let time = format_minutes(Some(partition.max_minutes.unwrap_or(10).min(10)));
    render(JobScript { partition: &partition.name, has_gpus, is_too_wide, time })
}

struct Section<'a> {
    partition: &'a Partition,
    facts: Vec<(&'static str, String)>,
    script_path: String,
    script: String,
}

#[derive(Template)]
#[template(path = "etc/beowright/guide.md", escape = "none")]
struct Guide<'a> {
    cluster: &'a Cluster,
    has_database: bool,
    history_file: Option<String>,
    limits_memory: bool,
    shares: Vec<&'a str>,
    /// Paths and limits.
    quotas: Vec<(&'a str, String)>,
    ssh_needs_a_job: bool,
    rejects_misfits: bool,
    has_mail: bool,
    has_end_dates: bool,
    has_accounts: bool,
    budgets: Vec<(&'a str, String)>,
    sections: Vec<Section<'a>>,
}

#[derive(Template)]
#[template(path = "etc/beowright/jobs/PARTITION.sbatch", escape = "none")]
struct JobScript<'a> {
    partition: &'a str,
    has_gpus: bool,
    /// The default CPUs for one GPU are more than a user may have.
    is_too_wide: bool,
    time: String,
}

#[derive(Template)]
#[template(path = "etc/motd.d/beowright", escape = "none")]
struct Greeting<'a> {
    cluster: &'a str,
}
