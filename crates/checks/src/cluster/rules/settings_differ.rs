use crate::{
    Rule,
    cluster::{
        case::{Case, Seen},
        odd::{self, Among},
    },
};

pub const RULE: Rule = Rule {
    id: "settings-differ",
    summary: "A node has other settings than its peers",
    effect: "Jobs are slower, are confined differently, or fail on that node only.",
    detection: "Kernel parameters that bear on jobs, the entries of `sysctl.conf`, huge pages, the time \
        zone, the cgroup version, `cgroup.conf` and Open MPI's parameters are compared.",
    fix: "Set the value that the other nodes have.",
};

pub fn judge(case: &mut Case) {
    let traits = |node: Seen| {
        let inventory = node.inventory()?;
        let mut traits = odd::traits(&inventory.settings);
        traits.insert(
            "cgroup version".to_owned(),
            Some(if node.found.has_cgroup_v2 { "2" } else { "1" }.to_owned()),
        );
        let files = [
            ("cgroup.conf", node.conf().map(|conf| &conf.cgroup_options)),
            ("Open MPI", inventory.mpi_parameters.as_ref()),
        ];
        for (file, options) in files {
            traits.extend(
                options
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| (format!("{file}'s {key}"), Some(value.clone()))),
            );
        }
        // Without slurm.conf, its neighbour was not found either.
        node.conf().map(|_| traits)
    };
    let oddities = odd::oddities(case, Among::SameSystem, traits);
    odd::report(case, oddities, |names| {
        RULE.warning(format!("it differs from its peers in {names}"))
            .fix("set the values that the other nodes have")
    });
}
