use protocol::evidence::Daemon;

use crate::{
    Rule,
    cluster::case::{Case, Effect},
};

pub const RULE: Rule = Rule {
    id: "cgroup-unusable",
    summary: "slurmd cannot use the node's cgroups",
    effect: "slurmd exits when it starts, or every job step fails. Slurm's plugin for cgroup v2 needs \
        D-Bus, and a build that has the plugin.",
    detection: "slurmd is down and its log blames cgroups or D-Bus. Or it runs on cgroup v2 with no \
        system bus, and would not start again.",
    fix: "Start dbus, make `CgroupPlugin` in `cgroup.conf` fit the node or leave it out, or \
        install a Slurm that has the v2 plugin.",
};

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        let (Some(slurmd), Some(conf)) = (node.found.daemons.get(&Daemon::Slurmd), node.conf()) else {
            continue;
        };
        let log = slurmd.last_words.as_deref().unwrap_or_default();
        let is_blamed = log.to_lowercase().lines().any(blames_cgroups);
        let uses_cgroups =
            ["ProctrackType", "TaskPlugin", "JobAcctGatherType"].iter().any(|key| conf.has(key, "cgroup"));
        let ignores_systemd =
            conf.cgroup_options.get("ignoresystemd").is_some_and(|value| value.eq_ignore_ascii_case("yes"));
        let lacks_bus = uses_cgroups && node.found.has_cgroup_v2 && !node.found.has_dbus && !ignores_systemd;
        let finding = match (is_blamed, lacks_bus) {
            (true, _) => RULE.error("slurmd cannot set up cgroups").seen(log),
            (false, true) => RULE.warning("slurmd needs D-Bus for cgroup v2, and will not start again"),
            (false, false) => continue,
        };
        let has = if node.found.has_cgroup_v2 { "v2" } else { "v1" };
        let asked = conf
            .cgroup_options
            .get("cgroupplugin")
            .filter(|plugin| plugin.starts_with("cgroup/") && !plugin.ends_with(has));
        let finding = match asked {
            Some(plugin) => finding
                .seen(format!("cgroup.conf has CgroupPlugin={plugin}, and the node has cgroup {has}"))
                .fix("take CgroupPlugin out of cgroup.conf, then restart slurmd"),
            None if lacks_bus => finding
                .seen("there is no /run/dbus/system_bus_socket")
                .fix("install, unmask and start dbus, then restart slurmd"),
            None => finding.fix(format!(
                "check cgroup.conf and the cgroup mounts, and that this Slurm has the plugin cgroup/{has}"
            )),
        };
        case.blame(node.name, finding, ["cgroup", "dbus", "d-bus"].map(Effect::mention).to_vec());
    }
}

/// slurmd also calls an old option of `cgroup.conf` an error, and goes on.
fn blames_cgroups(line: &str) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| line.contains(word));
    has(&["cgroup", "dbus", "d-bus"]) && !has(&["defunct", "deprecated", "ignoring obsolete"])
}
