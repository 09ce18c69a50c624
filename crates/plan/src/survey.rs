//! What to ask each node before planning.

use model::wire::{Look, Survey};
use spec::Cluster;

use crate::{
    RELEASES, Release, Roster,
    services::slurm::{SLURMCTLD, SLURMD},
    site::ids,
};

/// Every Slurm package of the distribution depends on this one.
pub const SLURM_PLUGINS: &str = "slurm-wlm-basic-plugins";
/// It is there as soon as dpkg has unpacked the package, so also after an installation that was cut off.
pub const SLURM_PLUGINS_RECORD: &str = "/var/lib/dpkg/info/slurm-wlm-basic-plugins.list";
/// SchedMD's own packages.
pub const FOREIGN_SLURM_PACKAGE: &str = "slurm-smd";
pub const SLURM_PROGRAMS: [&str; 3] = ["sbin/slurmctld", "sbin/slurmd", "bin/sinfo"];
pub const FOREIGN_PREFIXES: [&str; 3] = ["/usr/local", "/opt/slurm", "/usr/local/slurm"];
pub const CLOUD_INIT: &str = "/etc/cloud/cloud.cfg.d";
pub const HOSTS_TEMPLATE: &str = "/etc/cloud/templates/hosts.debian.tmpl";
pub const SSHD_CONFIG: &str = "/etc/ssh/sshd_config";

pub fn pmix_plugin() -> String {
    format!(
        "/usr/lib/{}-linux-gnu/slurm-wlm/mpi_pmix.so",
        std::env::consts::ARCH.replace("powerpc64", "powerpc64le")
    )
}

pub fn survey(cluster: &Cluster, roster: Option<&Roster>) -> Survey {
    let mut stat: Vec<_> = cluster.shares.iter().map(|share| share.path.clone()).collect();
    for prefix in FOREIGN_PREFIXES.into_iter().chain(["/usr"]) {
        stat.extend(SLURM_PROGRAMS.map(|program| format!("{prefix}/{program}")));
    }
    stat.extend([
        CLOUD_INIT.to_owned(),
        HOSTS_TEMPLATE.to_owned(),
        SLURM_PLUGINS_RECORD.to_owned(),
        pmix_plugin(),
    ]);
    let mut read: Vec<_> = RELEASES.iter().map(Release::slurm_conf).collect();
    read.extend([crate::services::munge::KEY, SSHD_CONFIG].map(str::to_owned));
    read.sort();
    read.dedup();
    let slurms =
        roster.into_iter().flat_map(|roster| [&roster.state_dir, &roster.spool_dir]).map(String::as_str);
    Survey {
        room: ["/", "/tmp", "/var/lib", "/var/log"].into_iter().chain(slurms).map(str::to_owned).collect(),
        accounts: ids::keys_to_look_up(cluster, roster),
        packages: [SLURM_PLUGINS, FOREIGN_SLURM_PACKAGE].map(str::to_owned).into(),
        units: [SLURMCTLD, SLURMD].map(str::to_owned).into(),
        look: Look { stat, read },
    }
}

/// The files by which a folder shows that it holds a controller's state, and whose.
pub fn state_files(folder: &str) -> [String; 2] {
    ["clustername", "job_state"].map(|file| format!("{folder}/{file}"))
}

/// Where the scripts of queued jobs are. A copy of the state without them makes those jobs fail.
pub(crate) fn script_folders(folder: &str) -> impl Iterator<Item = String> {
    (0..10).map(move |digit| format!("{folder}/hash.{digit}"))
}

/// For the controller: the folder that Slurm uses now, and the one that it is to use.
pub fn state_look<'a>(folders: impl IntoIterator<Item = &'a str>) -> Look {
    let mut look = Look::default();
    for folder in folders {
        let [name, jobs] = state_files(folder);
        look.read.push(name);
        look.stat.extend(script_folders(folder).chain([jobs]));
    }
    look
}
