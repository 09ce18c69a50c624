//! The file's options that a release of Slurm would refuse or ignore.

use std::collections::{BTreeSet, HashSet};

use slurm::{
    Dialect, Version,
    options::{self, Plugins, Section},
};
use spec::{Cluster, NodeAccess, SlurmDefaults, SlurmOption};

use crate::{
    Refusal,
    derived::options::{option, uses_cgroups},
};

pub fn refusals(cluster: &Cluster, version: Version) -> Vec<Refusal> {
    let plugins = Plugins::with(option(&cluster.slurm.options, "PluginDir"));
    let problems = |(section, key, value): (Section, &str, &str)| {
        let Some(known) = options::lookup(section, key) else { return Vec::new() };
        match (known.works_in(version), known.added.filter(|&added| version < added)) {
            (true, _) => {
                known.refused_words(value, version, plugins).into_iter().map(|word| word.why).collect()
            }
            (false, Some(added)) => {
                vec![format!("{key} came with Slurm {added}, and the nodes have {version}")]
            }
            // `cgroup.conf` is written without it.
            (false, None) if section == Section::Cgroup => Vec::new(),
            (false, None) => vec![format!("{key} no longer works in Slurm {version}")],
        }
    };
    let problems: BTreeSet<_> = distinct_options(cluster).into_iter().flat_map(problems).collect();
    let refusal = |cause| Refusal::new(cause, "change that option in the cluster file, or take it out");
    problems
        .into_iter()
        .map(refusal)
        .chain(scripts_that_would_not_run(cluster, version))
        .chain(logins_without_cgroups(cluster))
        .collect()
}

fn scripts_that_would_not_run(cluster: &Cluster, version: Version) -> Vec<Refusal> {
    let first = Version::RUNS_EVERY_SCRIPT;
    let mut seen = HashSet::new();
    let keys = cluster.slurm.options.iter().map(|option| option.key.as_str());
    let scripts =
        keys.filter(|key| options::lookup(Section::Global, key).is_some_and(|known| known.may_repeat()));
    let repeated: BTreeSet<&str> = scripts.filter(|key| version < first && !seen.insert(*key)).collect();
    let refusal = |key: &str| {
        Refusal::new(
            format!(
                "{key} names several scripts, and Slurm {version} would run only the last; it runs all from {first}"
            ),
            "keep one script, which may call the others",
        )
    };
    repeated.into_iter().map(refusal).collect()
}

/// Thousands of nodes may repeat one.
fn distinct_options<'a>(cluster: &'a Cluster) -> HashSet<(Section, &'a str, &'a str)> {
    let (slurm, mut all) = (&cluster.slurm, HashSet::new());
    let mut add = |section, options: &'a [SlurmOption]| {
        all.extend(options.iter().map(|option| (section, option.key.as_str(), option.value.as_str())));
    };
    add(Section::Global, &slurm.options);
    add(Section::Cgroup, slurm.cgroup.as_deref().unwrap_or_default());
    slurm.partitions.iter().for_each(|partition| add(Section::Partition, &partition.options));
    for (head, rest) in slurm.lines.iter().filter_map(|line| line.split_first()) {
        add(Section::Global, std::slice::from_ref(head));
        Dialect::Slurm.section_after(&head.key).into_iter().for_each(|section| add(section, rest));
    }
    for node in &cluster.nodes {
        add(Section::Node, &node.options);
        node.gres.as_deref().unwrap_or_default().iter().for_each(|line| add(Section::Gres, line));
    }
    all
}

/// Adding the plugin unasked would turn on every limit in the site's `cgroup.conf`.
fn logins_without_cgroups(cluster: &Cluster) -> Option<Refusal> {
    let slurm = &cluster.slurm;
    let lacks_plugin = slurm.defaults == SlurmDefaults::Slurm && !uses_cgroups(cluster);
    (slurm.node_access == NodeAccess::Jobs && lacks_plugin).then(|| {
        Refusal::new(
            "`node_access = \"jobs\"` puts a login into its job's cgroup, and TaskPlugin makes none",
            "add task/cgroup to TaskPlugin under [slurm.options]",
        )
    })
}
