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
        zone, the cgroup version, `cgroup.conf`, Open MPI's parameters and the first users' groups are compared.",
    fix: "Set the value that the other nodes have.",
};

const FIRST_SITE_GID: u32 = 1000;

pub fn judge(case: &mut Case) {
    odd::skip_unread(case, &RULE);
    let traits = |node: Seen| {
        let inventory = node.inventory().filter(|inventory| inventory.unread.is_none())?;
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
        let rehearsals = node.found.jobs.iter().flat_map(|jobs| jobs.rehearsals.iter().flatten().flatten());
        for rehearsal in rehearsals {
            let user = &rehearsal.user;
            // The installer gives the admin's account its groups on each machine.
            let is_listed = node.expected.users.iter().any(|(name, _)| name == user);
            let groups = rehearsal.groups.iter().filter(|(group, _)| is_listed && *group != user);
            traits.extend(groups.map(|(group, &gid)| {
                // A package numbers its own group on each machine.
                let value = if gid < FIRST_SITE_GID { "present".to_owned() } else { format!("gid {gid}") };
                (format!("{user}'s group {group}"), Some(value))
            }));
        }
        // Without slurm.conf, its neighbour was not found either.
        node.conf().map(|_| traits)
    };
    let mut oddities = odd::oddities(case, Among::SameSystem, traits);
    oddities.retain(|oddity| !oddity.may_be_declared());
    odd::report(case, oddities, |names| {
        RULE.warning(format!("it differs from its peers in {names}"))
            .fix("set the values that the other nodes have")
    });
}
